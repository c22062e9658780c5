"""Reads a graph with the features of its nodes, for links and for classes of nodes."""

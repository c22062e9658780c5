"""Layers on the nodes of a graph."""

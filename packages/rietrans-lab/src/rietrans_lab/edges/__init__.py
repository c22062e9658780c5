"""Reads a graph's edges as `rietrans train` does, for other programs and commands."""

from rietrans_lab.edges._edge_list import EdgeList
from rietrans_lab.edges._flags import edge_options
from rietrans_lab.edges._read import read_edges

__all__ = ["EdgeList", "edge_options", "read_edges"]

"""The loops over nodes, for the CPU."""

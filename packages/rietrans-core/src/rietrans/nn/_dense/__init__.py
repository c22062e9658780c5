"""Layers that take each point on its own."""

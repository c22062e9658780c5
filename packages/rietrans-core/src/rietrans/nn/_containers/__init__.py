"""Layers that chain others or add their points."""

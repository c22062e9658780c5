"""Attention, and the transformer that is made of it."""

"""Layers on receptive fields: convolutions and pooling."""

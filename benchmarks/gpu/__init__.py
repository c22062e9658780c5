"""Times and launches on a GPU, for docs/gpu.md."""

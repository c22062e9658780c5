"""What all layers share: `Layer`, the `Points` that pass between them, and their limits."""

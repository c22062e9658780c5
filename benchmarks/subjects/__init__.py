"""What is measured: layers, networks, baselines and data."""

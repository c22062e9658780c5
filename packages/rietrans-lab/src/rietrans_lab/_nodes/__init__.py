"""Classes of a graph's nodes: their task, network and model."""

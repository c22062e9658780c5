"""From a table or a file of arrays to samples or nodes, in training and in prediction."""

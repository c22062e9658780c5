"""Reads samples: labelled ones to train on, and new ones to predict."""

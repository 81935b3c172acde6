"""Explanations for convolutional networks. Needs the `vision` extra."""

"""A layer's activations become a few concepts."""

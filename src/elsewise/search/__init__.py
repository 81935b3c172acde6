"""Genetic search over arrays. It knows a space, a cost, a scoring function and a budget."""

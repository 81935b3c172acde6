"""Explanations for models on tables."""

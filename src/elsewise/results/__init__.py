"""Frozen result types, their sentences and their JSON."""

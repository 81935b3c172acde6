"""Concept maps become named columns."""

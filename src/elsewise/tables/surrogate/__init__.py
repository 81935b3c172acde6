"""Rows and columns for the rule learner."""

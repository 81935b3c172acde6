"""A table model and its rows, put to the audit."""

"""Figures and HTML, drawn from results alone."""

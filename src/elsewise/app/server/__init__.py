"""A saved explainer, kept warm behind HTTP. Needs the `serve` extra."""

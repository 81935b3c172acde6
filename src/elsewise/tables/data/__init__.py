"""What a table's columns are, and the way from cells to positions and back."""

"""Tables, models and results on disk."""

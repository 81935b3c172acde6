"""A few shared changes that turn most of a queue."""

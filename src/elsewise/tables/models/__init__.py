"""The user's model: what it takes, how it is called and what its output means."""

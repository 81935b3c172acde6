"""What an audit found, and what it checked."""

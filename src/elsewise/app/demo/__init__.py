"""Generated data with known causes, and a run of both methods on it."""

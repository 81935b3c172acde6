"""What is wrong with a vision model: its shortcuts, and the shared checks over its measurements."""

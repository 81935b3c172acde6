"""The command line, file loading, the HTTP server and the demo."""

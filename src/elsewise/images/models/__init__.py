"""The user's network, whichever library runs it."""

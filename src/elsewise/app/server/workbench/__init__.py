"""The page on which an analyst works a queue, and the routes that only it uses.

The page holds the cases, and sends along those that a question is about. The server keeps none.
"""

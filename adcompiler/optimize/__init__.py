"""Passes that keep the meaning of IR. Each takes over the function that it is given."""

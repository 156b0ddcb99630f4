"""Primitives: the functions that are differentiated by a rule, not by reading them."""

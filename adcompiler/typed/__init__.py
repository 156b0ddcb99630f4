"""Runs typed code: from a call to a program, from a program to a module, and back to results."""

"""Turns a function into one whose every operation goes through a helper."""

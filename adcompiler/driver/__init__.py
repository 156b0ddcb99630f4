"""Chooses the path for a call to a derivative, runs it, and shapes the result."""

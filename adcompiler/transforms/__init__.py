"""Derivatives of IR, which are IR too."""

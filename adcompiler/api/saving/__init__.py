"""Derivatives that leave the compiler behind: saved modules, and functions for Numba code."""

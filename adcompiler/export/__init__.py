"""Derivatives that leave the process or the compiler: saved modules, Numba functions, pickles."""

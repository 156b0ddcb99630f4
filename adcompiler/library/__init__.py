"""NumPy and SciPy functions in plain Python, compiled like user code."""

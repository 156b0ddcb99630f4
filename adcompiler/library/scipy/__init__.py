"""SciPy in plain Python. Each module is loaded once the user has imported the part it covers."""

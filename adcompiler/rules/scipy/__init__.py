"""Rules for SciPy. Each module is loaded once the user has imported the part that it covers."""

"""The functions of NumPy and the standard library that the dynamic path handles itself."""

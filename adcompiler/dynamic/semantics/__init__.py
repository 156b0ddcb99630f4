"""What each of Python's operations records. These modules call each other."""

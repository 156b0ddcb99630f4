"""Python's statements and expressions. These modules call each other, as the grammar does."""

"""The intermediate representation: typed, structured and in single-assignment form."""

"""All that generated code imports. It imports nothing of the compiler."""

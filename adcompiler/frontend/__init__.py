"""From a Python function and its arguments to typed IR."""

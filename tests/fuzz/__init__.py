"""A differential fuzzer: `programs` writes them, `compare` judges them, `run` does so at length."""

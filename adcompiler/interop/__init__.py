"""Adapters to PyTorch, JAX and Dask. Each module imports its own library, and only that."""

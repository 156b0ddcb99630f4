"""Builtins and classes in plain Python, which the partial evaluator reads as it does user code."""

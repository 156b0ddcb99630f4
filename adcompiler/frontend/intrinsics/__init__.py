"""The functions that the partial evaluator handles itself."""

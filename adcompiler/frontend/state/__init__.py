"""What the partial evaluator knows at one point of the user's code, and how paths merge."""

"""Sparse Jacobians from products with vectors: `probing` finds the pattern, `colouring` groups its
columns, `layout` reads the entries out of one product for each group, and `matrices` keeps all that
between calls for as long as it holds.
"""

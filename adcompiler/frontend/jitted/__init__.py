"""Numba's meaning for the functions that users compile with it, which is not that of their text.

`rewriting` sends each operator, call and store of such a function through one helper, a `Body`.
What the helper does is written once, against a `Path`: the typed path carries it out while it
builds IR, and the dynamic path while it records. Numba's own tables give the types. On float64
all of it comes down to the plain operation.

Nothing here imports Numba before the user has.
"""

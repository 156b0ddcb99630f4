"""What the compiler does not model, it leaves to Python, as early as it can.

`operations` is the way in. An operation on values that follow from the inputs runs `ahead` of the
generated code, and one on the items of a long sequence runs ahead over all its `columns`. Any
other is one of the `callbacks` that generated code makes. `natures` says which is safe for what.
"""

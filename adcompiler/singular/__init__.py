"""The true derivative, or an error, where a smooth function's own steps lose the slope.

A call looks out for cheap signs: `lookout` in typed code and `observer` in recorded code. After
one, `guard` has a `trial` run the function again nearby, in a `rehearsal` that leaves no trace,
and `neighbours` judges the derivative from those runs. `readings` fits each transform to that.
"""

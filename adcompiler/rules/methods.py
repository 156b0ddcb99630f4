"""The methods of arrays that are the NumPy function of the same name, for both paths."""

LIKE_THE_FUNCTION = (
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "clip", "cumprod"),
    *("cumsum", "dot", "max", "mean", "min", "nonzero", "prod", "put", "round", "searchsorted"),
    *("std", "sum", "trace", "var"),
)
# These only move entries. Some take their arguments otherwise than the function does.
REARRANGING = (
    *("compress", "diagonal", "flatten", "ravel", "repeat", "reshape", "squeeze", "swapaxes"),
    *("take", "transpose"),
)

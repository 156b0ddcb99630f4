"""Which functions' results are known to lie in C order.

Whether `ravel` and `reshape` give a view depends on that. A definition's own result often lies
otherwise than the real function's, so typed code trusts only those that are listed here.
"""

from __future__ import annotations

from typing import Any

import numpy as np

# Each gives C order if all of its arguments have it.
_IN_C_ORDER = [
    getattr(np, name)
    for name in """
        arange array asarray ascontiguousarray atleast_1d atleast_2d clip column_stack concatenate
        copy cumprod cumsum diff dot empty empty_like expand_dims eye full full_like hstack identity
        kron matmul meshgrid ones ones_like outer pad ravel repeat reshape roll sort squeeze stack
        tile tri tril triu vstack where zeros zeros_like
    """.split()
]


def is_in_c_order(fn: Any) -> bool:
    return isinstance(fn, np.ufunc) or any(fn is known for known in _IN_C_ORDER)

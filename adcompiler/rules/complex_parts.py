"""Partials of the functions that take complex numbers apart or make them, for typed code.

A real result has the partial `p` for which its tangent is `Re(p * dz)`. That of `np.conj` applies
to the conjugate of the tangent.
"""

import operator
from typing import Any

import numpy as np

from adcompiler.runtime.arithmetic import times

OF_PARTS: dict[Any, tuple[Any, ...] | None] = {
    np.real: (lambda out, z: 1.0,),
    np.imag: (lambda out, z: -1j,),
    np.conj: (lambda out, z: 1.0,),
    complex: (lambda out, re, im: 1.0, lambda out, re, im: 1j),
    **dict.fromkeys(
        (abs, operator.abs, np.abs), (lambda out, z: times(np.conj(z), np.divide(1.0, out)),)
    ),
    np.sign: None,  # which is flat only on the real line
}

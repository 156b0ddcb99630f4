"""What a library definition asks of the compiler: its limits, and the kinds of its arguments."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adcompiler.frontend.evaluate import arrays, calls
from adcompiler.frontend.state.machine import Machine, RareCase, intrinsic
from adcompiler.frontend.state.values import Value, is_scalar
from adcompiler.ir.nodes import Var, type_of
from adcompiler.ir.types import Scalar
from adcompiler.rules.limits import (
    certainly_typed,
    not_natively,
    rarely,
    recorded_only,
    require,
    supported,
)


@intrinsic(require)
def _require(m: Machine, holds: Value, message: Value) -> None:
    m.check(calls.call(m, bool, [holds]), ValueError, message)


@intrinsic(supported)
def _supported(m: Machine, holds: Value, message: Value) -> None:
    text = message if isinstance(message, str) else "this case is not supported"
    m.check(calls.call(m, bool, [holds]), NotImplementedError, text)


@intrinsic(rarely)
def _rarely(m: Machine, holds: Value) -> bool:
    if not isinstance(holds := calls.call(m, bool, [holds]), Var):
        return bool(holds)
    m.check(m.b.map(operator.not_, holds), RareCase, "a rare case of a library function")
    return False


@intrinsic(recorded_only)
def _recorded_only(m: Machine) -> None:
    m.refuse("this call to a library function")


@intrinsic(not_natively)
def _not_natively(m: Machine) -> None:
    if m.target.native:
        m.refuse("the derivative of this special function")


@intrinsic(certainly_typed)
def _certainly_typed(m: Machine, number: Value) -> None:
    if isinstance(number, Var) and number.type.origin != "numpy":
        if (made := m.b.definitions.get(number)) is None or made.blocks:
            m.refuse("a number whose class differs from path to path")


@intrinsic(np.result_type)
def _result_type(m: Machine, *values: Value) -> Any:
    def sample(value: Value) -> Any:
        if not isinstance(value, Var):
            return m.constant(value, "a dtype")
        in_python = isinstance(value.type, Scalar) and value.type.origin == "python"
        return value.type.dtype.type().item() if in_python else value.type.dtype

    return np.result_type(*(sample(m.definite(value)) for value in values))


@intrinsic(np.iscomplexobj)
def _is_complex(m: Machine, x: Value) -> bool:
    return bool(type_of(arrays.operand(m, x)).dtype.kind == "c")


@intrinsic(np.isrealobj)
def _is_real(m: Machine, x: Value) -> bool:
    return not _is_complex(m, x)


@intrinsic(np.isscalar)
def _is_scalar(m: Machine, element: Value) -> bool:
    return is_scalar(element := m.definite(element)) or isinstance(element, str)

"""What each transform does with a typed program."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from adcompiler.api import jacobians
from adcompiler.api.compiled import Call, conformed
from adcompiler.api.pullback import Pullback
from adcompiler.dynamic import call as recorded
from adcompiler.dynamic import is_live
from adcompiler.dynamic.reach import holds
from adcompiler.dynamic.tape import current
from adcompiler.frontend import arrays, iteration
from adcompiler.frontend.machine import Machine
from adcompiler.frontend.trace import AlwaysRaises
from adcompiler.frontend.values import Value, is_list, is_numeric
from adcompiler.ir.nodes import NotTyped, type_of
from adcompiler.ir.types import FLOAT, is_inexact, shape_of
from adcompiler.runtime import trees
from adcompiler.typed.program import Declined
from adcompiler.typed.results import like_leaf

MOST_DIRECTIONS, MOST_OPERATIONS = 16, 4000  # in one forward sweep


def scalar(m: Machine, value: Value, has_aux: bool = False) -> Value:
    """The result of a function whose gradient is wanted."""
    if has_aux:
        if not isinstance(value := m.definite(value), tuple) and not is_list(value):
            raise AlwaysRaises("a result that is not a pair", m.where)
        value, aux = iteration.unpacked(m, value, 2)
        return scalar(m, value), aux
    value = m.definite(value)
    if not is_numeric(value) or shape_of(type_of(value)) or type_of(value).dtype.kind == "c":
        raise AlwaysRaises("a result that is not a real scalar", m.where)
    return arrays.only_entry(m, value)


def one_array(m: Machine, value: Value) -> Value:
    """The result of a function whose Jacobian is wanted."""
    value = m.definite(value)
    if is_list(value) or type(value) is tuple and all(map(arrays.is_scalar, value)):
        value = arrays.as_array(m, value)
    if is_numeric(value) and not is_inexact(type_of(value)):
        return arrays.astype(m, value, FLOAT.dtype)
    return value


def gradient(call: Call) -> tuple[Any, tuple[Any, ...]]:
    outputs, derivatives = call.run("grad")
    return call.program.result(outputs, call.leaves), call.by_argument(derivatives)


def _own(call: Call, outputs: Any) -> list[Any]:
    """The float outputs that belong to the value."""
    kinds = call.program.output_types[: len(outputs) - len(call.program.written_back)]
    return [output for output, kind in zip(outputs, kinds, strict=False) if is_inexact(kind)]


def pushforward(call: Call, along: list[Any]) -> tuple[Any, Any]:
    outputs, tangents = call.run("jvp", call.gathered(along))
    value = call.program.result(outputs, call.leaves)
    if isinstance(value, int | np.integer):
        return value, value * 0.0
    return value, trees.mirror(value, map(like_leaf, trees.leaves(value), tangents))


def hessian_product(call: Call, along: list[Any]) -> tuple[Any, ...]:
    _refuse_effects(call)
    return call.by_argument(call.run("hvp", call.gathered(along))[1])


def _refuse_effects(call: Call) -> None:
    if call.program.written_back:
        raise NotTyped("a write to a global or captured array, under this transform")


def pullback(call: Call, wrt: Any, persistent: bool) -> tuple[Any, Pullback]:
    """The pullback runs both sweeps again, from copies of the inputs, which is all that it holds."""
    call.prepare("vjp")
    outputs = call.run("value")[0]
    kept = call.with_copies()
    blanks = [
        np.broadcast_to(np.zeros((), y.dtype), y.shape) if isinstance(y, np.ndarray) else 0.0
        for y, kind in zip(outputs, call.program.output_types, strict=True)
        if is_inexact(kind)
    ]
    value = call.program.result(outputs, call.leaves)

    def sweep(cotangents: list[Any]) -> list[Any]:
        if is_live() and holds(current(), cotangents):
            return _as_linear_map(kept, blanks, cotangents)
        given = [*cotangents, *[None] * (len(blanks) - len(cotangents))]
        return kept.spread(kept.run("vjp", list(map(conformed, given, blanks)))[1])

    nbytes = sum(leaf.nbytes for leaf in kept.leaves if isinstance(leaf, np.ndarray))
    return value, Pullback(sweep, value, call.inputs, wrt, persistent, nbytes)


def _as_linear_map(call: Call, blanks: list[Any], cotangents: list[Any]) -> list[Any]:
    """A pullback whose cotangent is itself being differentiated, as products that are recorded."""
    outs = blanks[: len(cotangents)]
    rest = [conformed(None, blank) for blank in blanks[len(outs) :]]
    rows = [call.spread(call.run("vjp", [*seeds, *rest])[1]) for seeds in _units(outs)]
    parts = [conformed(None, y) if d is None else d for d, y in zip(cotangents, outs, strict=True)]
    weights = recorded(np.concatenate, [recorded(np.ravel, part) for part in parts])
    return [
        recorded(np.tensordot, weights, np.array(column), 1) for column in zip(*rows, strict=True)
    ]


def _units(leaves: list[Any]) -> Iterator[list[Any]]:
    """Each direction along one entry."""
    zeros = [
        np.zeros_like(leaf, order="C") if isinstance(leaf, np.ndarray) else 0.0 for leaf in leaves
    ]
    for k, zero in enumerate(zeros):
        for entry in range(np.size(zero)):
            one = np.zeros_like(zero)
            one.flat[entry] = 1.0
            yield [*zeros[:k], one if isinstance(zero, np.ndarray) else 1.0, *zeros[k + 1 :]]


def _columns(call: Call, mode: str, ins: list[Any]) -> tuple[Any, list[Any]]:
    """The outputs, and for each float one the matrix of its derivatives by all input entries."""
    count = sum(map(np.size, ins))
    widest = max(
        1,
        min(
            MOST_DIRECTIONS,
            MOST_OPERATIONS // max(call.program.size * (4 if mode == "hvp" else 1), 1),
        ),
    )
    if count > 4 * widest or not call.program.target.native:
        width = min(widest, 4) if call.program.target.native else 1
    else:
        width = -(-count // -(-count // widest))
    directions, matrices = _units(ins), None
    for first in range(0, count, width):
        batch = [next(directions) for _ in range(min(width, count - first))]
        batch += batch[-1:] * (width - len(batch))
        outputs, tangents = call.run(mode, [d for direction in batch for d in direction], width)
        each = len(tangents) // width
        if matrices is None:
            matrices = [np.empty((count, np.size(t)), np.result_type(t)) for t in tangents[:each]]
        for k, t in enumerate(tangents[: each * (count - first)]):
            matrices[k % each][first + k // each] = np.ravel(t)
    assert matrices is not None
    return outputs, [matrix.T for matrix in matrices]


def _rows(call: Call, outs: list[Any]) -> list[Any]:
    rows = [np.concatenate(call.run("vjp", seeds)[1], axis=None) for seeds in _units(outs)]
    return np.split(np.array(rows), np.cumsum([np.size(y) for y in outs])[:-1])


def jacobian(call: Call, mode: str, per_wrt: Any, of_gradient: bool = False) -> Any:
    _refuse_effects(call)
    ins = [call.leaves[k] for k in call.wrt]
    kinds = [*call.program.output_types, *(call.program.inputs[k].var.type for k in call.wrt)]
    if any(kind.dtype.kind == "c" for kind in kinds) or not sum(map(np.size, ins)):
        raise NotTyped("a Jacobian of complex numbers, or by nothing")
    if of_gradient:
        if not all(isinstance(x, np.ndarray | float) for x in call.inputs):
            raise NotTyped("a Hessian by something other than floats and arrays")
        outputs, matrices = _columns(call, "hvp", ins)
        value = per_wrt(call.by_argument(outputs))
    elif mode == "forward" or mode == "auto" and sum(map(np.size, ins)) <= MOST_DIRECTIONS:
        outputs, matrices = _columns(call, "jvp", ins)
        value = call.program.result(outputs, call.leaves)
    else:
        outputs = call.run("value")[0]
        value, outs = call.program.result(outputs, call.leaves), _own(call, outputs)
        is_tall = mode == "auto" and sum(map(np.size, ins)) <= sum(map(np.size, outs))
        if not sum(map(np.size, outs)):
            raise Declined("the value has no floats")
        matrices = _columns(call, "jvp", ins)[1] if is_tall else _rows(call, outs)
    if not matrices:
        raise Declined("the value has no floats")
    ends = np.cumsum([np.size(leaf) for x in call.inputs for leaf in trees.leaves(x)])[:-1]
    return jacobians.arranged(
        value, call.inputs, [np.split(matrix, ends, axis=1) for matrix in matrices], per_wrt
    )

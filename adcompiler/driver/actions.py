"""What each transform does with a typed program."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.driver import directions, jacobians
from adcompiler.driver.choosing import Call
from adcompiler.dynamic import call as recorded
from adcompiler.dynamic.record.linear import applied
from adcompiler.dynamic.semantics import indexing, values
from adcompiler.dynamic.snapshot import Snapshot, rewinder
from adcompiler.frontend.evaluate import arrays, iteration
from adcompiler.frontend.state.forms import Leaf
from adcompiler.frontend.state.machine import AlwaysRaises, Machine
from adcompiler.frontend.state.values import Value, is_list, is_numeric
from adcompiler.ir.nodes import NotTyped, type_of
from adcompiler.ir.types import FLOAT, is_inexact, shape_of
from adcompiler.runtime import trees
from adcompiler.typed.pipeline import Mode, Request
from adcompiler.typed.program import Declined
from adcompiler.typed.results import Unflattener, is_regular, like_leaf
from adcompiler.typed.sweeps import Sweeps, blank, conformed


@dataclass(slots=True)
class Found:
    """What one run of a derivative gives, on either path."""

    value: Any  # that is differentiated: at second order, the gradient
    derivative: Any  # for a pullback, its sweep between leaves
    extra: Any = None  # what else the transform needs for its result, such as the aux
    order: int = 1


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


def _built(call: Call, outputs: Sequence[Any]) -> tuple[Any, list[Any], list[Any]]:
    """The value, the places of its float leaves among the float outputs, and those leaves."""
    call.program.write_back(outputs, call.leaves)
    value = (build := Unflattener(outputs))(call.program.form)
    order = {k: position for position, k in enumerate(call.program.float_outputs)}
    return value, [(order[k], row) for (k, row), _ in build.found], [y for _, y in build.found]


def pushforward(call: Call, along: list[Any]) -> tuple[Any, Any]:
    outputs, tangents = call.run("jvp", call.gathered(along))
    value, places, leaves = _built(call, outputs)
    if values.kind_of(value) in "iu":
        return value, value * 0.0
    parts = [tangents[k] if row is None else tangents[k][row, ...] for k, row in places]
    return value, trees.mirror(value, map(like_leaf, leaves, parts))


def hessian_product(call: Call, along: list[Any]) -> Found:
    refuse_effects(call)
    gradients, products = call.run("hvp", call.gathered(along))
    return Found(call.by_argument(gradients), call.by_argument(products), order=2)


def refuse_effects(call: Call) -> None:
    if call.program.written_back:
        raise NotTyped("a write to a global or captured array, under this transform")


def pullback(call: Call, where: Any) -> Found:
    """The pullback runs both sweeps again from copies of the inputs, which is all that it holds."""
    call.prepare("vjp")
    program, outputs = call.program, call.run("value")[0]
    kept = [leaf.copy("K") if isinstance(leaf, np.ndarray) else leaf for leaf in call.leaves]
    blanks = [blank(outputs[k]) for k in program.float_outputs]
    then = [Snapshot(kept[k]) for k in program.consulted]
    sweeps = Sweeps(program, kept, call.wrt, blanks, call.limit, where, rewinder(then))
    value, places, _ = _built(call, outputs)
    kinds = [list if program.inputs[k].is_list else type(kept[k]) for k in call.wrt]
    sweep = functools.partial(_swept, sweeps, places, kinds)
    return Found(value, sweep, (call.inputs, sweeps.nbytes))


def _swept(sweeps: Sweeps, places: list[Any], kinds: list[type], given: list[Any]) -> list[Any]:
    """From adjoints by leaf of the value to those by leaf of the arguments. It may be recorded."""
    seeds: list[Any] = [None] * len(sweeps.blanks)
    for (k, row), d in zip(places, given, strict=True):
        if d is not None and row is None:
            seeds[k] = values.as_operand(d)
        elif d is not None:
            if seeds[k] is None:
                seeds[k] = conformed(None, sweeps.blanks[k])
            indexing.store(d, seeds[k], row)
    found = []
    for kind, d in zip(kinds, applied(sweeps.pull, sweeps.push, seeds), strict=True):
        if kind is list:
            found += recorded(np.ndarray.tolist, d)
        else:
            found.append(d if kind is np.ndarray else recorded(kind, d))
    return found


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


def _all_columns(call: Call, ins: list[Any]) -> Request | None:
    count = sum(sizes := tuple(map(np.size, ins)))
    is_one_run = call.program.target.native and count <= directions.widest(call.program, "jvp")
    return Request("columns", call.wrt, sizes=sizes) if is_one_run else None


def whole_jacobian(call: Call, mode: str) -> Request | None:
    """The request whose one derivative is the Jacobian as it stands, if there is one."""
    (x, *others), is_bare = call.inputs, isinstance(call.program.form, Leaf)
    is_vector = type(x) is np.ndarray and x.ndim == 1 and x.dtype == np.float64
    if others or not is_vector or not is_bare or mode == "reverse":
        return None
    return _all_columns(call, [call.leaves[k] for k in call.wrt])


def _columns(call: Call, mode: Mode, ins: list[Any], height: int = 0) -> tuple[Any, Any]:
    """The outputs, and for each float one the matrix of its derivatives by all input entries."""
    count = sum(map(np.size, ins))
    if mode == "jvp" and (request := _all_columns(call, ins)):
        outputs, arrays = call.program.run(request, call.leaves, (), call.limit)
        return outputs, [array.reshape(-1, count) for array in arrays]
    return directions.every(call, mode, ins, height)


def _rows(call: Call, outs: list[Any]) -> list[Any]:
    matrix = None
    if call.program.target.native:
        with contextlib.suppress(NotTyped):
            (matrix,) = call.run("rows")[1]
    if matrix is None:
        sweeps = (call.run("vjp", seeds)[1] for seeds in _units(outs))
        matrix = np.array([np.concatenate(sweep, axis=None) for sweep in sweeps])
    return np.split(matrix, np.cumsum([np.size(y) for y in outs])[:-1])


def jacobian(call: Call, mode: str, per_wrt: Any, of_gradient: bool = False) -> Found:
    refuse_effects(call)
    ins = [call.leaves[k] for k in call.wrt]
    count = sum(map(np.size, ins))
    kinds = [*call.program.output_types, *(call.program.inputs[k].var.type for k in call.wrt)]
    if any(kind.dtype.kind == "c" for kind in kinds) or not count:
        raise NotTyped("a Jacobian of complex numbers, or by nothing")
    if not is_regular(call.program.form):
        raise NotTyped("a Jacobian of a structure that shows only at run time")
    if of_gradient:
        if not all(isinstance(x, np.ndarray | float) for x in call.inputs):
            raise NotTyped("a Hessian by something other than floats and arrays")
        outputs, matrices = _columns(call, "hvp", ins, count)
        value = per_wrt(call.by_argument(outputs))
    elif mode == "forward" or mode == "auto" and count <= directions.MOST_COPIES:
        outputs, matrices = _columns(call, "jvp", ins)
        value = call.program.result(outputs, call.leaves)
    else:
        outputs = call.run("value")[0]
        value, _, outs = _built(call, outputs)
        jacobians.require_room(height := sum(map(np.size, outs)), count)
        is_tall = mode == "auto" and count <= height
        if not height:
            raise Declined("the value has no floats")
        matrices = _columns(call, "jvp", ins, height)[1] if is_tall else _rows(call, outs)
    if not matrices:
        raise Declined("the value has no floats")
    if all(kind.dtype == np.float32 for kind in filter(is_inexact, kinds)):
        matrices = [matrix.astype(np.float32) for matrix in matrices]
    if type(value) is np.ndarray and len(call.inputs) == 1 and type(call.inputs[0]) is np.ndarray:
        whole = np.ascontiguousarray(matrices[0]).reshape(value.shape + ins[0].shape)[()]
        return Found(value, per_wrt((whole,)), order=1 + of_gradient)
    ends = np.cumsum([np.size(leaf) for x in call.inputs for leaf in trees.leaves(x)])[:-1]
    blocks = [np.split(matrix, ends, axis=1) for matrix in matrices]
    return Found(
        value, jacobians.arranged(value, call.inputs, blocks, per_wrt), None, 1 + of_gradient
    )

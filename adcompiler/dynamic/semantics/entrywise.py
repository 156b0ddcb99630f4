"""Records functions that have an `Elementwise` rule."""

from __future__ import annotations

import dis
import functools
import types
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import here
from adcompiler.dynamic.record.steps import Entrywise
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import calls, values
from adcompiler.rules.registry import Elementwise

# For each operand: its partial (None, a constant or a function), and as a bit mask which of the
# result and the operands that partial reads. Only those are saved.
Plan = tuple[tuple[Any, int], ...]

_MAY_REFUSE = 1 << 30  # a further bit of the mask: the step must know its line
_FLOATS = frozenset({float, complex, *(np.dtype(code).type for code in "efdgFDG")})


@functools.cache
def plan_of(rule: Elementwise) -> Plan:
    planned = [_planned(partial, len(rule.partials) + 1) for partial in rule.partials]
    return tuple((partial, mask | _MAY_REFUSE * _may_refuse(partial)) for partial, mask in planned)


def _may_refuse(partial: Any) -> bool:
    return getattr(partial, "__module__", "").startswith("adcompiler.rules.scipy")


def _planned(partial: Any, count: int) -> tuple[Any, int]:
    if partial is None:
        return None, 0
    if type(partial) is not types.FunctionType or partial.__code__.co_argcount != count:
        return partial, 2**count - 1
    code = partial.__code__
    used = set(code.co_cellvars)
    for step in dis.get_instructions(code):
        if "FAST" in step.opname:  # a fused instruction names two variables
            used.update(step.argval if isinstance(step.argval, tuple) else (step.argval,))
    reads = sum(1 << k for k, name in enumerate(code.co_varnames[:count]) if name in used)
    return (partial, reads) if reads or _may_refuse(partial) else (partial(*[None] * count), 0)


def apply(fn: Any, plan: Plan, operands: tuple[Any, ...]) -> Any:
    """`fn(*operands)`, where each operand is a number or an array."""
    tape = current()
    table, terms, reads = tape.table, [], 0
    for k, operand in enumerate(operands):
        if type(operand) is not np.ndarray:
            ref = table.get(id(operand))
        elif operand.dtype.hasobject:
            return on_objects(fn, operands)
        else:
            ref = table.get(id(operand)) if operand.base is None else tape.ref(operand)
        if ref is not None and (partial := plan[k][0]) is not None:
            terms.append((ref, partial))
            reads |= plan[k][1]
    try:
        out = fn(*operands)
    except (ArithmeticError, ValueError):
        if terms and tape.observer is not None:  # a handler may take over, at this one point
            tape.observer.failed()
        raise
    if not terms:
        return out
    if (observer := tape.observer) is not None and fn in observer.functions:
        observer.applied(fn, operands, out)
    if type(out) is np.ndarray:
        if out.dtype.kind not in "fc":
            return values.pass_taint(tape, out, operands)
    elif type(out) not in _FLOATS:
        return values.pass_taint(tape, out, operands)
    if type(fn) is types.FunctionType or out is operands[0]:  # perhaps a shared constant
        out = values.detached(out)
    if (ref := tape.result(out)) is None:
        return out
    step = Entrywise(ref, tuple(terms))
    tape.steps.append(step)
    if reads:
        saved = [out, *operands]
        for k, value in enumerate(saved):
            if not reads >> k & 1:
                saved[k] = None
            elif type(value) is np.ndarray:
                saved[k] = values.saved(tape, value)
        step.saved = tuple(saved)
        if reads & _MAY_REFUSE:
            step.site = here()
    return out


def on_objects(fn: Any, operands: tuple[Any, ...], results: int = 1) -> Any:
    """`fn` entry by entry, where some operand is an array of Python objects or just an object."""
    boxed = [values.converted(np.asarray, operand, dtype=object) for operand in operands]
    if fn is np.where:  # which moves references, whatever they are
        return fn(*boxed)
    return np.frompyfunc(calls.callee(fn), len(boxed), results)(*boxed)

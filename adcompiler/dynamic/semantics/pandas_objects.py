"""pandas Series and DataFrames that hold varied values.

pandas decides the labels and the values. We redo the arithmetic on the bare arrays, recorded, and
put that under the labels if the two agree. All else is an opaque call.
"""

from __future__ import annotations

import contextlib
import functools
import re
import sys
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import Reason, is_rewritten
from adcompiler.dynamic.record.reach import holds
from adcompiler.dynamic.record.steps import Write
from adcompiler.dynamic.record.tape import current, root_of
from adcompiler.dynamic.semantics import calls, opaque, operators, rearranging, values
from adcompiler.runtime.trees import is_float, is_labelled, relabelled

_REDUCTIONS = {
    **{"sum": np.nansum, "mean": np.nanmean, "prod": np.nanprod, "min": np.nanmin},
    **{"max": np.nanmax, "var": np.nanvar, "std": np.nanstd, "median": np.nanmedian},
    "cumsum": np.cumsum,
    "cumprod": np.cumprod,
}
_ELEMENTWISE = {
    **{"abs": np.abs, "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide},
    **{"pow": np.power, "dot": np.dot},
}
_MOVING = {
    *("__getitem__", "shift", "copy", "head", "tail", "reindex", "take", "transpose", "squeeze"),
    *("sort_index", "to_frame", "rename", "reset_index", "astype", "drop", "get"),
}

_NO_RULE = Reason(
    "cannot differentiate this use of a pandas object",
    "it holds varied values, and this operation on it has no derivative rule.",
    "take its values with `.to_numpy()`, and go on in NumPy.",
)


def is_pandas(value: Any) -> bool:
    """A Series, a DataFrame, or the `loc` or `iloc` of one."""
    return is_labelled(value) or type(value).__module__ == "pandas.core.indexing"


def values_of(table: Any) -> Any:
    """Its entries as an array, with their derivatives."""
    array, tape = table.to_numpy(), current()
    if tape.ref(array) is not None or not holds(tape, (table,)):
        return array
    if table.ndim == 2:
        return values.as_array([values_of(column) for _, column in table.items()]).T
    return array if isinstance(table.dtype, np.dtype) else opaque.tainted(array, (table,), _NO_RULE)


def _bare(value: Any) -> Any:
    return values_of(value) if is_labelled(value) else value


def _refused(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return opaque.run(fn, args, kwargs, _NO_RULE)


def _if_it_agrees(real: Any, redo: Any) -> Any:
    """The recorded result in the form of pandas' own, or None if they differ."""
    with contextlib.suppress(ValueError, TypeError), np.errstate(all="ignore"):
        ours = redo()
        scale = 1e-12 * np.max(np.abs(np.nan_to_num(ours, posinf=0, neginf=0)), initial=0)
        if np.shape(ours) == np.shape(real) and np.allclose(ours, real, 1e-6, scale, True):
            return relabelled(real, ours) if is_labelled(real) else ours
    return None


def _are_aligned(operands: Any) -> bool:
    """Whether pandas pairs their entries by position, as NumPy does."""
    tables = sorted(filter(is_labelled, operands), key=lambda table: -table.ndim)
    return all(
        ours.equals(theirs)
        for table in tables[1:]
        for ours, theirs in zip(table.axes[::-1], tables[0].axes[::-1], strict=False)
    )


def call(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """An operator or a NumPy function, some of whose operands are labelled."""
    name = opaque.name_of(fn)
    if name in _REDUCTIONS and fn is getattr(np, name) and is_labelled(args[0]):
        options = {"axis": None, **({"ddof": 0} if name in ("var", "std") else {}), **kwargs}
        options |= dict(zip(["axis"], args[1:], strict=False))
        redo = functools.partial(calls.call, _REDUCTIONS[name], _bare(args[0]), **options)
    else:
        options = {key: _bare(value) for key, value in kwargs.items()}
        redo = functools.partial(calls.call, fn, *map(_bare, args), **options)
    if kwargs.get("out") is None:
        real = fn(*args, **kwargs)
        if not holds(current(), (args, kwargs)) or np.asarray(real).dtype.kind == "b":
            return real
        is_by_position = not is_labelled(real) and name != "matmul"
        if (is_by_position or _are_aligned(args)) and (
            ours := _if_it_agrees(real, redo)
        ) is not None:
            return ours
    return _refused(fn, args, kwargs)


def call_method(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    method = getattr(type(owner), name)
    if name in ("query", "eval") and "local_dict" not in kwargs:
        kwargs["local_dict"] = _variables_in(str(args[0] if args else kwargs.get("expr")))
    if not holds(current(), (owner, args, kwargs)):
        return method(owner, *args, **kwargs)
    ours = None
    if name in ("to_numpy", "__array__"):
        return values.converted(
            np.array if kwargs.get("copy") else np.asarray,
            values_of(owner),
            *args[:1],
            **{k: v for k, v in kwargs.items() if k == "dtype"},
        )
    if name in ("tolist", "to_list"):
        return calls.call(np.ndarray.tolist, values_of(owner))
    if name == "diff" and not kwargs:
        return operators.sub(owner, call_method(owner, "shift", *args))
    if name == "assign" and not any(map(callable, kwargs.values())):
        ours = owner.copy(deep=False)
        for key, column in kwargs.items():
            store(column, ours, key)
    elif name in _MOVING and not kwargs.get("inplace") and not holds(current(), (kwargs,)):
        ours = _moved(method, owner, args, kwargs)
    elif name in _REDUCTIONS and {"axis", "ddof"}.issuperset(kwargs) and len(args) < 2:
        options = {"axis": args[0] if args else 0} | ({"ddof": 1} if name in ("var", "std") else {})
        redo = functools.partial(
            calls.call, _REDUCTIONS[name], values_of(owner), **options | kwargs
        )
        ours = _if_it_agrees(method(owner, *args, **kwargs), redo)
    elif name in _ELEMENTWISE and not kwargs and _are_aligned((owner, *args)):
        redo = functools.partial(calls.call, _ELEMENTWISE[name], *map(_bare, (owner, *args)))
        ours = _if_it_agrees(method(owner, *args), redo)
    return _refused(method, (owner, *args), kwargs) if ours is None else ours


def _variables_in(expression: str) -> dict[str, Any]:
    """What `@name` stands for. pandas would look among our variables, and not the caller's."""
    frame = sys._getframe(2)
    while frame.f_back and not is_rewritten(frame.f_code):
        frame = frame.f_back
    scope = {**frame.f_globals, **frame.f_locals}
    return {name: scope[name] for name in re.findall(r"@(\w+)", expression) if name in scope}


def _moved(method: Any, owner: Any, args: Any, kwargs: Any) -> Any:
    """Learn where entries go by calling `method` on a table of their numbers."""
    table = owner if is_labelled(owner) else owner.obj
    real = method(owner, *args, **kwargs)
    if not is_float(table) or not is_float(real) or holds(current(), (args,)):
        return None
    if is_labelled(real) and real.ndim == 1 and current().ref(real.to_numpy()) is not None:
        return real  # a view

    def on_twin(array: Any) -> Any:
        twin = relabelled(table, array)
        moved = method(twin if owner is table else getattr(twin, owner.name), *args, **kwargs)
        return np.array(moved)[()]

    def move(array: Any) -> Any:
        if array.dtype.kind != "i":
            return on_twin(array)
        # What it fills in is there for zeros too, and is not the number of an entry.
        return np.where(on_twin(0 * array) == 0, on_twin(array), 0)[()]

    return _if_it_agrees(real, lambda: rearranging.apply(move, (0,), (values_of(table),), {}))


def attribute(table: Any, name: str) -> Any:
    if name == "values" and holds(current(), (table,)):
        return values_of(table)
    if name == "T":
        return call_method(table, "transpose")
    if hasattr(type(table), name):
        return getattr(table, name)
    return call_method(table, "__getitem__", name) if name in table else getattr(table, name)


def _link(column: Any, source: Any) -> bool:
    """Record that pandas has filled a new Series from `source`, if it did so by position."""
    tape = current()
    if not holds(tape, (source,)):
        return True
    if not is_float(column) or isinstance(source, dict) or not _are_aligned((column, source)):
        return False
    source, array = values.as_operand(_bare(source)), column.to_numpy()
    if tape.ref(array) is None or root_of(array) is not root_of(np.asarray(source)):
        tape.steps.append(Write(tape.target(array), ..., tape.ref(source)))
    return True


def store(value: Any, owner: Any, index: Any) -> None:
    if not holds(current(), (value, owner)):
        owner[index] = value
        return
    if is_labelled(owner) and owner.ndim == 2 and isinstance(index, str) and len(owner):
        owner[index] = value
        if _link(owner[index], value):
            return
    opaque.overwrite(type(owner).__setitem__, owner, index, value)


def update(op: Any, binary: Any, table: Any, operand: Any) -> Any:
    """`table += operand` and its like. pandas, too, swaps the new values in."""
    if not holds(current(), (table, operand)):
        return op(table, operand)
    result = binary(table, operand)
    if not is_labelled(result) or not _are_aligned((table, result)):
        return opaque.overwrite(op, table, operand)
    table._update_inplace(result)
    return table


def construct(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    data = args[0] if args else kwargs.get("data")
    table = cls(*args, **kwargs)
    if not holds(current(), (data,)) or not table.size:
        return table
    if table.ndim == 2 and isinstance(data, dict):
        if all(_link(table[key], column) for key, column in data.items() if key in table):
            return table
    elif not isinstance(data, dict | type(table)) and is_float(table):
        ours = _if_it_agrees(table, lambda: values.converted(np.array, data))
        if ours is not None:
            return ours
    return _refused(cls, args, kwargs)

"""pandas Series and DataFrames that hold varied values.

pandas decides the labels and the values. We align the operands by their labels, redo the
arithmetic on the bare arrays, recorded, and give its derivative to pandas' result. What
neither does that nor only moves entries is an opaque call.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import re
import sys
import types
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import is_rewritten, is_users
from adcompiler.dynamic.record.reach import holds
from adcompiler.dynamic.record.steps import Entrywise
from adcompiler.dynamic.record.substitutes import handles_named
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import calls, indexing, iteration, opaque, operators, values
from adcompiler.dynamic.semantics.pandas_moves import (
    NO_RULE,
    columns,
    follow_labels,
    has_own_init,
    moved,
)
from adcompiler.dynamic.semantics.protocols import is_seen, lookup
from adcompiler.runtime import versions
from adcompiler.runtime.trees import is_float, is_labelled, relabelled

_REDUCTIONS = {
    **{"sum": np.nansum, "mean": np.nanmean, "prod": np.nanprod, "min": np.nanmin},
    **{"max": np.nanmax, "var": np.nanvar, "std": np.nanstd, "median": np.nanmedian},
    "cumsum": np.cumsum,
    "cumprod": np.cumprod,
}
_ELEMENTWISE = {
    **{"abs": np.abs, "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide},
    **{"subtract": np.subtract, "multiply": np.multiply, "divide": np.divide, "pow": np.power},
    "truediv": np.divide,
}
# These move the entries of their table alone; and these, also those of their arguments.
_MOVING = {
    *("__getitem__", "shift", "copy", "head", "tail", "reindex", "take", "transpose", "squeeze"),
    *("sort_index", "to_frame", "rename", "reset_index", "astype", "drop", "get", "xs", "stack"),
    *("unstack", "dropna", "ffill", "bfill", "set_axis", "rename_axis", "droplevel", "filter"),
    *("__array__", "melt", "explode", "infer_objects"),
}
_AXES = {"index": 0, "rows": 0, "columns": 1}
_FILLING = {"fillna", "where", "mask", "assign", "align", "to_numpy", "combine_first"}


def is_pandas(value: Any) -> bool:
    """A Series, a DataFrame, or the `loc` or `iloc` of one."""
    return is_labelled(value) or type(value).__module__ == "pandas.core.indexing"


def values_of(table: Any) -> Any:
    """Its entries as an array, with their derivatives."""
    array, tape = table.to_numpy(), current()
    if tape.ref(array) is not None or not holds(tape, (table,)):
        return array
    if table.ndim == 2 and array.dtype.kind == "O":
        return moved(operator.methodcaller("to_numpy"), (table,))
    if table.ndim == 2:
        return values.as_array([values_of(column) for _, column in table.items()]).T
    if isinstance(table.dtype, np.dtype) or not holds(tape, (table.array,)):
        return array
    return opaque.tainted(array, (table,), NO_RULE)


def _bare(value: Any) -> Any:
    """The entries of a table for arithmetic: floats, even if it keeps them as objects."""
    return values.unboxed(values_of(value)) if is_labelled(value) else value


def _plain(value: Any) -> Any:
    return value.to_numpy() if is_labelled(value) else value


def _contents(value: Any) -> Any:
    """A Series without its links to the table that it was taken from, which may be varied."""
    is_series = is_labelled(value) and value.ndim == 1
    return [value.array, value.index, value.attrs] if is_series else value


def _refused(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return opaque.run(fn, args, kwargs, NO_RULE)


def _checked(real: Any, redo: Any, operands: Any) -> Any:
    """pandas' result, with the derivative of the recorded one; None if they differ, as with NaN."""
    if any(real is operand for operand in operands):
        return real
    with contextlib.suppress(ValueError, TypeError), np.errstate(all="ignore"):
        ours, theirs = redo(), np.asarray(real)
        if values.kind_of(ours) not in "fciub" or np.shape(ours) != theirs.shape:
            return None
        scale = 1e-12 * np.max(np.abs(np.nan_to_num(ours, posinf=0, neginf=0)), initial=0)
        if np.allclose(ours, theirs.tolist() if theirs.dtype == "O" else theirs, 1e-6, scale, True):
            follow_labels(result := _grafted(real, ours) if is_labelled(real) else ours, operands)
            return result
    return None


def _grafted(real: Any, ours: Any) -> Any:
    """`real` keeps its types and attributes. It is copied, as it may share an operand's memory."""
    dtypes = [real.dtype] if real.ndim == 1 else list(real.dtypes)
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return relabelled(real, ours).__finalize__(real)
    table, tape = real.copy(), current()
    is_one_array = table.ndim == 1 or np.may_share_memory(table.to_numpy(), table.to_numpy())
    pairs = [(table.to_numpy(), ours)] if is_one_array else zip(columns(table), ours.T, strict=True)
    for theirs, part in pairs:
        if theirs.dtype.kind == "O":
            theirs.flags.writeable = True
            floats = np.vectorize(is_float, [bool])(theirs)
            indexing.store(indexing.item(part, floats), theirs, floats)
        elif theirs.dtype.kind in "fc" and (source := tape.ref(part)) is not None:
            tape.steps.append(Entrywise(tape.target(theirs), ((source, 1.0),)))
    return moved(operator.methodcaller("copy"), (table,)) if has_own_init(type(table)) else table


def _aligned(table: Any, *axes: Any) -> Any:
    """In the order of these labels. Raises `ValueError` if some repeat."""
    for k, labels in enumerate(axes):
        if not table.axes[k].equals(labels):
            table = moved(operator.methodcaller("reindex", labels, axis=k), (table,))
    return table


def _along(operand: Any, *axes: Any) -> Any:
    return _bare(_aligned(operand, *axes)) if is_labelled(operand) else operand


def _entry_by_entry(
    fn: Any, real: Any, operands: Any, by_rows: bool = False, **options: Any
) -> Any:
    """A Series goes with the columns of a DataFrame, or else `by_rows`."""
    arrays = []
    for operand in operands:
        if not is_labelled(real):
            arrays.append(_bare(operand))
        elif by_rows and np.ndim(operand) == 1 < real.ndim:
            arrays.append(values.as_array(_along(operand, real.index))[:, None])
        else:
            arrays.append(_along(operand, *real.axes[real.ndim - np.ndim(operand) :]))
    return calls.call(fn, *arrays, **options)


def _product(a: Any, b: Any) -> Any:
    return calls.call(np.matmul, _bare(a), _along(b, *a.axes[-1:]) if is_labelled(a) else _bare(b))


def call(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """An operator or a NumPy function, some of whose operands are labelled."""
    if kwargs.get("out") is not None or (type(fn) is np.ufunc and len(args) > fn.nin):
        return _refused(fn, args, kwargs)
    real, name = fn(*args, **kwargs), opaque.name_of(fn)
    if not holds(current(), (*map(_contents, args), kwargs)) or values.kind_of(_plain(real)) == "b":
        return real
    options = {key: _bare(value) for key, value in kwargs.items()}
    if name in _REDUCTIONS and fn is getattr(np, name) and is_labelled(args[0]):
        options = {"axis": None, **({"ddof": 0} if name in ("var", "std") else {}), **options}
        options |= dict(zip(["axis"], args[1:], strict=False))
        redo = functools.partial(calls.call, _REDUCTIONS[name], _bare(args[0]), **options)
    elif fn in (operator.matmul, np.matmul):
        redo = functools.partial(_product, *args)
    elif not is_labelled(real):  # then NumPy has taken the entries by position
        redo = functools.partial(calls.call, fn, *map(_bare, args), **options)
    elif type(fn) is np.ufunc or fn in (np.clip, abs) or opaque.module_of(fn) == "_operator":
        if any(map(is_labelled, kwargs.values())):
            return _refused(fn, args, kwargs)
        redo = functools.partial(_entry_by_entry, fn, real, args, **options)
    elif sum(map(is_labelled, (*args, *kwargs.values()))) == 1 and _keeps_order(args[0], real):
        redo = functools.partial(calls.call, fn, *map(_bare, args), **options)
    else:
        return _refused(fn, args, kwargs)
    return _refused(fn, args, kwargs) if (ours := _checked(real, redo, args)) is None else ours


def _keeps_order(table: Any, result: Any) -> bool:
    pairs = zip(getattr(table, "axes", ()), result.axes, strict=False)
    return all(ours.equals(theirs) for ours, theirs in pairs)


def call_method(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return call_bound(getattr(type(owner), name), owner, name, *args, **kwargs)


def call_bound(method: Any, owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """As `call_method`, where `super()` may have led past an override."""
    tape = current()
    if name in ("query", "eval") and "local_dict" not in kwargs:
        kwargs["local_dict"] = _variables_in(str(args[0] if args else kwargs.get("expr")))
    if not holds(tape, (owner, args, kwargs)):
        return (
            opaque.run(method, (owner, *args), kwargs)
            if tape.files
            else method(owner, *args, **kwargs)
        )
    if name in ("tolist", "to_list"):
        return calls.call(np.ndarray.tolist, values_of(owner))
    if name == "diff" and not kwargs:
        return operators.sub(owner, call_method(owner, "shift", *args))
    if name == "pct_change" and not kwargs and len(args) < 2 and not owner.isna().any(axis=None):
        return operators.sub(operators.truediv(owner, call_method(owner, "shift", *args)), 1)
    if name == "__getitem__" and (position := _position(owner, *args)) is not None:
        return calls.call(operator.getitem, values_of(_table_of(owner)), position)
    calls_back = any(callable(v) and not isinstance(v, type) for v in (*args, *kwargs.values()))
    moves_labels = name in ("reset_index", "melt", "set_axis") and holds(tape, owner.axes)
    if not calls_back and not moves_labels and not kwargs.get("inplace"):

        def move(table: Any, args: Any, kwargs: Any) -> Any:
            result = method(_like(owner, table), *args, **kwargs)
            return table if name == "update" else result

        if name == "update":
            moved(move, (owner, tuple(map(_apart, args)), kwargs), writes=True)
            return None
        if (
            name in _FILLING
            or _has_flat_keys(owner, name, args, kwargs)
            or (name in _MOVING and not holds(tape, (args, kwargs)))
        ):
            return moved(move, (_table_of(owner), args, kwargs))
        if name in _REDUCTIONS and not args and not kwargs and _is_mixed(owner, name):
            return _column_by_column(method(owner), owner, name)
        if (redo := _arithmetic(owner, name, args, kwargs)) is not None:
            real = method(owner, *args, **kwargs)
            if (ours := _checked(real, functools.partial(redo, real), (owner, *args))) is not None:
                return ours
    return _refused(method, (owner, *args), kwargs)


def _has_flat_keys(table: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether it joins or sorts frames by constant columns, which no twin changes."""
    if name == "merge" and len(args) == 1 and {"on", "how", "suffixes", "sort"}.issuperset(kwargs):
        tables, keys = [table, *args], kwargs.get("on")
    elif name == "sort_values" and len(args) < 2 and {"by", "ascending", "kind"}.issuperset(kwargs):
        tables, keys = [table], args[0] if args else kwargs.get("by")
    else:
        return False
    if not all(is_labelled(t) and t.ndim == 2 and t.columns.is_unique for t in tables):
        return False
    if keys is None:
        keys = [key for key in table.columns if key in tables[-1].columns]
    return all(
        isinstance(key, str) and key in t.columns and not holds(current(), (t[key].array,))
        for key in (keys if type(keys) is list else [keys])
        for t in tables
    )


def _is_mixed(table: Any, name: str) -> bool:
    """Whether such a reduction has an entry for each column, and these are not all numbers."""
    is_frame = table.ndim == 2 and not name.startswith("cum")
    return is_frame and any(dtype.kind not in "fciub" for dtype in table.dtypes)


def _column_by_column(real: Any, table: Any, name: str) -> Any:
    entries = real.to_numpy(object, copy=True)
    for k, (_, column) in enumerate(table.items()):
        if holds(current(), (column.array,)):
            entries[k] = call_method(column, name)
    return construct(type(real), entries, index=real.index, dtype=real.dtype)


def _apart(value: Any) -> Any:
    """What is to be stored may be a view of where it goes."""
    return values.copied(value) if type(value) is np.ndarray else value


def _table_of(owner: Any) -> Any:
    return owner if is_labelled(owner) else owner.obj


def _like(owner: Any, table: Any) -> Any:
    """`table`, or its `loc` or the like if `owner` is one."""
    return table if is_labelled(owner) else getattr(table, owner.name)


def _position(owner: Any, key: Any) -> int | None:
    """Where one entry of a Series lies, without a twin, which a loop could not afford."""
    table = _table_of(owner)
    if table.ndim > 1 or not isinstance(key, int | str | np.integer):
        return None
    if not is_float(table) and table.dtype != object:
        return None
    if owner is not table and owner.name in ("iloc", "iat"):
        return None if isinstance(key, str | bool) else int(key)
    position = table.index.get_loc(key) if key in table.index else None
    return position if type(position) is int else None


def _arithmetic(owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What redoes a method, given its real result; or None."""
    if name in _REDUCTIONS and {"axis", "ddof"}.issuperset(kwargs) and len(args) < 2:
        options: dict[str, Any] = {"ddof": 1} if name in ("var", "std") else {}
        options |= {"axis": args[0] if args else 0} | kwargs
        options["axis"] = _AXES.get(options["axis"], options["axis"])
        return lambda _: calls.call(_REDUCTIONS[name], _bare(owner), **options)
    if name == "dot" and len(args) == 1 and not kwargs:
        return lambda _: _product(owner, *args)
    if name in _ELEMENTWISE and {"axis"}.issuperset(kwargs) and len(args) < 2:
        by_rows = _AXES.get(axis := kwargs.get("axis", 1), axis) == 0
        return lambda real: _entry_by_entry(_ELEMENTWISE[name], real, (owner, *args), by_rows)
    if name == "clip" and len(args) < 3 and {"lower", "upper"}.issuperset(kwargs):
        bounds = dict(zip(("lower", "upper"), args, strict=False)) | kwargs
        operands = owner, bounds.get("lower"), bounds.get("upper")
        return lambda real: _entry_by_entry(np.clip, real, operands)
    return None


def _variables_in(expression: str) -> dict[str, Any]:
    """What `@name` stands for. pandas would look among our variables, and not the caller's."""
    frame = sys._getframe(2)
    while frame.f_back and not is_rewritten(frame.f_code):
        frame = frame.f_back
    scope = {**frame.f_globals, **frame.f_locals}
    return {name: scope[name] for name in re.findall(r"@(\w+)", expression) if name in scope}


def attribute(table: Any, name: str) -> Any:
    if name == "values" and holds(current(), (table,)):
        return values_of(table)
    if name == "T":
        return call_method(table, "transpose")
    cls = type(table)
    if name in vars(table):
        return getattr(table, name)
    if not hasattr(cls, name):
        if is_seen(hook := lookup(cls, "__getattr__")):
            return calls.call(hook, table, name)
        return call_method(table, "__getitem__", name) if name in table else getattr(table, name)
    member, stored = getattr(cls, name), lookup(cls, name)
    if member is stored or not isinstance(member, type) or not is_users(member.__module__):
        return getattr(table, name)
    accessor = calls.call(member, table)  # one that the user has registered
    if type(stored).__name__.startswith("Cached"):  # as before pandas 3
        vars(table)[name] = accessor
    return accessor


def store(value: Any, owner: Any, index: Any) -> None:
    def write(table: Any, value: Any) -> Any:
        _like(owner, table)[index] = value
        return table

    if not holds(current(), (value, owner)):
        owner[index] = value
    elif callable(index) or holds(current(), (index,)):
        opaque.overwrite(type(owner).__setitem__, owner, index, value)
    else:
        moved(write, (_table_of(owner), _apart(value)), writes=True)


def update(op: Any, binary: Any, table: Any, operand: Any) -> Any:
    """`table += operand` and its like. pandas, too, swaps the new values in."""
    if not holds(current(), (table, operand)):
        return op(table, operand)
    result = binary(table, operand)
    if not is_labelled(result) or result.ndim != table.ndim:
        return opaque.overwrite(op, table, operand)
    result = _aligned(result, *table.axes)
    is_alike = table.ndim == 1 and is_float(table) and table.dtype == result.dtype
    if is_alike and table.to_numpy().flags.writeable:  # before copy-on-write, it works in place
        indexing.store(values_of(result), table.to_numpy(), ...)
    else:
        versions.replace_contents(table, result)
    return table


def construct(make: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A Series or a DataFrame, or `pd.concat`."""
    key = next((key for key in ("data", "objs") if key in kwargs), None)
    data, rest = (kwargs.pop(key), args) if key else (args[0] if args else None, args[1:])
    if not holds(current(), (data,)) or holds(current(), (rest, kwargs)):
        return _refused(make, (data, *rest), kwargs)
    return moved(lambda data: make(data, *rest, **kwargs), (data,))


@handles_named("pandas.concat", "pandas.core.reshape.concat.concat")
def _concatenate(concat: Any, objs: Any, **kwargs: Any) -> Any:
    return construct(
        concat, objs if isinstance(objs, dict) else list(iteration.each(objs)), **kwargs
    )


@handles_named(*(f"pandas.core.frame.DataFrame.from_{kind}" for kind in ("dict", "records")))
def _from_data(make: Any, cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    return construct(types.MethodType(make, cls), *args, **kwargs)

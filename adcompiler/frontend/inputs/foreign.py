"""Inputs that are objects of a library. Each is read through a model, and may not be written."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from adcompiler.frontend.inlined import models
from adcompiler.frontend.state.values import Poison, Ref, Value
from adcompiler.runtime import memory, trees

if TYPE_CHECKING:
    from adcompiler.frontend.inputs.reading import Inputs, Path

SPLINES = "PPoly CubicSpline CubicHermiteSpline PchipInterpolator Akima1DInterpolator".split()
SPARSE = [f"{kind}_{cls}" for kind in ("csr", "csc", "coo", "dia") for cls in ("matrix", "array")]


def _is_one_of(value: Any, module: str, names: list[str]) -> bool:
    owner = sys.modules.get(module)
    return owner is not None and any(type(value) is getattr(owner, n, None) for n in names)


def modelled(inputs: Inputs, local: str, value: Any, path: Path) -> Value:
    """The model of `value`, or None if it has none."""

    def part(name: str, way: str, sample: Any) -> Value:
        loaded = inputs.load(f"{local}{way}", sample, path.apart(name))
        inputs.unwritten.append((loaded, None, None))
        return loaded

    def parts(*names: str) -> dict[str, Value]:
        return {f"_{name}": part(name, f".{name}", getattr(value, name)) for name in names}

    def model(cls: type, fields: dict[str, Value]) -> Ref:
        if next(trees.leaves(value), None) is not None:
            inputs.entangled.add(path.root)
        return Ref(cls, fields, age=-1)

    if type(value) in (int, float, tuple, list, dict):
        return None
    same_class = f"type({local}) is {inputs.named(type(value))}"
    if type(value) is np.ndarray and value.dtype.names and value.ndim == 1:
        inputs.guard(f"{same_class} and {local}.ndim == 1")
        inputs.guard(f"{local}.dtype == {inputs.named(value.dtype)}")
        inputs.copied.append(local)  # the fields of a packed record are not aligned
        columns = {
            name: part(name, f"[{inputs.named(name)}].copy()", value[name].copy())
            for name in value.dtype.names
        }
        return model(models.Records, {"_columns": Ref(dict, {"items": columns}, age=-1)})
    if _is_one_of(value, "scipy.interpolate", SPLINES):
        from adcompiler.library.scipy.interpolate import Piecewise

        inputs.guard(f"{same_class} and {local}.axis == {int(value.axis)}")
        fixed = {"_make": Piecewise, "_axis": int(value.axis)}
        return model(models.Spline, parts("c", "x", "extrapolate") | fixed)
    if _is_one_of(value, "scipy.interpolate", ["interp1d"]):
        from adcompiler.library.scipy.interpolate import Piecewise

        inputs.guard(f"{same_class} and {inputs.named(_is_curve)}({local}) == {_is_curve(value)}")
        if not _is_curve(value):
            return Poison("an `interp1d` of steps, or of anything but one column of floats")
        inputs.copied += [f"{local}.x", f"{local}.y"]
        way = f"{inputs.named(_in_pieces)}({local})"
        curve = inputs.load(way, _in_pieces(value), path.apart("curve"))
        inputs.unwritten += [(x, None, None) for x in curve]
        return model(models.Curve, {"_parts": curve, "_make": Piecewise})
    if _is_one_of(value, "scipy.interpolate", ["RegularGridInterpolator"]):
        inputs.guard(same_class)
        fields = parts("values", "grid", "method", "bounds_error", "fill_value")
        inputs.unwritten += [(axis, None, None) for axis in fields["_grid"]]
        return model(models.Grid, fields | {"_interpn": sys.modules["scipy.interpolate"].interpn})
    if not inputs.target.native:
        return None
    if type(value) is memory.Buffer:
        is_live = value.allocation.freed_at is None
        inputs.guard(f"{same_class} and ({local}.allocation.freed_at is None) == {is_live}")
        inputs.entangled.add(path.root)
        if not is_live:
            return Poison("a buffer that has been freed")
        entries = part("entries", ".array()", value.array())
        return model(models.Buffer, {"_entries": entries, "_alive": (1,), "_may_be_freed": False})
    if _is_one_of(value, "scipy.sparse", SPARSE) and value.ndim == 2:
        inputs.guard(f"{same_class} and {local}.ndim == 2")
        inputs.copied.append(f"{local}.data")
        inputs.entangled.add(path.root)
        rows = inputs.load(f"{inputs.named(_by_rows)}({local})", _by_rows(value), path.apart("csr"))
        inputs.unwritten += [(x, None, None) for x in rows]
        return model(models.Sparse, {"_rows": rows, "_is_transposed": False})
    return None


def _by_rows(matrix: Any) -> tuple[Any, ...]:
    rows = matrix.tocsr()
    return rows.data, rows.indices, rows.indptr, int(rows.shape[1])


def _is_curve(table: Any) -> bool:
    is_smooth = table._kind == "linear" or table._kind == "spline" and table._spline.k > 0
    is_column = table.y.ndim == 1 and table.y.dtype == np.float64 and len(table.y) > 1
    is_regular = np.isfinite(table.y).all() and (np.diff(table.x) > 0).all()
    return bool(is_smooth and is_column and is_regular)


def _in_pieces(table: Any) -> tuple[Any, ...]:
    """An `interp1d` as coefficients and breaks, whether it may be left, and its values outside."""
    breaks = np.asarray(table.x, float)
    if table._kind == "linear":
        c = np.array([np.diff(table.y) / np.diff(breaks), table.y[:-1]])
    else:
        spline, breaks = table._spline, np.unique(table._spline.t)
        orders = range(spline.k, -1, -1)
        c = np.array([spline(breaks[:-1], nu)[:, 0] / math.factorial(nu) for nu in orders])
    ends = () if table._extrapolate else (table._fill_value_below, table._fill_value_above)
    return c, breaks, bool(table.bounds_error), tuple(float(np.ravel(end)[0]) for end in ends)

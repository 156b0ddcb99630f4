"""Inputs that are objects of a library. Each is read through a model, and may not be written."""

from __future__ import annotations

import sys
import types
from typing import TYPE_CHECKING, Any

import numpy as np

from adcompiler.frontend.inlined import models
from adcompiler.frontend.inlined.triplets import Triplets
from adcompiler.frontend.state.values import Poison, Ref, Value
from adcompiler.runtime import memory, trees

if TYPE_CHECKING:
    from adcompiler.frontend.inputs.gathering import Path
    from adcompiler.frontend.inputs.loading import Loading

INTERPOLANTS = """
    PPoly CubicSpline CubicHermiteSpline PchipInterpolator Akima1DInterpolator BSpline interp1d
    UnivariateSpline InterpolatedUnivariateSpline LSQUnivariateSpline RegularGridInterpolator
""".split()
SPARSE = [f"{kind}_{cls}" for kind in ("csr", "csc", "coo", "dia") for cls in ("matrix", "array")]


def _is_one_of(value: Any, module: str, names: list[str]) -> bool:
    owner = sys.modules.get(module)
    return owner is not None and any(type(value) is getattr(owner, n, None) for n in names)


def modelled(inputs: Loading, local: str, value: Any, path: Path) -> Value:
    """The model of `value`, or None if it has none."""

    def part(name: str, way: str, sample: Any) -> Value:
        loaded = inputs.load(f"{local}{way}", sample, path.apart(name))
        inputs.unwritten.append((loaded, None, None))
        return loaded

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
    if _is_one_of(value, "scipy.interpolate", INTERPOLANTS):
        from adcompiler.library.scipy.outside import form_of, parts_of, stand_in_for

        form = form_of(value)
        inputs.guard(f"{same_class} and {inputs.named(form_of)}({local}) == {form!r}")
        way = f"{inputs.named(parts_of)}({local})"
        loaded = inputs.load(way, parts_of(value), path.apart("parts"))
        inputs.unwritten += [(x, None, None) for x in loaded]
        return stand_in_for(form, loaded, model)
    if type(value).__name__ == "rv_continuous_frozen" and "scipy.stats" in sys.modules:
        from adcompiler.library.scipy.distributions import Frozen, family_of

        if (kind := family_of(value)) is not None:
            inputs.guard(
                f"{same_class} and {inputs.named(family_of)}({local}) is {inputs.named(kind)}"
            )
            fields = {
                name: part(name, f".{name}", getattr(value, name)) for name in ("args", "kwds")
            }
            return model(Frozen, fields | {"_kind": kind})
    if _is_one_of(value, "scipy.spatial.transform", ["Rotation"]):
        from adcompiler.library.scipy.rotations import Rotations

        inputs.guard(same_class)
        return model(Rotations, {"_quat": part("quat", ".as_quat()", value.as_quat())})
    if type(value) is np.vectorize and _is_of_numbers(value):
        inputs.guard(f"{same_class} and {inputs.named(_is_of_numbers)}({local})")
        pyfunc = inputs.load(f"{local}.pyfunc", value.pyfunc, path.apart("pyfunc"))
        inputs.guard(f"{local}.otypes == {inputs.named(value.otypes)}")
        otypes = value.otypes and tuple(map(np.dtype, value.otypes))
        return model(models.Vectorized, {"pyfunc": pyfunc, "_otypes": otypes})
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
    if _is_one_of(value, "adcompiler.library.scipy.sparse_matrix", ["Sparse"]):
        inputs.guard(same_class)
        fields = {
            "_entries": part("entries", ".entries", value.entries),
            "_rows": part("rows", ".pattern.rows", value.pattern.rows),
            "_columns": part("columns", ".pattern.columns", value.pattern.columns),
            "_shape": inputs.load(f"{local}.shape", value.shape, path.apart("shape")),
        }
        return model(Triplets, fields)
    if _is_one_of(value, "scipy.sparse", SPARSE) and value.ndim == 2:
        inputs.guard(f"{same_class} and {local}.ndim == 2")
        inputs.copied.append(f"{local}.data")
        inputs.entangled.add(path.root)
        rows = inputs.load(f"{inputs.named(_by_rows)}({local})", _by_rows(value), path.apart("csr"))
        inputs.unwritten += [(x, None, None) for x in rows]
        return model(models.Sparse, {"_rows": rows, "_is_transposed": False})
    return None


def _is_of_numbers(vectorized: Any) -> bool:
    is_plain = vectorized.signature is None and not vectorized.excluded and not vectorized.cache
    return is_plain and isinstance(vectorized.pyfunc, types.FunctionType)


def _by_rows(matrix: Any) -> tuple[Any, ...]:
    rows = matrix.tocsr()
    return rows.data, rows.indices, rows.indptr, int(rows.shape[1])

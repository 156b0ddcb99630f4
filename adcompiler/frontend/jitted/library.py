"""The functions of Python and NumPy that Numba implements with another meaning."""

from __future__ import annotations

import builtins
import functools
import math
import operator
import random
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler.frontend.jitted import arithmetic, internals, loops, sets
from adcompiler.frontend.jitted.arithmetic import converted
from adcompiler.frontend.jitted.path import F64, I64, U32, Kind, Path, Value
from adcompiler.rules.elementwise import constant
from adcompiler.runtime import versions

# Numba's never raise, and keep float32, just as NumPy's do.
_MATH: dict[Any, Any] = {
    getattr(math, name): getattr(np, name)
    for name in "exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan sinh cosh fmod".split()
}
_MATH |= {getattr(math, f"a{n}"): getattr(np, f"arc{n}") for n in "sin cos cosh tanh".split()}
_MATH[math.pow] = np.power
_OF_NUMBERS = {int, float, complex, abs, round, *(f for f in vars(math).values() if callable(f))}
_KEEP_FLOAT64 = {*_OF_NUMBERS} - {math.modf, math.frexp}
_SCALAR_TYPES = {np.dtype(code).type for code in "?bhilqBHILQfdFD"}
_OLD_NAMES = {"ranf": "random", "sample": "random"}


def called(path: Path, fn: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
    """`fn` is hashable, and neither an operator nor a ufunc."""
    kinds: Any = list(map(path.kind, args))
    if isinstance(kind := internals.kind_from(fn), Kind):  # as in `numba.float32(x)`
        fn = kind.dtype.type
    if _is_from(np.random, fn) or _is_from(random, fn):
        return _drawn(path, fn, args, kwargs)
    if fn is sorted and len(args) == 1 and kwargs.get("key") is not None:
        return _sorted(path, args[0], **kwargs)
    if fn is set and not kwargs:
        return new_set(path, sets.made, *args)
    if fn is isinstance and len(args) == 2 and kinds[0] and kinds[0].ndim is None:
        return _is_instance(path, kinds[0].dtype, args[1])
    if fn in (range, sys.modules["numba"].prange):
        return path.call(fn, *(_truncated(path, x) for x in args), **kwargs)
    if fn in _OF_ARRAYS and args and kinds[0] and kinds[0].ndim:
        if _takes(_OF_ARRAYS[fn], len(args) + 2, tuple(kwargs)):
            return _OF_ARRAYS[fn](path, fn, *args, **kwargs)
    if not kwargs and args and None not in kinds:
        if fn in _SCALAR_TYPES and len(args) == 1 and kinds[0].ndim is None:
            return converted(path, args[0], np.dtype(fn))
        if fn in _SPECIAL and (result := _SPECIAL[fn](path, fn, args, kinds)) is not None:
            return result
        if fn in _OF_NUMBERS and all(kind.ndim is None for kind in kinds):
            return _of_numbers(path, fn, args, kinds)
    if (stand_in := _stand_ins().get(fn)) is not None:
        return stand_in(path, *args, **kwargs)
    return path.call(fn, *args, **kwargs)


@functools.cache
def _takes(handler: Any, count: int, keywords: tuple[str, ...]) -> bool:
    try:
        return bool(versions.signature(handler).bind(*range(count), **dict.fromkeys(keywords)))
    except TypeError:
        return False


def new_set(path: Path, make: Any, *args: Value) -> Value:
    """A set of the first of `args`. Typed code runs through its own only where any table agrees."""
    if not path.is_typed:
        return path.call(make, *args)
    if path.is_pythons_set(members := path.call(set, *args[:1])):
        path.assume(False, "a set of anything but integers")
    return members


def _of_numbers(path: Path, fn: Any, args: Sequence[Value], kinds: Sequence[Kind]) -> Value:
    plain = _MATH.get(fn, fn)
    if fn is round and len(args) == 2 and kinds[0].dtype.kind == "f":
        return converted(path, path.call(np.round, *args), kinds[0].dtype)
    if fn in (math.gamma, math.lgamma) and not path.is_typed:  # typed code leaves its poles to us
        from scipy import special

        plain = special.gamma if fn is math.gamma else special.gammaln
    if plain is not fn and len(args) != plain.nin:
        return path.call(fn, *args)
    if all(kind.dtype == F64 for kind in kinds) or fn not in _KEEP_FLOAT64:
        return path.call(plain, *args)
    if (found := internals.signature(fn, tuple(kinds))) is None:
        return path.call(fn, *args)
    dtype = found[1].dtype
    if fn in (int, float) or (dtype.kind in "iu" and kinds[0].dtype.kind != "f" and fn is not abs):
        if len(args) == 1:
            return converted(path, args[0], dtype)
    if plain is not fn:
        args = [converted(path, x, dtype) for x in args]
    return converted(path, path.call(plain, *args), dtype)


def _truncated(path: Path, value: Value) -> Value:
    kind = path.kind(value)
    return converted(path, value, I64) if kind and kind.dtype.kind == "f" else value


def _is_instance(path: Path, dtype: np.dtype[Any], classes: Value) -> bool:
    """Each class of numbers stands for one dtype, so an `int` is an int64 and the reverse."""
    if isinstance(classes, tuple):
        return any(_is_instance(path, dtype, cls) for cls in classes)
    if path.is_typed and dtype == U32:  # which may stand in for a uint64
        path.assume(False, "the class of an unsigned number")
    if isinstance(kind := internals.kind_from(classes), Kind):
        return kind == Kind(dtype)
    is_number = isinstance(classes, np.dtype) or classes in (
        bool,
        int,
        float,
        complex,
        *_SCALAR_TYPES,
    )
    return is_number and np.dtype(classes) == dtype


def unified(path: Path, values: Sequence[Value]) -> Sequence[Value]:
    """Numbers that one variable or list must hold, in the type that Numba gives it."""
    kinds: Any = set(map(path.kind, values))
    if len(kinds) < 2 or any(kind is None or kind.ndim is not None for kind in kinds):
        return values
    dtypes = frozenset(kind.dtype for kind in kinds)
    dtype = F64 if dtypes == {F64, I64} else internals.unified(dtypes)
    return [converted(path, x, dtype) for x in values]


def _extreme(path: Path, fn: Any, args: Sequence[Value], kinds: Sequence[Kind]) -> Value:
    return path.call(fn, *unified(path, args)) if len(args) > 1 else None


def _where(path: Path, fn: Any, args: Sequence[Value], kinds: Sequence[Kind]) -> Value:
    """A Python number counts as much as an array."""
    if len(args) != 3 or any(kind.dtype == F64 and kind.ndim for kind in kinds[1:]):
        return None
    dtype = np.promote_types(kinds[1].dtype, kinds[2].dtype)
    return path.call(fn, args[0], *(converted(path, x, dtype) for x in args[1:]))


def _clip(
    path: Path, fn: Any, a: Value, a_min: Value = None, a_max: Value = None, out: Value = None
) -> Value:
    """The result has the type of the array, whatever the bounds."""
    kinds: Any = [path.kind(x) for x in (a, a_min, a_max) if x is not None]
    if out is not None or None in kinds or kinds[0].dtype == F64:
        return path.call(fn, a, a_min, a_max, *[out] * (out is not None))
    dtype = np.result_type(*(kind.dtype for kind in kinds))
    given = (converted(path, x, dtype) for x in (a, a_min, a_max))
    return converted(path, path.call(fn, *given), kinds[0].dtype)


def _diag(path: Path, fn: Any, v: Value, k: Value = 0) -> Value:
    """A copy, where NumPy gives a view."""
    result = path.call(fn, v, k)
    return path.call(np.copy, result) if path.kind(v).ndim == 2 else result  # type: ignore[union-attr]


def _repeated(path: Path, fn: Any, a: Value, n: Value = 1) -> Value:
    """A copy, where NumPy has nothing to do and gives `a` itself."""
    result = path.call(fn, a, n)
    is_new = type(count := path.known(n)) is int and count != (fn is not np.diff)
    return result if is_new else path.call(np.copy, result)


def _lstsq(path: Path, fn: Any, a: Value, b: Value, rcond: Value = -1.0) -> Value:
    return path.call(fn, a, b, rcond)


def _argsort(path: Path, fn: Any, a: Value, kind: Value = "quicksort") -> Value:
    """Numba has its own order for equal entries. In a short array it leaves them as they are."""
    order = path.call(fn, a, kind="stable")
    if kind == "mergesort" or path.kind(a).ndim != 1:  # type: ignore[union-attr]
        return order
    if path.is_typed:
        path.assume(path.call(loops.is_only_order, a, order), "a long array with ties")
    elif not loops.is_only_order(a, order):
        order[:] = internals.caller_of(fn, 1, ())(a)
    return order


def _partitioned(path: Path, fn: Any, a: Value, kth: Value) -> Value:
    """The entries on either side are in an order that Numba's search leaves them."""
    order = path.call(loops.partitioning_order, path.call(constant, a), kth)
    return order if fn is np.argpartition else path.call(np.take_along_axis, a, order, -1)


def _sorted(path: Path, items: Value, key: Value, reverse: Value = False) -> Value:
    """As for `argsort`, items with equal keys keep their order only in a short list."""
    if path.is_typed:
        result = path.call(sorted, items, key=key, reverse=reverse)
        path.assume(path.call(loops.is_only_sorting, result, key), "a long list with ties")
        return result
    items = path.call(list, items)
    keys = [path.call(key, item) for item in items]
    order = path.call(sorted, range(len(keys)), key=keys.__getitem__, reverse=reverse)
    if not loops.is_only_sorting(order, keys.__getitem__):
        order = internals.sorting_order(keys, bool(reverse))
    return [items[k] for k in order]


def sort(path: Path, items: Value, **kwargs: Value) -> None:
    """`items.sort(key=...)`."""
    if not path.is_typed:
        path.store(items, slice(None), called(path, sorted, [items], kwargs))
        return
    path.call(path.call(getattr, items, "sort"), **kwargs)
    if (key := kwargs["key"]) is not None:
        path.assume(path.call(loops.is_only_sorting, items, key), "a long list with ties")


_SPECIAL: dict[Any, Callable[..., Value]] = {
    builtins.max: _extreme,
    builtins.min: _extreme,
    np.where: _where,
}
_OF_ARRAYS: dict[Any, Callable[..., Value]] = {
    np.clip: _clip,
    np.diag: _diag,
    np.diff: _repeated,
    np.linalg.matrix_power: _repeated,
    np.linalg.lstsq: _lstsq,
    np.argsort: _argsort,
    np.partition: _partitioned,
    np.argpartition: _partitioned,
}


def _stand_ins() -> dict[Any, Callable[..., Value]]:
    """For what exists only inside Numba, or makes a container that we could not see into."""
    numba, typed = sys.modules["numba"], sys.modules.get("numba.typed")
    found: dict[Any, Callable[..., Value]] = {numba.literal_unroll: lambda path, items: items}
    found[numba.literally] = found[numba.literal_unroll]
    if typed is not None:
        found[typed.List] = lambda path, *items: path.call(list, *items)
        found[typed.Dict] = lambda path: path.call(dict)
        found[typed.List.empty_list] = lambda path, *a, **k: _typed(path, list, *a, *k.values())
        found[typed.Dict.empty] = lambda path, *a, **k: _typed(path, dict, *a, *k.values())
    return found


def _typed(path: Path, cls: type, *declared: Value) -> Value:
    narrow = [d for d in declared if isinstance(d, np.dtype) and d not in (F64, I64)]
    if narrow:
        cause = f"it would convert its items to {narrow[0]}."
        path.refuse("this typed container", cause, "use float64 and int64, or an array.")
    return path.call(cls)


# Each is `first + spread * standard`, which lets a derivative through its parameters.
_SCALED = {"normal": 2, "gauss": 2, "normalvariate": 2, "uniform": 2, "exponential": 1}


def _is_from(module: Any, fn: Any) -> bool:
    return vars(module).get(getattr(fn, "__name__", None)) is fn and not isinstance(fn, type)


def _drawn(path: Path, fn: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
    """Numba has generators of its own, so the draw is made from compiled code."""

    def draw(*given: Value) -> Value:
        caller = internals.caller_of(fn, len(given), tuple(kwargs))
        return path.draw(caller, like, (*given, *kwargs.values()))

    def like(*given: Any) -> Any:
        spare = np.random.RandomState(0) if _is_from(np.random, fn) else random.Random(0)
        count = len(given) - len(kwargs)
        return getattr(spare, name)(*given[:count], **dict(zip(kwargs, given[count:], strict=True)))

    name = _OLD_NAMES.get(fn.__name__, fn.__name__)
    if name == "shuffle" and path.is_typed:
        path.assume(False, "a shuffle by Numba's generator")
    count = _SCALED.get(name, 0)
    kinds = list(map(path.kind, args[:count]))
    if not count or len(kinds) < count or any(k is None or k.ndim is not None for k in kinds):
        return draw(*args)
    given = [converted(path, x, F64) for x in args[:count]]
    first, spread = given if count == 2 else (None, given[0])
    if name == "uniform":
        spread = path.call(operator.sub, spread, first)
    scaled = path.call(operator.mul, spread, draw(*(0.0, 1.0)[-count:], *args[count:]))
    return scaled if first is None else path.call(operator.add, first, scaled)


OPERATORS = {fn: fn for fn in (*arithmetic.UFUNCS, *arithmetic.COMPARISONS)} | {pow: operator.pow}

"""Structured values: lists, tuples, dicts and records, with floats and float arrays as leaves.

A mutable container that is reached twice is one container, so cycles and sharing are kept.
"""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from adcompiler.runtime.errors import ArgumentError

Path = tuple[Any, ...]
Items = list[tuple[Any, Any]]

# Packages whose objects and code are never looked into.
_FOREIGN = frozenset(sys.stdlib_module_names) | {
    *("numpy", "scipy", "numba", "llvmlite", "pandas", "xarray", "polars", "pyarrow", "h5py"),
    *("torch", "jax", "jaxlib", "tensorflow", "cupy", "dask", "distributed", "joblib", "sklearn"),
    *("matplotlib", "tqdm", "rich", "IPython", "sympy", "mpmath", "pytest", "_pytest"),
    *("seaborn", "plotly", "wandb", "statsmodels", "pluggy", "cffi", "PIL"),
}


def is_foreign(module: str | None) -> bool:
    """Whether a module belongs to Python or to a large library, and not to the user."""
    package = (module or "").partition(".")[0]
    if package not in _FOREIGN:
        return False
    # The user's own `code.py` or `wave.py` hides the standard one.
    file = getattr(sys.modules.get(package), "__file__", None)
    standard = str(functools.__file__).removesuffix("functools.py")
    if package in sys.stdlib_module_names and file and file.endswith(".py"):
        return file.startswith(standard)
    return True


def is_labelled(value: Any) -> bool:
    """Whether `value` is a pandas Series or DataFrame."""
    return is_labelled_class(type(value))


def is_labelled_class(cls: type) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and issubclass(cls, (pandas.Series, pandas.DataFrame))


def relabelled(like: Any, values: Any) -> Any:
    """An array under the labels of a Series or DataFrame, sharing its memory."""
    if like.ndim == 1:
        return type(like)(values, index=like.index, name=like.name, copy=False)
    return type(like)(values, index=like.index, columns=like.columns, copy=False)


def is_float(value: Any) -> bool:
    """Whether `value` is a leaf that can have a derivative."""
    if isinstance(value, float | complex | np.inexact):
        return True
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "fc"
    if is_labelled(value):
        dtypes = [value.dtype] if value.ndim == 1 else list(value.dtypes)
        return all(isinstance(t, np.dtype) and t.kind in "fc" for t in dtypes)
    return False


@functools.lru_cache(maxsize=1024)
def is_record(cls: Any) -> bool:
    """Whether all the state of such an object is in its attributes, and ours to look at."""
    if issubclass(cls, enum.Enum | type) or getattr(cls, "_adcompiler_leaf", False):
        return False
    if issubclass(cls, types.SimpleNamespace) or cls.__module__ == "argparse":
        return True
    bases = [base for base in cls.__mro__[:-1] if base.__module__ not in ("abc", "typing")]
    return bool(bases) and cls.__basicsize__ <= _python_size(cls) and not is_foreign(cls.__module__)


def _python_size(cls: type) -> int:
    """A larger object has state that was declared in C."""
    return object.__basicsize__ + tuple.__itemsize__ * (len(_slots(cls)) + 2)


@functools.lru_cache(maxsize=1024)
def _slots(cls: type) -> tuple[str, ...]:
    return tuple(
        name
        for base in cls.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    )


def has_slots(cls: type) -> bool:
    return bool(_slots(cls))


def new_record(cls: Any) -> Any:
    """An instance with no attributes, made with none of the user's code."""
    return _allocator(cls)(cls)


@functools.lru_cache(maxsize=1024)
def _allocator(cls: type) -> Any:
    return next(b.__new__ for b in cls.__mro__ if isinstance(b.__new__, types.BuiltinMethodType))


def _attributes(record: Any) -> Items:
    found = list(getattr(record, "__dict__", {}).items()) if type(record).__dictoffset__ else []
    for name in _slots(record.__class__):
        with contextlib.suppress(AttributeError):
            found.append((name, object.__getattribute__(record, name)))
    return found


def children(value: Any) -> Items | None:
    """The keys and parts of a container or record; None for anything else."""
    if isinstance(value, dict):
        return list(dict.items(value) if type(value) is dict else value.items())
    if isinstance(value, list | tuple | collections.deque):
        return list(enumerate(value))
    cls: type = type(value)
    return _attributes(value) if is_record(cls) else None


def refill(container: Any, items: Items) -> None:
    """Make `items` the whole content of a mutable container, running none of the user's code."""
    if isinstance(container, dict):
        base: Any = dict
        if isinstance(container, collections.OrderedDict):
            base = collections.OrderedDict
        base.clear(container)
        for key, part in items:
            base.__setitem__(container, key, part)
    elif isinstance(container, list | collections.deque):
        base = list if isinstance(container, list) else collections.deque
        base.clear(container)
        base.extend(container, [part for _, part in items])
    else:
        slots = _slots(container.__class__)
        for name, _ in _attributes(container):
            if name in slots:
                object.__delattr__(container, name)
            else:
                del vars(container)[name]
        for name, part in items:
            if name in slots:
                object.__setattr__(container, name, part)
            else:
                vars(container)[name] = part


def _blank(like: Any) -> Any:
    """An empty mutable container of the same class, made without its `__init__`."""
    cls: Any = type(like)
    if isinstance(like, collections.deque):
        blank = collections.deque.__new__(cls)
        collections.deque.__init__(blank, (), like.maxlen)
    else:
        blank = new_record(cls)
    if isinstance(like, collections.defaultdict):
        blank.default_factory = like.default_factory
    if isinstance(like, dict | list | collections.deque) and cls.__dictoffset__:
        if vars(like) is like:  # a dict whose keys are its attributes
            blank.__dict__ = blank
        else:
            vars(blank).update(vars(like))
    return blank


def rebuild(like: Any, parts: list[Any]) -> Any:
    """A container of the same class and keys as `like`, that holds `parts`."""
    if isinstance(like, tuple):
        return _tuple_like(like, parts)
    blank = _blank(like)
    refill(blank, [(key, part) for (key, _), part in zip(children(like) or (), parts, strict=True)])
    return blank


def _tuple_like(like: tuple[Any, ...], parts: list[Any]) -> Any:
    if hasattr(like, "n_fields"):  # a struct sequence, such as `time.struct_time`
        return type(like)(parts)
    rebuilt = tuple.__new__(type(like), parts)
    if type(like).__dictoffset__:
        vars(rebuilt).update(vars(like))
    return rebuilt


def mapped(value: Any, change: Callable[[Any], Any], only_floats: bool = False) -> Any:
    """A copy of the structure with `change` applied to each leaf, in the order of `leaves`.

    With `only_floats`, other leaves stay, and so do records in which nothing changes.
    """
    return _mapped(value, change, only_floats, {})


def _mapped(value: Any, change: Callable[[Any], Any], only: bool, made: dict[int, Any]) -> Any:
    if is_float(value):
        return change(value)
    if id(value) in made:
        return made[id(value)]
    if (items := children(value)) is None:
        return value if only else change(value)
    if isinstance(value, tuple):
        return _tuple_like(value, [_mapped(part, change, only, made) for _, part in items])
    if only and not isinstance(value, list | dict) and next(leaves(value), None) is None:
        return value
    blank = made[id(value)] = _blank(value)
    refill(blank, [(key, _mapped(part, change, only, made)) for key, part in items])
    return blank


def mirror(value: Any, parts: Any) -> Any:
    """The form of a gradient: `parts` in place of the float leaves, and None for the rest."""
    remaining = iter(parts)
    return mapped(value, lambda leaf: next(remaining) if is_float(leaf) else None)


def substituted(value: Any, parts: Any) -> Any:
    """A copy of the structure with `parts` in place of its float leaves."""
    remaining = iter(parts)
    return mapped(value, lambda _: next(remaining), only_floats=True)


def leaves(value: Any, wanted: Callable[[Any], bool] = is_float) -> Iterator[Any]:
    """The wanted leaves, depth first."""
    waiting, seen = [value], set()
    while waiting:
        value = waiting.pop()
        if is_float(value) or (items := children(value)) is None:
            if wanted(value):
                yield value
        elif isinstance(value, tuple) or id(value) not in seen:
            seen.add(id(value))
            waiting.extend(part for _, part in reversed(items))


def aligned(value: Any, other: Any, name: str, repeats: bool = False) -> list[tuple[Any, Any]]:
    """Each float leaf of `value` beside its part of `other`, which has the form of its gradient.

    None in `other` is a zero of any structure. With `repeats`, a container that `value` holds
    twice is paired twice. A mismatch raises an `ArgumentError` that calls `other` by `name`.
    """
    pairs: list[tuple[Any, Any]] = []
    _align(value, other, name, pairs, set(), repeats)
    return pairs


def _align(
    value: Any, other: Any, name: str, pairs: list[Any], seen: set[int], repeats: bool
) -> None:
    if is_float(value):
        if other is not None:
            _check_leaf(value, other, name)
        pairs.append((value, other))
        return
    if id(value) in seen or (items := children(value)) is None:
        return
    parts = _parts_by_key(value, items, other, name)
    if not isinstance(value, tuple):
        seen.add(id(value))
    indexed = isinstance(value, dict | list | tuple | collections.deque)
    for key, part in items:
        place = f"{name}[{key!r}]" if indexed else f"{name}.{key}"
        if other is not None and key not in parts and next(leaves(part), None) is not None:
            raise ArgumentError(f"{place} is missing")
        _align(part, parts.get(key), place, pairs, seen, repeats)
    if repeats:
        seen.discard(id(value))


def _parts_by_key(value: Any, items: Items, other: Any, name: str) -> dict[Any, Any]:
    if other is None:
        return {}
    is_sequence = isinstance(value, list | tuple | collections.deque)
    if is_sequence and isinstance(other, np.ndarray) and other.ndim:
        # Views, and not scalars: an outer derivative knows them by their memory.
        return _parts_by_key(value, items, [other[k, ...] for k in range(len(other))], name)
    if (parts := children(other)) is None or is_sequence != isinstance(
        other, list | tuple | collections.deque
    ):
        raise ArgumentError(
            f"{name} must have the structure of a {type(value).__name__}, "
            f"but is a {type(other).__name__}"
        )
    if is_sequence and len(parts) != len(items):
        raise ArgumentError(f"{name} must have {len(items)} entries, but has {len(parts)}")
    if isinstance(value, dict) and (extra := [key for key, _ in parts if key not in value]):
        raise ArgumentError(f"{name} has the unexpected key {extra[0]!r}")
    return dict(parts)


def _check_leaf(leaf: Any, other: Any, name: str) -> None:
    try:
        given = np.asarray(other)
    except (TypeError, ValueError):
        given = np.asarray(None)
    if given.dtype.kind not in ("biufc" if np.iscomplexobj(leaf) else "biuf"):
        wanted = "numbers" if np.iscomplexobj(leaf) else "real numbers"
        raise ArgumentError(f"{name} must hold {wanted}, but is {other!r:.60}")
    if given.shape != np.shape(leaf):
        raise ArgumentError(f"{name} must have shape {np.shape(leaf)}, but has shape {given.shape}")
    labelled = is_labelled(leaf) and is_labelled(other)
    if labelled and not all(a.equals(b) for a, b in zip(leaf.axes, other.axes, strict=True)):
        raise ArgumentError(f"{name} must have the same labels, in the same order, as its value")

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
from typing import Any, TypeVar, cast

import numpy as np

from adcompiler.runtime.errors import ArgumentError

Path = tuple[Any, ...]
Items = list[tuple[Any, Any]]

F = TypeVar("F", bound=Callable[..., Any])

_MISSING = object()
_LONGEST_NAME = 200  # of a place in a structure, in a message

# Their functions are known by their rules, or show things and compute nothing. Any other package
# is plain Python to us, as far as it has source.
WITH_RULES = frozenset({"numpy", "scipy", "pandas", "numba", "llvmlite"})
DISPLAYS = frozenset({"matplotlib", "seaborn", "plotly", "wandb", "IPython", "rich", "tqdm"})
_FOREIGN = frozenset(sys.stdlib_module_names) | WITH_RULES | DISPLAYS
_STANDARD = str(functools.__file__).removesuffix("functools.py")


def is_foreign(module: str | None) -> bool:
    """Whether a module belongs to Python, to a library that has rules, or to a display."""
    package = (module or "").partition(".")[0]
    if package not in _FOREIGN:
        return False
    # The user's own `code.py` or `wave.py` hides the standard one.
    file = getattr(sys.modules.get(package), "__file__", None)
    if package in sys.stdlib_module_names and file and file.endswith(".py"):
        return file.startswith(_STANDARD)
    return True


def per_class(fn: F) -> F:
    """Keeps what a function of one class has found."""
    return cast(F, functools.lru_cache(maxsize=4096)(fn))


def is_installed(module: str | None) -> bool:
    """Whether a module came from a published package."""
    return is_installed_file(getattr(sys.modules.get(module or ""), "__file__", None) or "")


def is_installed_file(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def is_labelled(value: Any) -> bool:
    """Whether `value` is a pandas Series or DataFrame."""
    return is_labelled_class(type(value))


def is_labelled_class(cls: type) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and issubclass(cls, (pandas.Series, pandas.DataFrame))


def relabelled(like: Any, values: Any) -> Any:
    """An array under the labels of a Series or DataFrame, sharing its memory."""
    if like.ndim == 1:
        table = type(like)(values, index=like.index, name=like.name, copy=False)
    else:
        table = type(like)(values, index=like.index, columns=like.columns, copy=False)
    table.attrs = like.attrs
    return table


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
    if is_installed(cls.__module__) and any(hasattr(cls, name) for name in ("__del__", "close")):
        return False  # a connection or the like, whose state is neither to be copied nor put back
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


def attributes(record: Any) -> Items:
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
    return attributes(value) if is_record(cls) else None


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
        for name, _ in attributes(container):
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


def mapped(
    value: Any,
    change: Callable[[Any], Any],
    only_floats: bool = False,
    made: dict[int, Any] | None = None,
) -> Any:
    """A copy of the structure with `change` applied to each leaf, in the order of `leaves`.

    With `only_floats`, other leaves stay, and so do records in which nothing changes. `made`
    collects the copy of each mutable container, by the id of its original.
    """
    made = {} if made is None else made
    # Each container that is being copied, with its items and the copies of the first of them.
    unfinished: list[tuple[Any, Items, list[Any]]] = [(None, [(None, value)], [])]
    while True:
        container, items, parts = unfinished[-1]
        if len(parts) == len(items):
            unfinished.pop()
            if not unfinished:
                return parts[0]
            if isinstance(container, tuple):
                copy = _tuple_like(container, parts)
            else:
                copy = made[id(container)]
                refill(copy, [(key, part) for (key, _), part in zip(items, parts, strict=True)])
            unfinished[-1][2].append(copy)
        elif is_float(part := items[len(parts)][1]):
            parts.append(change(part))
        elif id(part) in made:
            parts.append(made[id(part)])
        elif (inner := children(part)) is None:
            parts.append(part if only_floats else change(part))
        elif only_floats and _is_record_without_floats(part, inner):
            parts.append(part)
        else:
            if not isinstance(part, tuple):
                made[id(part)] = _blank(part)
            unfinished.append((part, inner, []))


def _is_record_without_floats(value: Any, items: Items) -> bool:
    if isinstance(value, list | dict | tuple) or any(is_float(part) for _, part in items):
        return False
    return next(leaves(value), None) is None


def mirror(value: Any, parts: Any) -> Any:
    """The form of a gradient: `parts` in place of the float leaves, and None for the rest."""
    remaining, made = iter(parts), dict[int, Any]()
    form = mapped(value, lambda leaf: next(remaining) if is_float(leaf) else None, made=made)
    for copy in made.values():  # floats beside the items of a list or dict are no derivatives
        own: Any = getattr(copy, "__dict__", copy) if isinstance(copy, dict | list) else copy
        if own is not copy:
            own.update({name: None for name, part in own.items() if is_float(part)})
    return form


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
    seen: set[int] = set()
    waiting: list[tuple[Any, Any, str | None]] = [(value, other, name)]
    while waiting:
        value, other, place = waiting.pop()
        if place is None:  # all of this container's parts are done
            seen.discard(id(value))
        elif other is _MISSING:
            if next(leaves(value), None) is not None:
                raise ArgumentError(f"{place} is missing")
        elif is_float(value):
            if other is not None:
                _check_leaf(value, other, place)
            pairs.append((value, other))
        elif id(value) not in seen and (items := children(value)) is not None:
            parts = _parts_by_key(value, items, other, place)
            if not isinstance(value, tuple):
                seen.add(id(value))
            if repeats:
                waiting.append((value, None, None))
            is_indexed = isinstance(value, dict | list | tuple | collections.deque)
            form, absent = (
                "{}[{!r}]" if is_indexed else "{}.{}",
                None if other is None else _MISSING,
            )
            place = place if len(place) < _LONGEST_NAME else f"{name}..."
            waiting += [(v, parts.get(k, absent), form.format(place, k)) for k, v in items[::-1]]
    return pairs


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

"""What a call that cannot be looked into may do, as far as its callee and receiver tell."""

from __future__ import annotations

import enum
import functools
import operator
import re
import time
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.frontend.inlined import prelude
from adcompiler.frontend.state.values import Opaque, Ref, Value
from adcompiler.rules import registry
from adcompiler.runtime import effects, trees, versions


class Nature(enum.Enum):
    PURE = "it only computes, so it may run early, or again"
    TEXT = "the same, and it gives a string"
    SHOWS = "it only reads its arguments, and gives None; nothing of it comes back"
    WRITES = "it only reads its arguments, but what it writes may be read again"
    SENSES = "it reads a clock or a generator, and keeps nothing"
    ACTS = "it may do anything to the objects that it can reach"


@dataclass(frozen=True)
class Method:
    """`Method(name)(owner, *args)` is `owner.name(*args)`."""

    name: str

    def __call__(self, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(owner, self.name)(*args, **kwargs)


method = functools.cache(Method)

_PURE_BUILTINS = frozenset(
    "abs all any bin bool bytes chr complex dict divmod enumerate float frozenset hash hex int "
    "hasattr isinstance len list max min oct ord pow range reversed round set slice sorted str "
    "sum tuple zip format repr ascii".split()
)
_PURE_MODULES = re.compile(
    r"c?math|_?operator|itertools|_?collections|statistics|fractions|_?decimal|re|string|textwrap"
    r"|json|_?datetime|calendar|_?bisect|_?heapq|unicodedata|colorsys|copy"
    r"|numpy(\.(linalg|fft|polynomial|_core|lib\.(stride_tricks|scimath))(\..*)?)?"
    r"|scipy\.(special|signal|linalg|fft|ndimage|spatial|interpolate|integrate|stats|sparse"
    r"|constants|cluster\.hierarchy)(\..*)?|pandas(\.(core|_libs)\..*)?"
)
# Their functions and methods that touch files, settings, clocks or generators, or never end.
_REACHES_OUT = re.compile(
    r"load$|loadtxt|save|genfrom|from(file|regex|buffer)|read_|open|memmap|dump$|tofile|eval$"
    r"|(re)?set_?(err|opt|buf|work|print|context)|get(err|buf)|errstate|.*_context$"
    r"|to_(csv|excel|json|pickle|parquet|feather|hdf|sql|stata|latex|html|xml|markdown|clip|orc)"
    r"|rvs|random|rand$|sample|info$|show|plot|hist$|boxplot|.*share|now$|today|utcnow|cycle$"
    r"|__|ctypes|g[ie]_"
)
# Those that change their first argument, or call a function that they are handed.
_CHANGES = re.compile(
    r"append|extend|insert|pop|remove|clear|reverse$|discard|.*update$|rotate$|move_to_end|set"
    r"|eliminate_|sum_duplicates|sort_indices|prune|resize|byteswap|fill$|at$|put|_"
)
_CHANGING_METHODS = frozenset({"sort", "add", "subtract", "partition"})
_CHANGING_FUNCTIONS = re.compile(
    r"heap(p|ify|rep)|insort|put|place|copyto|fill_diagonal|setitem|delitem|nditer|_|call$"
    r"|i(add|sub|mul|[a-z]*div|mod|pow|and|x?or|[lr]shift|matmul|concat)$|(count|repeat)$"
)
_IMPURE_PARAMETERS = frozenset({"rng", "seed", "random_state", "file", "fname"})
IMPURE_KEYWORDS = re.compile(r"overwrite|inplace|out$|output$|buf$")
_DATA_MODULES = re.compile(
    r"builtins|collections|fractions|decimal|re|datetime|sys|time|array|numpy(?!\.random).*"
    r"|scipy\.(spatial|interpolate|stats|sparse|signal)(?!.*qmc).*|pandas(?!\.io).*"
)
_SHOWING_MODULES = ("logging", "warnings", "_warnings")
_WRITING_NAMES = re.compile(r"write|save|dump$|pprint$")
_CLOCKS = (time.time, time.perf_counter, time.monotonic, time.process_time, time.time_ns)
_CLOCKS += (time.perf_counter_ns, time.monotonic_ns, time.thread_time)  # type: ignore[assignment]
_MEMOISED = type(functools.cache(len))
# These look at the frame that calls them, or run text or code that we have not seen.
_NEVER = frozenset(
    "eval exec compile globals locals vars dir super setattr delattr __import__ breakpoint id "
    "map filter iter type object getattr hasattr callable memoryview".split()
)
_NEVER_MODULES = re.compile(
    r"(adcompiler|sys|inspect|gc|ctypes|_ctypes|threading|_thread|concurrent|multiprocessing"
    r"|asyncio|importlib|weakref|_weakref|functools|_functools|numba|numpy|scipy)(\..*)?"
)


def module_of(fn: Any) -> str:
    owner = getattr(fn, "__objclass__", fn)
    return getattr(owner, "__module__", None) or type(fn).__module__


def is_data(cls: type) -> bool:
    """Whether its instances change only when they are told to, unlike a file or an iterator."""
    if issubclass(cls, Iterator | types.ModuleType | memoryview) or cls is object:
        return False
    is_row = issubclass(cls, tuple) and hasattr(cls, "_fields")
    return is_row or bool(_DATA_MODULES.fullmatch(cls.__module__))


def is_memoised(fn: Any) -> bool:
    return type(fn) is _MEMOISED


def reaches_out(name: str) -> bool:
    return bool(_REACHES_OUT.match(name))


def only_computes(fn: Any) -> bool:
    """Whether it touches nothing but its arguments, which it may change or call."""
    module, name = module_of(fn), getattr(fn, "__name__", None)
    if isinstance(fn, np.ufunc):
        return True
    if not isinstance(name, str) or reaches_out(name):
        return False
    if not isinstance(owner := getattr(fn, "__self__", None), types.ModuleType | None):
        return is_data(owner if isinstance(owner, type) else type(owner))
    if module == "builtins":
        return name in _PURE_BUILTINS or name in ("map", "filter", "iter", "next")
    if not _PURE_MODULES.fullmatch(module):
        return False
    try:
        return _IMPURE_PARAMETERS.isdisjoint(versions.signature(fn).parameters)
    except (TypeError, ValueError):
        return True


def is_pure(fn: Any) -> bool:
    if any(fn is own for own in (prelude.grid, prelude.joined, effects.item, field, has_field)):
        return True
    if isinstance(fn, np.ufunc) or is_memoised(fn):
        return True
    if not only_computes(fn):
        return False
    if not isinstance(getattr(fn, "__self__", None), types.ModuleType | None):
        return is_pure_method(fn.__name__)
    if module_of(fn) == "builtins":
        return fn.__name__ in _PURE_BUILTINS
    return fn is np.repeat or not _CHANGING_FUNCTIONS.match(fn.__name__)


def is_passive(value: Value, inside: tuple[Ref, ...] = ()) -> bool:
    """A function is pure only of arguments that it cannot use up, or call to some effect."""
    if isinstance(value, Ref):
        return value in inside or is_passive(value.fields.get("items"), (*inside, value))
    if isinstance(value, tuple | dict):
        parts = value.values() if isinstance(value, dict) else value
        return all(is_passive(part, inside) for part in parts)
    if isinstance(value, Opaque) and inside:
        return not issubclass(value.cls, Iterator)
    if isinstance(value, Opaque):
        return is_data(value.cls) or trees.is_record(value.cls)
    return not callable(value) or isinstance(value, type) or is_pure(value)


def is_pure_method(name: str) -> bool:
    return not (reaches_out(name) or _CHANGES.match(name) or name in _CHANGING_METHODS)


def has_field(owner: Any, name: str) -> bool:
    return name in getattr(owner, "__dict__", ())


def field(owner: Any, name: str) -> Any:
    """An attribute that is stored, so that reading it runs none of the user's code."""
    if isinstance(getattr(type(owner), name, None), types.MemberDescriptorType):
        return getattr(owner, name)
    if name not in vars(owner):
        raise NotImplementedError(name)
    return vars(owner)[name]


def is_inert(fn: Any) -> bool:
    """Whether it gives a count, an index or a truth value, whatever it is handed."""
    tests = len, bool, isinstance, operator.contains, operator.is_
    return any(fn is test for test in tests) or isinstance(registry.rule_of(fn), registry.Inert)


def reads_its_caller(fn: Any, receiver: type | None) -> bool:
    return (receiver.__module__ if receiver else module_of(fn)) in _SHOWING_MODULES


def of_method(receiver: type, name: str) -> Nature | None:
    if is_data(receiver):
        if issubclass(receiver, str) and name in ("format", "join"):
            return Nature.TEXT
        if (is_table := receiver.__module__.startswith("pandas")) and name == "query":
            return None  # it reads the variables of its caller
        is_arithmetic = is_table and name in _CHANGING_METHODS or name == "__call__"
        return Nature.PURE if is_pure_method(name) or is_arithmetic or receiver is str else None
    if trees.is_record(receiver) or not is_installed(receiver.__module__):
        return None
    if receiver.__module__ == "logging" and name in LEVELS:
        return Nature.SHOWS
    if receiver.__module__ in ("random", "_random") and name != "shuffle":
        return Nature.SENSES
    if _NEVER_MODULES.fullmatch(receiver.__module__) or receiver is object:
        return None
    return Nature.WRITES if _WRITING_NAMES.match(name) else Nature.ACTS


LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "critical": 50}


def of_function(fn: Any, keywords: Any = ()) -> Nature | None:
    module, name = module_of(fn), getattr(fn, "__name__", "")
    if any(fn is text for text in (str, repr, format, ascii)):
        return Nature.TEXT
    if is_pure(fn):
        return Nature.PURE
    if fn is print:
        return Nature.WRITES if "file" in keywords else Nature.SHOWS
    if module in _SHOWING_MODULES and (name in LEVELS or name == "warn"):
        return Nature.SHOWS
    if any(fn is clock for clock in _CLOCKS):
        return Nature.SENSES
    if only_computes(fn):
        return Nature.ACTS if fn is next else None
    if _WRITING_NAMES.match(name) and trees.is_foreign(module):
        return Nature.WRITES
    if module == "builtins" and name in _NEVER or _NEVER_MODULES.fullmatch(module):
        return None
    if module == "warnings" or registry.rule_of(fn) or not trees.is_foreign(module):
        return None
    return None if _PURE_MODULES.fullmatch(module) else Nature.ACTS


def is_installed(module: str) -> bool:
    """Whether it is a library's, and so knows of the user's objects only what it is handed."""
    return trees.is_foreign(module) or trees.is_installed(module)

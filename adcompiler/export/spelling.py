"""Python text for the objects that a saved module must name."""

from __future__ import annotations

import enum
import functools
import importlib.machinery
import keyword
import logging
import math
import os
import sys
import types
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.ir.nodes import NotTyped
from adcompiler.runtime.errors import ArgumentError
from adcompiler.runtime.trees import is_foreign

ALWAYS_THERE = {"numpy", "scipy", "numba", *sys.stdlib_module_names}


def is_literal(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(is_literal, value))
    return value is None or type(value) in (bool, int, float, str, bytes)


def is_name(text: Any) -> bool:
    """Whether it can be written as a name. Python would read a micro sign as a Greek mu."""
    if not isinstance(text, str) or not unicodedata.is_normalized("NFKC", text):
        return False
    return text.isidentifier() and not keyword.iskeyword(text)


def tuple_of(parts: Iterable[str]) -> str:
    parts = list(parts)
    return f"({', '.join(parts)}{',' * (len(parts) == 1)})"


def require_importable(name: str) -> None:
    """The command line loads a file of any name, but `import` does not."""
    loader = getattr(sys.modules.get(name), "__loader__", None)
    if is_users(name) and isinstance(loader, importlib.machinery.SourceFileLoader):
        file = os.path.basename(loader.path)
        if file.partition(".")[2] != "py":
            raise ArgumentError(
                f"the printed module would import {file}, which Python cannot find by that name. "
                "Rename it to end in `.py`, with no other dot, or try --standalone"
            )


class Speller:
    """Keeps track of the modules that its text needs. With `standalone`, none may be the user's."""

    def __init__(self, taken: Iterable[str], standalone: bool) -> None:
        self.taken, self.standalone = set(taken), standalone
        self.modules: dict[str, str] = {}  # the name in the text, by the module's own
        self.places: dict[int, tuple[str, str]] = {}  # the module and attributes of an object's id

    def fresh(self, name: str) -> str:
        name = name if is_name(name) else "value"
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def scope(self) -> dict[str, Any]:
        return {"np": np, **{alias: sys.modules[name] for name, alias in self.modules.items()}}

    def imports(self) -> list[str]:
        rows = []
        for name, alias in sorted(self.modules.items()):
            require_importable(name)
            if all(map(is_name, name.split("."))):
                rows.append(f"import {name}" if name == alias else f"import {name} as {alias}")
            else:
                rows.append(f"{alias} = __import__({name!r}, fromlist=['_'])")
        return rows

    def module(self, name: str) -> str:
        if name == "numpy":
            return "np"
        if self.standalone and not (name.partition(".")[0] in ALWAYS_THERE and is_foreign(name)):
            raise NotTyped(f"a reference to the module `{name}`")
        if name not in self.modules:
            self.modules[name] = self.fresh(name.rpartition(".")[2])
        return self.modules[name]

    def text(self, value: Any) -> str:
        cls = type(value)
        if cls is float:
            special = f"{'-' * (value < 0)}np.{'nan' if math.isnan(value) else 'inf'}"
            return repr(value) if math.isfinite(value) else special
        if cls is complex:
            return f"complex({self.text(value.real)}, {self.text(value.imag)})"
        if cls is tuple:
            return tuple_of(map(self.text, value))
        if cls is list:
            return f"[{', '.join(map(self.text, value))}]"
        if cls is set and value:
            return f"{{{', '.join(sorted(map(self.text, value)))}}}"
        if cls is slice:
            return f"slice{self.text((value.start, value.stop, value.step))}"
        if is_literal(value) or cls is range or value is Ellipsis:
            return repr(value)
        if cls is np.ndarray and value.dtype.kind in "biufc":
            shape = "" if value.size else f".reshape({value.shape})"
            return f"np.array({self.text(value.tolist())}, np.{value.dtype.name}){shape}"
        if isinstance(value, np.number | np.bool_):
            return f"np.{value.dtype.name}({self.text(value.item())})"
        if isinstance(value, np.dtype):
            return f"np.dtype({value.str!r})"
        if isinstance(value, enum.Enum) and is_name(value.name):
            return f"{self.text(cls)}.{value.name}"
        if cls is logging.Logger and logging.getLogger(value.name) is value:
            return f"{self.module('logging')}.getLogger({value.name!r})"
        if isinstance(value, types.ModuleType):
            return self.module(value.__name__)
        name = value.get("__name__") if cls is dict else None
        if name in sys.modules and vars(sys.modules[name]) is value:
            return f"vars({self.module(name)})"
        return self._by_name(value)

    def _by_name(self, value: Any) -> str:
        if place := self.places.get(id(value)):
            return f"{self.module(place[0])}.{place[1]}"
        path = getattr(value, "__qualname__", None) or getattr(value, "__name__", "")
        own = getattr(value, "__module__", None) or ""
        homes = [*_public_names(own), "numpy", "scipy.special"]
        for home in filter(sys.modules.__contains__, homes):
            # A decorator may have taken the name.
            for way in (path, f"{path}.py_func", f"{path}.primal", f"{path}.__wrapped__"):
                steps = way.split(".")
                if functools.reduce(_attribute, steps, sys.modules[home]) is value:
                    return way if home == "builtins" else f"{self.module(home)}.{way}"
        if is_foreign(home := type(value).__module__) and home in sys.modules:
            for name, member in vars(sys.modules[home]).items():  # such as `os.environ`
                if member is value and not name.startswith("_"):
                    return f"{self.module(home)}.{name}"
        raise NotTyped(f"a {type(value).__name__} that no module names")


def _public_names(module: str) -> list[str]:
    """Where to look for a member of a module. One such as `_operator` may move or go."""
    parts = module.split(".")
    return [*(".".join(parts[:k]).lstrip("_") for k in range(1, len(parts) + 1)), module]


def _attribute(owner: Any, name: str) -> Any:
    return getattr(owner, name, None)

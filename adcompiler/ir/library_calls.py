"""A call to a library function that generated code makes for real, and how it spells one."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import sys
import textwrap
import types
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.ir.attributes import Python
from adcompiler.ir.nodes import NotTyped
from adcompiler.ir.types import Type

PACKAGES = "numpy", "scipy", "math", "cmath"


@dataclass(frozen=True)
class Operand:
    """Stands for an argument of the operation, among the constants of a call."""

    place: int


class Listed(tuple[Any, ...]):
    """Stands for a list among them."""


@dataclass(frozen=True)
class LibraryCall(Python):
    """The attribute of a `primitive`."""

    fn: Any = None
    rule: Any = None  # a Primitive; or Inert; or None, if nothing varied may reach it
    args: tuple[Any, ...] = ()
    keywords: tuple[tuple[str, Any], ...] = ()
    group: type | None = None  # the class of its results together, if it gives a tuple

    def arguments(self, operands: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        def filled(part: Any) -> Any:
            if isinstance(part, tuple):
                return type(part)(map(filled, part))
            return operands[part.place] if isinstance(part, Operand) else part

        return list(map(filled, self.args)), {key: filled(part) for key, part in self.keywords}

    def grouped(self, results: Sequence[Any]) -> Any:
        return results[0] if self.group is None else tuple.__new__(self.group, results)


@dataclass(frozen=True)
class Delegated(LibraryCall):
    """One with no rule here. A printed module asks the installed package for its derivative."""

    def holding(self, places: Sequence[int]) -> dict[int | str, Any]:
        """The arguments, by position or keyword, that hold any of these operands."""
        given: dict[int | str, Any] = {**dict(enumerate(self.args)), **dict(self.keywords)}
        wanted = set(map(Operand, places))
        return {key: part for key, part in given.items() if not wanted.isdisjoint(leaves(part))}

    def derivative(self, name: str, seed: Any, keys: Sequence[int | str]) -> LibraryCall:
        """The call `name(fn, seed, *arguments, wrt=keys)`."""
        wrt = keys[0] if len(keys) == 1 else tuple(keys)
        texts = _spelled_arguments(
            (seed, *self.args), (*self.keywords, *[("wrt", wrt)] * (wrt != 0))
        )
        return LibraryCall(f"{name}({spelling(self.fn)}, {texts})", fn=self.fn)


def leaves(part: Any) -> list[Any]:
    return [leaf for inner in part for leaf in leaves(inner)] if isinstance(part, tuple) else [part]


@dataclass(frozen=True)
class Slopes:
    """What native code keeps of a `primitive` until it has been differentiated.

    Each float result has one such mark. Its arguments are that result's memory, and then a
    pointer and the lengths of each operand and each result; a number is an array of rank zero.
    """

    call: LibraryCall
    takes: tuple[Type, ...]
    gives: tuple[Type, ...]
    sources: Any  # the slice of the arguments that are operands
    is_first: bool  # this mark stands for them all
    cautious: bool


def is_ours(fn: Any) -> bool:
    return isinstance(fn, types.FunctionType) and fn.__module__.startswith("adcompiler.")


def spelling(fn: Any) -> str:
    """Its shortest public name. One of our own is copied into the module, under its bare name."""
    name = getattr(fn, "__name__", "")
    if is_ours(fn) or getattr(builtins, name, None) is fn:
        return name
    home, path = whereabouts(fn)
    return f"np{home[5:]}.{path}" if home.startswith("numpy") else f"{home}.{path}"


def whereabouts(fn: Any) -> tuple[str, str]:
    """The public module that has it, and the way from there, such as `norm.cdf`."""
    owner: Any = getattr(fn, "__self__", None)
    name = getattr(fn, "__name__", "")
    if isinstance(owner, np.ufunc) or isinstance(getattr(owner, "name", None), str):
        home, path = _found(owner, getattr(owner, "name", None) or owner.__name__)
        return home, f"{path}.{name}"
    return _found(fn, name)


def _found(thing: Any, name: str) -> tuple[str, str]:
    parts = (getattr(thing, "__module__", None) or "").split(".")
    homes = [".".join(parts[:k]) for k in range(1, len(parts) + 1)]
    for home in [*homes, "numpy", "scipy.special"]:
        is_public = home.partition(".")[0] in PACKAGES and "._" not in home
        if is_public and getattr(sys.modules.get(home), name, None) is thing:
            return home, name
    raise NotTyped(f"this call to `{name or type(thing).__name__}`")


def spelled_call(fn: Any, args: Sequence[Any], keywords: Sequence[tuple[str, Any]]) -> str:
    return f"{spelling(all_named([fn])[0])}({_spelled_arguments(args, keywords)})"


def _spelled_arguments(args: Sequence[Any], keywords: Sequence[tuple[str, Any]]) -> str:
    return ", ".join([*map(literal, args), *(f"{key}={literal(x)}" for key, x in keywords)])


def literal(value: Any) -> str:
    if isinstance(value, Operand):
        return f"_{value.place}"
    if isinstance(value, Listed):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, tuple):
        return f"({''.join(f'{literal(part)}, ' for part in value)})"
    if isinstance(value, np.generic):
        return f"np.{type(value).__name__}({literal(value.item())})"
    if isinstance(value, np.dtype):
        return f"np.dtype({value.str!r})"
    if type(value) in (float, complex) and not np.isfinite(value):
        return f"{type(value).__name__}({str(value)!r})"
    if value is None or type(value) in (bool, int, float, complex, str):
        return repr(value)
    if isinstance(value, type | np.ufunc) and "scipy" not in spelling(value):
        return spelling(value)
    raise NotTyped(f"a {type(value).__name__} as an argument of a library function")


@functools.cache
def copy_of(fn: Any) -> tuple[str, tuple[Any, ...]]:
    """The text of a function of ours that stands without the package, and all that it names."""
    tree: Any = ast.parse(textwrap.dedent(inspect.getsource(fn))).body[0]
    if fn.__closure__ or not isinstance(tree, ast.FunctionDef):
        raise NotTyped(f"this call to `{fn.__name__}`")
    named: list[Any] = []
    own = {n.arg for n in ast.walk(tree) if isinstance(n, ast.arg)} | {*fn.__code__.co_varnames}
    own |= {*fn.__code__.co_cellvars}

    def resolved(node: Any) -> Any:
        if isinstance(node, ast.Name):
            return None if node.id in own else fn.__globals__.get(node.id)
        owner = resolved(node.value) if isinstance(node, ast.Attribute) else None
        return getattr(owner, node.attr) if isinstance(owner, types.ModuleType) else None

    class Speller(ast.NodeTransformer):
        def visit(self, node: Any) -> Any:
            if isinstance(node, ast.arg):
                node.annotation = None
            if (found := resolved(node)) is None:
                return self.generic_visit(node)
            named.extend([found] * callable(found))
            return ast.parse((spelling if callable(found) else literal)(found), mode="eval").body

    tree.returns, tree.decorator_list = None, []
    return ast.unparse(Speller().visit(tree)), tuple(named)


def all_named(functions: Sequence[Any]) -> list[Any]:
    """These, and all that the copies of those that are ours call in turn."""
    found = list(dict.fromkeys(functions))
    for fn in found:
        spelling(fn)
        found += [f for f in dict.fromkeys(copy_of(fn)[1]) if f not in found] if is_ours(fn) else []
    return found

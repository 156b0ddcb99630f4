"""Compiles rewritten functions, and binds them to the user's own globals, defaults and cells."""

from __future__ import annotations
import __future__

import os
import types
import weakref
from dataclasses import dataclass
from typing import Any

import gast

from adcompiler import cache
from adcompiler.dynamic.record.obstacles import is_ours, is_users
from adcompiler.dynamic.record.tape import IDLE, current
from adcompiler.dynamic.rewrite import writes
from adcompiler.dynamic.rewrite.syntax import rewrite
from adcompiler.emit.unparse import Comment, to_python, unparse
from adcompiler.frontend.source import nested_codes, source_of
from adcompiler.runtime.recursion import deep_recursion
from adcompiler.typed.regions import Outline

HELPERS_CELL = types.CellType()  # the package puts `helpers` here, which imports this module
_LOOPS = (gast.For, gast.While, gast.ListComp)
_LAZY = (gast.Yield, gast.YieldFrom, gast.GeneratorExp, "map", "filter")


@dataclass(frozen=True)
class Rewritten:
    code: types.CodeType
    cells: tuple[int | None, ...]  # for each free variable its place in the original's closure
    text: str  # empty for code that is not the user's
    written: set[writes.Dotted]
    is_lengthy: bool  # it has a loop, and is done when it returns


_rewritten: dict[int, Rewritten] = {}  # by the id of the original code
_recording: set[int] = set()  # the ids of rewritten code, and of its generator expressions
outlines: dict[int, list[Outline]] = {}  # by the id of the rewritten code


def rewritten(fn: types.FunctionType) -> types.FunctionType:
    """`fn`, recording its steps on the current tape. Raises `SourceError`."""
    entry = entry_of(fn)
    if entry.written and (tape := current()) is not IDLE:
        for scope, name in writes.places(fn.__globals__, entry.written):
            tape.written_globals[id(scope), name] = scope, name
    closure: Any = fn.__closure__
    cells = tuple([HELPERS_CELL if k is None else closure[k] for k in entry.cells])
    result = types.FunctionType(entry.code, fn.__globals__, fn.__name__, fn.__defaults__, cells)
    result.__kwdefaults__ = fn.__kwdefaults__
    return result


def runs_as_written(generator: Any) -> bool:
    """Whether a generator of the user's records nothing, as one made before the derivative."""
    if id(generator.gi_code) in _recording or generator.gi_frame is None:
        return False
    return is_users(generator.gi_frame.f_globals.get("__name__"))


def entry_of(fn: types.FunctionType) -> Rewritten:
    key = id(fn.__code__)
    if (entry := _rewritten.get(key)) is None:
        with deep_recursion:
            entry = _rewritten[key] = _compile(fn)
        weakref.finalize(fn.__code__, _rewritten.pop, key, None)
    return entry


def _is_lengthy(tree: Any) -> bool:
    kinds = {getattr(node, "id", None) or type(node) for node in gast.walk(tree)}
    return not kinds.isdisjoint(_LOOPS) and kinds.isdisjoint(_LAZY)


def _compile(fn: types.FunctionType) -> Rewritten:
    original, source = fn.__code__, source_of(fn)
    home = fn.__globals__.get("__name__") or ""
    is_own = is_users(home)
    binder, helpers_name, found = rewrite(source, original.co_freevars, is_own, not is_ours(home))
    place = f"{os.path.basename(source.file)}:{original.co_firstlineno}"
    heading = Comment(f"`{original.co_qualname}`, from {place}")
    module = gast.Module([heading, binder], [])
    text = ""
    if is_own:
        cache.store(text := unparse(module), original.co_name)
    # From the tree, which has the user's positions: tracebacks and errors lead to their line.
    flags = original.co_flags & __future__.annotations.compiler_flag
    top = compile(to_python(module), source.file, "exec", flags, dont_inherit=True)
    depth = 2 if source.class_name is None else 3  # the module, the binder and perhaps a class
    code = list(nested_codes(top))[depth]
    code = code.replace(co_name=original.co_name, co_qualname=original.co_qualname)
    outlines[id(code)] = found
    weakref.finalize(code, outlines.pop, id(code), None)
    for part in nested_codes(code):
        if part is code or part.co_name == "<genexpr>":
            _recording.add(id(part))
            weakref.finalize(part, _recording.discard, id(part))
    places = [
        None if n == helpers_name else original.co_freevars.index(n) for n in code.co_freevars
    ]
    own = {*original.co_varnames, *original.co_cellvars, *original.co_freevars}
    written = writes.written_names(source.tree, own) if is_own else set()
    return Rewritten(code, tuple(places), text, written, is_own and _is_lengthy(source.tree))

"""What is kept of each Numba function: its rewritten form, and what its compilations froze."""

from __future__ import annotations

import functools
import types
from collections.abc import Sequence
from typing import Any

import gast

from adcompiler.frontend import source as sources
from adcompiler.frontend.jitted import internals, rewriting
from adcompiler.frontend.jitted.frozen import Frozen, Outside, is_data, recovered
from adcompiler.runtime import versions
from adcompiler.runtime.recursion import deep_recursion


class Function:
    """A function that Numba compiles. With no dispatcher, it is compiled only as part of others."""

    def __init__(self, fn: types.FunctionType, dispatcher: Any = None) -> None:
        self.fn, self.outside, self.parameters = fn, Outside(fn), versions.signature(fn)
        self.dispatcher = dispatcher
        self.options: dict[str, Any] = dispatcher.targetoptions if dispatcher else {}
        self.locals: dict[str, Any] = dispatcher.locals if dispatcher else {}
        self.bodies: dict[Any, Any] = {}  # its helpers, by the types of its arguments
        self._frozen: dict[int, tuple[Any, Frozen]] = {}
        self._codes: dict[tuple[str, ...], types.CodeType] = {}

    def compilations(self) -> list[Any]:
        return internals.compilations(self.dispatcher) if self.dispatcher else []

    def frozen_in(self, compilation: Any, dispatcher: Any = None) -> Frozen:
        """`dispatcher` has made the compilation, if that is of a caller which inlines this."""
        if id(compilation) not in self._frozen:
            found = recovered(dispatcher or self.dispatcher, compilation, self.outside)
            self._frozen[id(compilation)] = compilation, found
        return self._frozen[id(compilation)][1]

    def changes(self) -> tuple[Any, ...]:
        """The globals that differ from what its compilations have; as a rule, none."""
        found = map(self.frozen_in, self.compilations())
        return tuple((frozen, names) for frozen in found if (names := frozen.changed()))

    def data_within(self) -> list[Any]:
        """Its globals and captured values, and those of the functions that it calls."""
        found, functions = [], [self]
        for function in functions:
            for _, _, value in function.outside.values():
                if is_data(value):
                    found.append(value)
                elif internals.is_compiled(value) and function_of(value) not in functions:
                    functions.append(function_of(value))
        return found

    @functools.cached_property
    def has_several_results(self) -> bool:
        results = gast.Return, gast.Yield
        return sum(isinstance(node, results) for node in gast.walk(self.source.tree)) > 1

    @functools.cached_property
    def source(self) -> sources.Source:
        """That of the rewritten function. Raises `SourceError`."""
        written = sources.source_of(self.fn)
        with deep_recursion:
            tree = gast.ast_to_gast(rewriting.rewritten(written, self.locals))
        return sources.Source(tree, written.file, written.lines)

    def code(self, replaced: Sequence[str]) -> types.CodeType:
        """The rewritten function, with the helper and the `replaced` globals in its closure."""
        names = tuple(dict.fromkeys((rewriting.HELPER, *self.fn.__code__.co_freevars, *replaced)))
        if names not in self._codes:
            with deep_recursion:
                module = rewriting.in_binder(gast.gast_to_ast(self.source.tree), names)
                sources.accept_variant(self.fn.__code__, module, self.source)
                self._codes[names] = rewriting.code_in(module, self.source.file)
        return self._codes[names]


def function_of(fn: Any) -> Function:
    """`fn` is anything that Numba has made from a function."""
    dispatcher = internals.dispatcher_of(fn)
    # It refers to the dispatcher, so a table of ours would keep both alive for ever.
    known = vars(dispatcher).get("_adcompiler")
    if known is None or known.dispatcher is not dispatcher:
        known = dispatcher._adcompiler = Function(dispatcher.py_func, dispatcher)
    return known

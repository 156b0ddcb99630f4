"""What is kept of each Numba function: its rewritten form, and what its compilations froze."""

from __future__ import annotations

import copy
import functools
import re
import types
from collections.abc import Sequence
from typing import Any

import gast

from adcompiler.frontend import source as sources
from adcompiler.frontend.jitted import internals, rewriting
from adcompiler.frontend.jitted.frozen import Frozen, Outside, is_data, recovered
from adcompiler.runtime import versions
from adcompiler.runtime.recursion import deep_recursion

_UNSIGNED = re.compile(r"u(int|byte|short|long|[1248]$)")


class Function:
    """A function that Numba compiles. With no dispatcher, it is compiled only as part of others."""

    def __init__(self, fn: types.FunctionType, dispatcher: Any = None) -> None:
        self.fn, self.dispatcher = fn, dispatcher
        is_dispatcher = internals.is_dispatcher(dispatcher)
        self.parameters = (
            internals.parameters(dispatcher) if is_dispatcher else versions.signature(fn)
        )
        self.outside = Outside(fn, {k: p.default for k, p in self.parameters.parameters.items()})
        self.indices: frozenset[str] = frozenset()  # the parameters that count as unsigned
        self.options: dict[str, Any] = dispatcher.targetoptions if dispatcher else {}
        self.locals: dict[str, Any] = dispatcher.locals if dispatcher else {}
        self.bodies: dict[Any, Any] = {}  # its helpers, by the types of its arguments
        self._frozen: dict[int, tuple[Any, Frozen]] = {}
        self._codes: dict[tuple[str, ...], types.CodeType] = {}
        self._variants: dict[frozenset[str], Function] = {}

    def taking_indices(self, names: frozenset[str]) -> Function:
        """The function as a parallel loop calls it, with unsigned integers for these."""
        if names not in self._variants:
            variant = self._variants[names] = copy.copy(self)
            variant.indices, variant.bodies, variant._codes = names, {}, {}
            vars(variant).pop("source", None)
        return self._variants[names]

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

    def _with_callees(self) -> list[Function]:
        functions = [self]
        for function in functions:
            for _, _, value in function.outside.values():
                if internals.is_compiled(value) and function_of(value) not in functions:
                    functions.append(function_of(value))
        return functions

    def data_within(self) -> list[Any]:
        """Its globals and captured values, and those of the functions that it calls."""
        return [v for f in self._with_callees() for _, _, v in f.outside.values() if is_data(v)]

    @functools.cached_property
    def may_make_unsigned(self) -> bool:
        """Whether it, or a function that it calls, names an unsigned type or reads such data."""
        codes = [c for f in self._with_callees() for c in sources.nested_codes(f.fn.__code__)]
        words = [w for c in codes for w in (*c.co_names, *c.co_freevars, *c.co_consts)]
        words += [str(getattr(value, "dtype", "")) for value in self.data_within()]
        return any(_UNSIGNED.match(word) for word in words if isinstance(word, str))

    @functools.cached_property
    def frozen_sets(self) -> list[frozenset[Any]]:
        codes = sources.nested_codes(self.fn.__code__)
        return [value for code in codes for value in code.co_consts if type(value) is frozenset]

    @functools.cached_property
    def has_several_results(self) -> bool:
        results = gast.Return, gast.Yield
        return sum(isinstance(node, results) for node in gast.walk(self.source.tree)) > 1

    @functools.cached_property
    def source(self) -> sources.Source:
        """That of the rewritten function. Raises `SourceError`."""
        written, is_parallel = sources.source_of(self.fn), bool(self.options.get("parallel"))
        with deep_recursion:
            tree = gast.ast_to_gast(
                rewriting.rewritten(written, self.locals, is_parallel, self.indices)
            )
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

"""The order of the passes, from a traced function to the text of a module."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import gast
import numpy as np

from adcompiler.analysis.aliases import Aliases, is_memory
from adcompiler.analysis.finiteness import Guards
from adcompiler.analysis.later_writes import note_later_writes
from adcompiler.emit import for_numba, for_numpy
from adcompiler.emit.syntax import Node, constant
from adcompiler.emit.unparse import Comment, unparse
from adcompiler.ir.builder import Builder
from adcompiler.ir.functions import bodies, callees, calls_in, is_first_order_only
from adcompiler.ir.nodes import Block, Call, NotTyped, Op, Var, like, set_apart, type_of
from adcompiler.ir.types import COMPLEX, FLOAT, Array, is_complex, is_inexact, shape_of
from adcompiler.ir.verify import verify
from adcompiler.lower import lower
from adcompiler.lower.arrays import is_tiny
from adcompiler.optimize import order
from adcompiler.optimize.buffers import reuse_buffers
from adcompiler.optimize.copies import drop_idle_copies
from adcompiler.optimize.dead import drop_dead
from adcompiler.optimize.finishing import expand, reuse_scratch
from adcompiler.optimize.pieces import cut_into_pieces
from adcompiler.optimize.releases import release_after_calls
from adcompiler.optimize.sinking import sink_shadows
from adcompiler.runtime.arithmetic import times
from adcompiler.transforms import inlining, jacobians, lanes, signs
from adcompiler.transforms.checkpoints import segmented
from adcompiler.transforms.forward import forward
from adcompiler.transforms.local_shadows import localise_shadows
from adcompiler.transforms.outlining import (
    fold_named_constants,
    merge_alike,
    outline,
    worth_outlining,
)
from adcompiler.transforms.reverse import reverse

Mode = Literal["value", "grad", "vjp", "jvp", "hvp", "columns", "rows"]
PARTS = np.real, np.imag
MEANINGS = {
    "value": "The value of `{}`.",
    "grad": "The value and gradient of `{}`.",
    "vjp": "The pullback of `{}`.",
    "jvp": "The value and tangent of `{}`.",
    "hvp": "The gradient of `{}`, and its tangent.",
    "columns": "The value and Jacobian of `{}`, by forward mode.",
    "rows": "The Jacobian of `{}`, by reverse mode.",
}


@dataclass(frozen=True)
class Request:
    """What a module computes.

    After the function's own parameters, "vjp" takes the adjoint of each float output, and "jvp"
    and "hvp" `width` times a tangent for each of `wrt`. It returns (outputs, derivatives).
    "columns" and "rows" are native only; the first needs the number of entries in each of `wrt`.
    """

    mode: Mode
    wrt: tuple[int, ...] = ()
    width: int = 1
    sizes: tuple[int, ...] = ()
    # Also check for signs of a lost slope. That takes an integer after the function's parameters.
    watched: bool = False
    # Native "jvp" and "hvp": each tangent is one array with a last axis of `width` directions, or
    # of any number of them if `width` is 0.
    stacked: bool = False


@dataclass(frozen=True)
class Variant:
    """How it computes it. All variants give the same result, where they give one."""

    cautious: bool = False  # assume nothing about indices and shapes
    levels: int = 0  # of checkpoints
    has_budget: bool = False
    optimised: bool = True
    guards: Guards = Guards.LIKELY


def exported(native: bool) -> Variant:
    """The variant for code that has no other to fall back on."""
    return Variant(cautious=True, guards=Guards.ALL if native else Guards.NEEDED)


def transformed(
    traced: Block, request: Request, variant: Variant, native: bool, as_text: bool = False
) -> tuple[Block, int]:
    """The function for a request, and how many of its results are outputs.

    `as_text`, it is also arranged for a reader: with helpers, and with one tape for each loop.
    """
    if request.mode == "hvp" and is_first_order_only(traced):
        raise NotTyped("a second derivative through a solver")
    function = inlining.private_copy(traced)
    merge_alike(function, native)
    # A sweep that is differentiated, or run again in whole or in part, must be in one piece.
    if is_whole := request.mode in ("hvp", "rows") or request.stacked or variant.levels > 0:
        inlining.inline_all(function)
    helpers = worth_outlining(function, native) if (as_text or native) and not is_whole else set()
    watch = signs.Watch(function, traced, request.wrt, request.mode) if request.watched else None
    if watch and helpers:  # it needs to see the whole program
        watch.check_points(function)
    _with_functions(function, helpers, native)
    if request.mode == "vjp":
        _weigh_outputs(function)
    if request.mode == "rows":
        if variant.has_budget:
            raise NotTyped("checkpoints in a reverse sweep that runs many times")
        jacobians.pick_one_output(function)
    if variant.optimised and not variant.cautious and (native or variant.levels):
        reuse_buffers(function, lambda kind: not variant.levels and is_tiny(kind.shape))
    if variant.levels:
        segmented(function, variant.levels)
    if native:
        note_later_writes(function)
        kernel = lower(function, variant.cautious, twice=request.mode == "hvp")
        function = _each(kernel, lambda body: _optimised(body, variant, body is kernel))
    if watch and not helpers:
        watch.check_points(function)
    for body in bodies(function):
        set_apart(body)
    function, count = _differentiated(function, request, variant, native, as_text)
    function = _each(function, lambda body: expand(verify(body), native))
    if not native:
        merge_alike(function, native)
    return _each(_finished(function, variant) if native else function, verify), count


def _each(function: Block, change: Callable[[Block], Block]) -> Block:
    """Apply a pass to all that `function` calls, and to itself."""
    for callee in callees(function):
        callee.body = change(callee.body)
    return change(function)


def _with_functions(function: Block, helpers: set[Call], native: bool) -> None:
    outline(function, helpers, native)
    inlining.inline_entangled(function)
    for body in bodies(function):
        fold_named_constants(body)
        inlining.keep_calls_in_one_thread(body)
    for callee in callees(function):  # what was found of them no longer holds
        callee.facts.clear()


def _finished(function: Block, variant: Variant) -> Block:
    """The passes after differentiation, for native code."""

    def finish(body: Block) -> Block:
        is_kernel = body is function
        body = order.after_differentiation(body, variant.cautious, variant.optimised, is_kernel)
        return reuse_scratch(drop_dead(body))

    release_after_calls(finished := _each(function, finish))
    cut_into_pieces(finished)
    return finished


def _differentiated(
    function: Block, request: Request, variant: Variant, native: bool, as_text: bool
) -> tuple[Block, int]:
    mode, count = request.mode, len(function.yields)
    wrt, guards = [function.params[k] for k in request.wrt], guards_of(request, variant, native)
    if mode == "columns":
        return jacobians.columns(function, wrt, request.sizes), count
    if mode == "rows":
        return jacobians.rows(function, wrt), 0
    if mode in ("grad", "vjp", "hvp"):
        packs = as_text and not native and mode != "hvp" and not variant.has_budget
        if packs:
            localise_shadows(function)
        function = reverse(function, wrt, native, native and variant.optimised, packs, guards)
        function = _each(function, _tidied) if packs else function
    if mode in ("vjp", "hvp"):
        del function.yields[:count]
        count = 0 if mode == "vjp" else len(wrt)
    if request.stacked:
        if calls_in(function):
            raise NotTyped("many directions at once, through a function that is not inlined")
        function = lanes.stacked(verify(drop_dead(function)), wrt, slice(count), request.width)
    elif mode in ("jvp", "hvp"):
        function = forward(
            verify(drop_dead(function)),
            wrt,
            slice(count),
            native,
            request.width,
            guards is Guards.ALL,
        )
    return function, count


def _tidied(body: Block) -> Block:
    return sink_shadows(drop_idle_copies(body))


def guards_of(request: Request, variant: Variant, native: bool) -> Guards:
    """A tangent or a seed is often zero, so only a gradient's guards are left to a guess."""
    if request.mode == "grad" or variant.guards is Guards.ALL:
        return variant.guards
    return Guards.ALL if native else Guards.NEEDED


def _optimised(body: Block, variant: Variant, is_kernel: bool) -> Block:
    body = drop_dead(body)
    if not variant.optimised:
        return body
    return order.before_differentiation(body, variant.cautious, is_kernel)


def _weigh_outputs(function: Block) -> None:
    """A pullback is the gradient of the outputs' sum, weighted by their adjoints."""
    b, total = Builder(), 0.0
    with b.inside(function):
        for output in filter(lambda atom: is_inexact(type_of(atom)), function.yields):
            kind = type_of(output)
            number = COMPLEX if is_complex(kind) else FLOAT
            seed = Var(Array(kind.dtype, kind.shape) if is_memory(output) else number, "d_value")
            function.params.append(seed)
            if is_complex(kind):
                parts = (b.map(times, b.map(fn, seed), b.map(fn, output)) for fn in PARTS)
                term = b.plus(*parts)
            else:
                term = b.map(times, seed, output)
            rank = len(shape_of(type_of(term)))
            total = b.plus(total, b.reduce(np.sum, term, range(rank)) if rank else term)
    function.yields = [total]


def with_private_memory(function: Block) -> Block:
    """Copy the arguments that are written, and the results that may be arguments."""
    aliases, b = Aliases(function), Builder()
    ops, function.ops = function.ops, []
    with b.inside(function):
        for k, param in enumerate(function.params):
            if param in aliases.writes:
                function.params[k] = like(param, "")
                b.add(Op("cast", (function.params[k],), (param,), derived=True))
        function.ops += ops
        borrowed = set(function.params)
        function.yields = [
            b.copy(atom) if not borrowed.isdisjoint(aliases.sites(atom)) else atom
            for atom in function.yields
        ]
    return function


def definitions(
    traced: Block, name: str, request: Request, variant: Variant, native: bool
) -> tuple[list[Node], list[Node]]:
    """The imports, and the definition of `{name}_{mode}`."""
    function, count = transformed(traced, request, variant, native, as_text=True)
    if count == 1 and isinstance(value := function.yields[0], Var) and request.mode != "hvp":
        value.name = value.name or "value"
    groups = [(n, n == 1) for n in (count, len(function.yields) - count)]
    title = f"{name}_{request.mode}"
    if native:
        return for_numba.module(function, title, groups)
    return for_numpy.module(function, title, groups, variant.has_budget)


def text(traced: Block, name: str, request: Request, variant: Variant, native: bool) -> str:
    imports, body = definitions(traced, name, request, variant, native)
    heading = gast.Expr(constant(MEANINGS[request.mode].format(name) + " Written by adcompiler."))
    return unparse(gast.Module([heading, Comment(), *imports, *body], []))

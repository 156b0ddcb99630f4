"""The derivatives of a call to a library function: its rule, spliced in.

In native code the rule is lowered on the way, and reads and adds to flat memory.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from adcompiler.analysis.aliases import is_memory
from adcompiler.ir.builder import Builder
from adcompiler.ir.library_calls import Delegated, Slopes
from adcompiler.ir.nodes import Atom, Block, Op, Var, cloned, name_after, renamed, type_of, walk
from adcompiler.ir.types import Array, Scalar, Type, shape_of
from adcompiler.lower.function import lower_inside
from adcompiler.transforms import delegation
from adcompiler.transforms.outlining import rule_as_function
from adcompiler.transforms.rule_code import Use

if TYPE_CHECKING:
    from adcompiler.transforms.forward import Forward
    from adcompiler.transforms.reverse import Reverse

Flat = Sequence[Atom]  # a pointer, and then lengths


def adjoint(r: Reverse, op: Op) -> None:
    if isinstance(op.attr, Slopes):
        _natively(r.b, op, r.activity.is_active, [r.shadows.of], forward=False)
        return
    if op.attr.inert:
        return
    seeds = {k: d for k, var in enumerate(op.results) if (d := r.take(var)) is not None}
    varied = _places(op.args, r.activity.is_active)
    if not seeds or not varied:
        return
    values = [r.value(atom, op) for atom in op.args]
    if isinstance(op.attr, Delegated):
        for k, d in delegation.adjoints(r.b, op, values, seeds, varied).items():
            r.contribute(op.args[k], d, wild=True)
        return
    pullback = _use(op, varied, list(seeds), r.b).pullback()
    if r.packs:  # the code is for a reader
        pullback = rule_as_function(op.attr.fn.__name__, pullback)
    values += [r.value(var, op) for var in op.results]
    for k, d in zip(varied, _spliced(r.b, pullback, [*values, *seeds.values()]), strict=True):
        r.contribute(op.args[k], d, wild=True)


def tangent(f: Forward, op: Op) -> None:
    if isinstance(op.attr, Slopes):
        _natively(f.b, op, f.activity.is_active, f.lanes, forward=True)
        return
    varied = _places(op.args, lambda x: f.activity.is_active(x) and x in f.lanes[0])
    useful = [] if op.attr.inert else _places(op.results, f.activity.is_active)
    is_delegated, is_zero = isinstance(op.attr, Delegated), not (varied and useful)
    code = None if is_zero or is_delegated else _use(op, varied, useful, f.b).tangent()
    for lane in f.lanes:
        seeds, found = {k: lane[op.args[k]] for k in varied}, {}
        if code:
            given = [*op.args, *op.results, *seeds.values()]
            found = dict(zip(useful, _spliced(f.b, code, given), strict=True))
        elif not is_zero:
            found = delegation.tangents(f.b, op, seeds)
        for k in _places(op.results, f.needs):
            var = op.results[k]
            d = lane[var] = f.owned(found[k], var) if k in found else f.b.zeros_like(var)
            if isinstance(d, Var) and d.name is None:
                name_after(d, var)


def _places(atoms: Sequence[Atom], holds: Callable[[Atom], bool]) -> list[int]:
    return [k for k, atom in enumerate(atoms) if holds(atom)]


def _use(op: Op, varied: list[int], useful: list[int], b: Builder) -> Use:
    takes, gives = list(map(type_of, op.args)), [var.type for var in op.results]
    return Use(op.attr, takes, gives, varied, useful, False, b.source)


def _spliced(b: Builder, function: Block, args: Sequence[Atom]) -> tuple[Atom, ...]:
    names = {p: _as(b, atom, p.type) for p, atom in zip(function.params, args, strict=True)}
    for op in function.ops:
        copy = cloned(op, names)
        for inner in walk(Block(ops=[copy])):
            inner.source = b.source
        b.add(copy)
    return renamed(function.yields, names)


def _as(b: Builder, atom: Atom, kind: Type) -> Atom:
    """A derivative may be a bare zero, real where its value is not, or in another order."""
    if not isinstance(kind, Array):
        atom = b.getitem(atom, []) if is_memory(atom) else atom
        return atom if type_of(atom).dtype == kind.dtype else b.cast(atom, Scalar(kind.dtype))
    if not is_memory(atom):
        return b.emit("pack", [atom], kind)
    is_unordered = kind.layout == "contiguous" != atom.type.layout
    return b.copy(atom, kind.dtype) if is_unordered or atom.type.dtype != kind.dtype else atom


def _natively(
    b: Builder,
    op: Op,
    is_active: Callable[[Atom], bool],
    companions: Sequence[dict[Var, Atom]],
    forward: bool,
) -> None:
    mark: Slopes = op.attr
    rest = iter(op.args[1:])
    operands, results = (
        [[next(rest) for _ in range(1 + len(shape_of(kind)))] for kind in kinds]
        for kinds in (mark.takes, mark.gives)
    )
    varied, useful = (_places([x[0] for x in xs], is_active) for xs in (operands, results))
    if not (mark.is_first and varied and useful):
        return
    use = Use(mark.call, mark.takes, mark.gives, varied, useful, True, b.source)
    function = use.tangent() if forward else use.pullback()
    sides = (
        [(operands[k], mark.takes[k]) for k in varied],
        [(results[k], mark.gives[k]) for k in useful],
    )
    starts, ends = sides if forward else sides[::-1]
    _add_to_parameters(function, [kind for _, kind in ends])
    for companion in companions:
        moved = [[companion[pointer], *lengths] for (pointer, *lengths), _ in (*starts, *ends)]
        lower_inside(b, function, [*operands, *results, *moved], mark.cautious)


def _add_to_parameters(function: Block, kinds: Sequence[Type]) -> None:
    """In place of yielding its results, the function adds them to further parameters."""
    b = Builder()
    with b.inside(function):
        for d, kind in zip(function.yields, kinds, strict=True):
            function.params.append(target := Var(Array(kind.dtype, shape_of(kind))))
            b.store(target, [], d, "accumulate")
    function.yields = []

"""Gives memory its shadow, which goes wherever it goes: aliasing is then right by construction."""

from __future__ import annotations

from dataclasses import replace

from adcompiler.analysis.activity import Activity
from adcompiler.analysis.aliases import is_memory, is_view, loads_reference, stored_references
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Block, Carried, Op, Var, carried, like, with_carried
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.types import Array, ListOf, Pointer
from adcompiler.transforms.pullbacks import Site


def _grows(op: Op) -> bool:
    return op.name == "append" or (op.initialises and isinstance(op.args[0].type, ListOf))


class Shadows:
    """Adds zeroed shadows to a function in place. `of[x]` is the shadow of `x`."""

    def __init__(
        self,
        function: Block,
        activity: Activity,
        b: Builder,
        calls: dict[Op, Site],
        given: list[Var],
    ) -> None:
        self.activity, self.b, self.calls = activity, b, calls
        self.of = {param: like(param, "d_") for param in given}
        self.movable: set[Var] = set()  # those that the reverse sweep can allocate for itself
        self.extend(function, [param for param in function.params if param not in self.of])

    def extend(self, block: Block, inputs: list[Var]) -> None:
        ops, block.ops = block.ops, []
        with self.b.inside(block):
            for param in filter(self.activity.has_shadow, inputs):
                self._allocate(param, None)
            for op in ops:
                self.b.source = op.source
                self._visit(op)

    def _companion(self, atom: Atom) -> Atom:
        return self.of[atom] if is_memory(atom) else 0.0

    def _declare(self, var: Var) -> Var:
        return self.of.setdefault(var, like(var, "d_"))

    def _visit(self, op: Op) -> None:
        has_shadow = self.activity.has_shadow
        if op.name in LOOPS:
            shadowed = [v for v in carried(op) if has_shadow(v.param)]
            params = [self._declare(v.param) for v in shadowed]
            self.extend(op.blocks[0], [])
            more = [
                Carried(self.of[v.init], param, self.of[v.next], self._declare(v.result))
                for v, param in zip(shadowed, params, strict=True)
            ]
            wider = with_carried(op, [*carried(op), *more])
            op.args, op.results = wider.args, wider.results
            op.blocks[0].params, op.blocks[0].yields = (
                wider.blocks[0].params,
                wider.blocks[0].yields,
            )
        elif op.name == "if":
            places = [k for k, result in enumerate(op.results) if has_shadow(result)]
            for block in op.blocks:
                self.extend(block, [])
                block.yields += [self.of[block.yields[k]] for k in places]
            op.results += tuple(self._declare(op.results[k]) for k in places)
        elif op in self.calls:
            self.calls[op].go_forward(self.of)
        self.b.add(op)
        if op.blocks:
            return
        for result in op.results:
            if has_shadow(result) and result not in self.of:
                self._allocate(result, op)
        if not op.results and (_grows(op) or stored_references(op)) and has_shadow(op.args[0]):
            args = self.of[op.args[0]], self._companion(op.args[1]), *op.args[2:]
            self.b.add(replace(op, args=args, derived=True))

    def _allocate(self, var: Var, op: Op | None) -> None:
        if op and (is_view(op) or loads_reference(op)):
            name, args, attr = op.name, (self.of[op.args[0]], *op.args[1:]), op.attr
        elif op and op.name in ("list", "tape", "undefined", "unset"):
            name, args, attr = op.name, tuple(map(self._companion, op.args)), None
        elif op and isinstance(var.type, Pointer):
            name, args, attr = "zeros", op.args, None
        else:
            name, args, attr = "full", (0.0, *self.b.dims(var)), None
            self.of[var] = like(var, "d_", Array(var.type.dtype, var.type.shape))
        self.b.add(Op(name, args, (self._declare(var),), attr, (), self.b.source, True))
        holds_numbers = name == "full" or name == "zeros" and not is_memory(Var(var.type.element))
        if holds_numbers and var not in self.activity.merged:
            self.movable.add(self.of[var])

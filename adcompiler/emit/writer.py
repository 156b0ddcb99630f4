"""IR as Python statements: all that the two back ends write alike."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import gast

from adcompiler.emit import syntax
from adcompiler.emit.names import Names
from adcompiler.emit.syntax import Node, assign, call, constant, name
from adcompiler.emit.unparse import Comment
from adcompiler.ir.attributes import Function
from adcompiler.ir.nodes import Atom, Block, Op, Var, carried, type_of
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.syntax import BINARY, COMPARISONS, UNARY
from adcompiler.ir.types import BOOL, OBJECT, Scalar, is_inexact
from adcompiler.runtime.failures import Speculation

LONGEST_PLACE = 48
OPPOSITES = {operator.eq: operator.ne, operator.lt: operator.ge, operator.gt: operator.le}
OPPOSITES |= {opposite: fn for fn, opposite in OPPOSITES.items()}
SYMBOLS = {fn: symbol for table in (BINARY, UNARY, COMPARISONS) for symbol, fn in table.items()}


class Writer:
    """A back end adds `expression` for operations with a result, and `effect` for the others."""

    names: Names

    def __init__(self, main: Writer | None = None) -> None:
        """The other functions of a module share the imports and titles of the `main` one."""
        self.imports: dict[str, set[str]] = main.imports if main else {}
        self.titles: dict[Function, str] = main.titles if main else {}
        self._quoted: str | None = None
        self._standing_for: dict[Var, Var] = {}

    def expression(self, op: Op) -> Node:
        raise NotImplementedError

    def effect(self, op: Op) -> list[Node]:
        raise NotImplementedError

    def iterable(self, loop: Op, bounds: list[Node]) -> Node:
        return call("range", *bounds)

    def imported(self, thing: Any) -> str:
        self.imports.setdefault(thing.__module__, set()).add(thing.__name__)
        return str(thing.__name__)

    def import_statements(self) -> list[Node]:
        plain = (
            [gast.Import([gast.alias("math", None)])]
            if self.imports.get("math") is not None
            else []
        )
        rest = [
            gast.ImportFrom(module, [gast.alias(n, None) for n in sorted(names)], 0)
            for module, names in sorted(self.imports.items())
            if module != "math"
        ]
        return [
            *plain,
            *[Comment()] * bool(plain),
            gast.Import([gast.alias("numpy", "np")]),
            *[Comment()] * bool(rest),
            *rest,
        ]

    def value(self, atom: Atom) -> Node:
        if not isinstance(atom, Var):
            return constant(atom)
        if atom in self._standing_for:
            return name(self.names[self._standing_for[atom]])
        if atom in self.names.inlined:
            return self.expression(self.names.inlined[atom])
        node = name(self.names[atom])
        node.is_number = isinstance(atom.type, Scalar) and atom.type != OBJECT
        return node

    def values(self, atoms: Sequence[Atom]) -> list[Node]:
        return [self.value(atom) for atom in atoms]

    def targets(self, results: Sequence[Var]) -> list[Node]:
        is_idle = (not self.names.native and not self.names.uses[var] for var in results)
        return [
            name("_") if idle else self.value(var)
            for var, idle in zip(results, is_idle, strict=True)
        ]

    def operation(self, fn: Any, operands: list[Node]) -> Node | None:
        """`fn` as one of Python's operators, if it is one."""
        if (symbol := SYMBOLS.get(fn)) is None:
            return None
        if symbol in COMPARISONS:
            return gast.Compare(operands[0], [symbol()], operands[1:])
        if symbol in UNARY:
            return gast.UnaryOp(symbol(), operands[0])
        return gast.BinOp(operands[0], symbol(), operands[1])

    def negation(self, test: Atom, as_test: bool = True) -> Node:
        """Unless it is used `as_test`, the result must be Python's own truth value."""
        op = self.names.inlined.get(test) if isinstance(test, Var) else None
        if op and op.attr is operator.not_ and (as_test or type_of(op.args[0]) == BOOL):
            return self.value(op.args[0])
        if op and op.name == "map" and op.attr in OPPOSITES:
            are_whole = all(type_of(x).dtype.kind in "iub" for x in op.args)  # a NaN fails both
            if are_whole and (as_test or op.result.type == BOOL):
                return self.operation(OPPOSITES[op.attr], self.values(op.args))
        return gast.UnaryOp(gast.Not(), self.value(test))

    def failure(self, op: Op) -> tuple[str, str]:
        """The name of the class that a failed check raises, and its message."""
        # A line number would change the module whenever a comment is added above.
        error, text = op.attr.error, op.source.text if op.source else ""
        short = text if len(text) <= LONGEST_PLACE else text[:LONGEST_PLACE] + "..."
        place = f"`{short}`: " if text and text != op.attr.message else ""
        if error is Speculation:
            return self.imported(error), place + op.attr.message
        known = next(c for c in error.__mro__ if c.__module__ == "builtins")
        return known.__name__, place + op.attr.message

    def added(self, target: Node, amount: Atom) -> Node:
        inner = self.names.inlined.get(amount) if isinstance(amount, Var) else None
        if inner and inner.attr is operator.neg and is_inexact(amount.type):
            return gast.AugAssign(target, gast.Sub(), self.value(inner.args[0]))
        return gast.AugAssign(target, gast.Add(), self.value(amount))

    def assignment(self, var: Var, value: Node) -> Node:
        """Only a number takes `+=`: the name may have held an array, which that would change."""
        target = name(self.names[var])
        updates = isinstance(value, gast.BinOp) and getattr(value.left, "id", None) == target.id
        if updates and isinstance(var.type, Scalar) and getattr(value.left, "is_number", False):
            update = gast.AugAssign(target, value.op, value.right)
            update.rebinds = True
            return update
        return assign(target, value)

    def block(self, block: Block, ops: Sequence[Op] | None = None) -> list[Node]:
        body: list[Node] = []
        for op in block.ops if ops is None else ops:
            if op.results and op.result in self.names.inlined:
                continue
            body += self._quote(op, body)
            if op.blocks and op not in self.names.choices:
                body += {"if": self._branch, "for": self._for, "while": self._while}[op.name](op)
            elif op.name in ("invoke", "fields"):
                body += self.unpacking(op)
            elif len(op.results) > 1:
                body.append(assign(syntax.tuple_of(self.targets(op.results)), self.expression(op)))
            elif op.results:
                body.append(self.assignment(op.result, self.expression(op)))
            else:
                body += self.effect(op)
        return body

    def invocation(self, op: Op) -> Node:
        return call(self.titles[op.attr], *self.values(op.args))

    def unpacking(self, op: Op) -> list[Node]:
        """The statement for an `invoke` or `fields`, which have any number of results."""
        raise NotImplementedError

    def _quote(self, op: Op, body: list[Node]) -> list[Node]:
        """The statement that `op` is the adjoint of, unless that has just been said."""
        if not op.source or not op.source.in_adjoint or op.source.text in ("", self._quoted):
            return []
        gap = [Comment()] if self._quoted is None and len(body) > 1 else []
        self._quoted = op.source.text
        speaks_for_itself = op.name in (*LOOPS, "full") and op.source.text.startswith(
            ("for ", "while ")
        )
        return gap if speaks_for_itself and not self.names.native else [*gap, Comment(self._quoted)]

    def moved(self, var: Var, atom: Atom) -> Node:
        return self.value(atom)

    def _moves(self, targets: Sequence[Var], atoms: Sequence[Atom]) -> list[Node]:
        """Assign all at once; one by one where no target is still to be read."""
        pending = [
            (var, atom)
            for var, atom in zip(targets, atoms, strict=True)
            if not self._is_in_place(var, atom)
        ]
        body: list[Node] = []
        sources = {
            var: {self.names[leaf] for leaf in self.names.leaves([atom])} for var, atom in pending
        }
        while pending:
            for k, (var, atom) in enumerate(pending):
                if not any(
                    self.names[var] in sources[other] for other, _ in pending if other is not var
                ):
                    op = self.names.inlined.get(atom) if isinstance(atom, Var) else None
                    body += self._quote(op, []) if op else []
                    body.append(self.assignment(var, self.moved(var, atom)))
                    del pending[k]
                    break
            else:
                left = syntax.tuple_of([name(self.names[var]) for var, _ in pending])
                return [
                    *body,
                    assign(left, syntax.tuple_of([self.moved(*pair) for pair in pending])),
                ]
        return body

    def _is_in_place(self, var: Var, atom: Atom) -> bool:
        if not isinstance(atom, Var):
            return False
        if atom in self.names.inlined:
            return False
        return self.names[atom] == self.names[var]

    def _branch(self, op: Op) -> list[Node]:
        test = self.value(op.args[0])
        then, otherwise = (
            self.block(arm) + self._moves(op.results, arm.yields) for arm in op.blocks
        )
        if not then:
            test, then, otherwise = self.negation(op.args[0]), otherwise, then
        return [gast.If(test, then or [gast.Pass()], otherwise)]

    def _for(self, op: Op) -> list[Node]:
        (body,), variables, step = op.blocks, carried(op), op.attr.step
        params, bounds = [v.param for v in variables], self.values(op.args[:2])
        if step == 1 and not isinstance(op.args[0], Var) and op.args[0] == 0:
            bounds = bounds[1:]
        bounds += [constant(step)] * (step != 1)
        before = self._moves(params, [v.init for v in variables])
        trip = self.block(body) + self._moves(params, body.yields)
        target = name(self.names[body.params[0]])
        return [
            *before,
            gast.For(target, self.iterable(op, bounds), trip or [gast.Pass()], [], None),
        ]

    def _while(self, op: Op) -> list[Node]:
        (body,), variables = op.blocks, carried(op)
        count, skip = body.params[0], op in self.names.tests
        targets = ([] if skip else [self.names.flags[op]]) + [v.param for v in variables]
        trip = self.block(body)
        is_settled = all(self._is_in_place(v.param, v.next) for v in variables)
        end = []
        if op.args[0] is True and is_settled and not skip and not self.names.native:
            before, test = self._moves(targets[1:], op.args[1:]), constant(True)
            end = [gast.If(self.negation(body.yields[0]), [gast.Break()], [])]
            end = [] if count in self.names.leaves(body.yields[:1]) else end
        if not end:
            before = self._moves(targets, op.args[skip:])
            trip += self._moves(targets, body.yields[skip:])
            self._standing_for = self.names.tests.get(op, {})
            test = self.value(body.yields[0] if skip else targets[0])
            self._standing_for = {}
        if self.names.uses[count] or self.names.uses[op.results[0]]:
            before.append(assign(name(self.names[count]), constant(0)))
            trip.append(gast.AugAssign(name(self.names[count]), gast.Add(), constant(1)))
        return [*before, gast.While(test, trip + end or [gast.Pass()], [])]

    def returned(self, groups: Sequence[tuple[Sequence[Node], bool]]) -> Node:
        """Each group is a tuple, or with its flag a bare value."""
        parts = [nodes[0] if is_bare else syntax.tuple_of(nodes) for nodes, is_bare in groups]
        return gast.Return(syntax.bare_or_tuple(parts))

"""The module for the NumPy back end: plain Python."""

from __future__ import annotations

import builtins
import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

import gast
import numpy as np

from adcompiler.analysis.aliases import is_memory, stored_references
from adcompiler.emit import python, syntax
from adcompiler.emit.idioms import shortened
from adcompiler.emit.library import Library
from adcompiler.emit.names import Names
from adcompiler.emit.syntax import Node, assign, attribute, call, constant, name, subscript
from adcompiler.emit.titles import titles
from adcompiler.emit.writer import Writer
from adcompiler.ir.attributes import Python
from adcompiler.ir.functions import bodies, calls_in
from adcompiler.ir.indexing import WHOLE, completed, index_of, indexed_type, is_array, is_fancy
from adcompiler.ir.nodes import Atom, Block, NotTyped, Op, Var, same, type_of, walk
from adcompiler.ir.operations import ACCESSES, InvalidIR
from adcompiler.ir.scalars import may_turn_complex
from adcompiler.ir.types import OBJECT, Array, ListOf, Record, Scalar, shape_of
from adcompiler.rules.gamma import digamma, trigamma
from adcompiler.rules.triangles import DIAGONALS
from adcompiler.runtime import budget, effects, overlap, sums
from adcompiler.runtime.arithmetic import times, times_matrix, unbroadcast, unordered_add

RESERVED = (
    "_ np math special range len float complex int bool abs max min bounds "
    "unbroadcast times_matrix spend spent refund Speculation require_buffered"
).split()
DELEGATES = "adcompiler.export.delegates"

# Where an operand is NumPy's, these do what its functions do.
PARTS = np.real, np.imag
AS_OPERATORS = {np.divide: operator.truediv, np.multiply: operator.mul, np.power: operator.pow}


def module(
    function: Block, title: str, groups: Sequence[tuple[int, bool]], has_budget: bool = False
) -> tuple[list[Node], list[Node]]:
    """The imports and the definition. `groups` splits the results, as for `Writer.returned`."""
    writer = NumpyWriter(function, title, has_budget)
    helpers = [
        NumpyWriter(callee.body, title, has_budget, main=writer).definition(text)
        for callee, text in writer.titles.items()
    ]
    body = writer.block(function)
    results = iter(writer.values(function.yields))
    body.append(writer.returned([([next(results) for _ in range(n)], bare) for n, bare in groups]))
    params = [syntax.parameter(writer.names[param]) for param in function.params]
    definitions = [*writer.library.definitions(), *helpers, syntax.function(title, params, body)]
    return [*writer.library.imports(), *writer.import_statements()], definitions


def _dtype(dtype: np.dtype[Any]) -> Node:
    return name("bool" if dtype.kind == "b" else f"np.{dtype.name}")


def _drifts(op: Op) -> bool:
    """Whether it is one of an adjoint's sums in single precision."""
    return op.derived and op.args[0].type.dtype == np.float32


def _axis(reduction: Op) -> dict[str, Node]:
    axes = reduction.attr.axes
    if len(axes) == len(reduction.args[0].type.shape):
        return {}
    return {"axis": constant(axes[0] if len(axes) == 1 else axes)}


def _tests_an_array(op: Op) -> bool:
    """Whether it is `x != 0` or `x == 0`, of an array with axes."""
    if op.name != "map" or op.attr not in (operator.ne, operator.eq):
        return False
    return bool(shape_of(type_of(op.args[0]))) and same(op.args[1], 0)


def _words(function: Block) -> set[str]:
    """The names that its operations need in scope."""
    ops = list(walk(function))
    applied = {getattr(op.attr, "__name__", "") for op in ops if op.name == "map"}
    found = {n for n in applied if not any(hasattr(home, n) for home in (np, math, operator))}
    if any(op.name in ("reduce", "accumulate") and _drifts(op) for op in ops):
        found |= {"total", "add_at"}
    return found.union(*(python.names_in(op.attr) for op in ops if isinstance(op.attr, Python)))


class NumpyWriter(Writer):
    def __init__(
        self,
        function: Block,
        title: str,
        has_budget: bool,
        taken: Sequence[str] = (),
        main: NumpyWriter | None = None,
    ) -> None:
        super().__init__(main)
        self.function, self.has_budget = function, has_budget
        self.reserved: set[str] = main.reserved if main else {*RESERVED, *taken, title}
        if not main:
            whole = Block(ops=[op for body in bodies(function) for op in body.ops])
            self.library = Library(whole)
            self.reserved |= _words(whole) | self.library.names
            self.titles = titles(function, self.reserved)
        self.families: dict[Var, str] = main.families if main else {}
        called = (self.titles[op.attr] for op in calls_in(function))
        self.names = Names(
            function, {*self.reserved, *called}, lambda var: None, False, self.families
        )

    def expression(self, op: Op) -> Node:
        kind, args = op.result.type, op.args
        typed = {} if kind.dtype in (np.float64, object) else {"dtype": _dtype(kind.dtype)}
        match op.name:
            case "map":
                return self._applied(op)
            case "cast":
                return self._cast(op)
            case "getitem" if is_memory(op.result) and all(e == WHOLE for e in index_of(op)):
                return self.value(args[0])
            case "getitem":
                return subscript(self.value(args[0]), self._index(op))
            case "dim" if op.attr:
                return subscript(attribute(self.value(args[0]), "shape"), constant(op.attr))
            case "dim" | "length":
                return call("len", self.value(args[0]))
            case "view":
                return self.value(args[0])
            case "transpose" if op.attr == (1, 0):
                return attribute(self.value(args[0]), "T")
            case "transpose":
                return call(attribute(self.value(args[0]), "transpose"), *map(constant, op.attr))
            case "reshape":
                return call(attribute(self.value(args[0]), "reshape"), self._shape(args[1:]))
            case "broadcast":
                return call("np.broadcast_to", self._viewed(op), self._shape(args[1:]))
            case "unbroadcast":
                return call(
                    self.imported(unbroadcast), self.value(args[0]), self._shape(args[1:], False)
                )
            case "reduce":
                fn, axes = op.attr
                every = len(axes) == len(args[0].type.shape)
                is_last = axes == (len(args[0].type.shape) - 1,)
                if _drifts(op) and fn is np.sum and not every and not is_last:
                    return call(self.imported(sums.total), self.value(args[0]), constant(axes))
                return call(attribute(self.value(args[0]), fn.__name__), **_axis(op))
            case "matmul" if op.attr:
                return call(self.imported(times_matrix), *self.values(args))
            case "matmul":
                return self.operation(operator.matmul, self.values(args))
            case "solve":
                return call("np.linalg.solve", *self.values(args))
            case "pack":
                plain = all(type_of(x).dtype == kind.dtype for x in args) and args
                keywords = {} if plain else {"dtype": _dtype(kind.dtype)}
                return call("np.array", _nested(self.values(args), kind.shape), **keywords)
            case "stack":
                is_plain = kind.dtype == np.float64
                return call(
                    "np.array",
                    self.value(args[0]),
                    name("float") if is_plain else _dtype(kind.dtype),
                )
            case "iota":
                return call("np.arange", self.value(args[0]))
            case "nonzero":
                return call("np.flatnonzero", self.value(args[0]))
            case "empty":
                return call("np.empty", self._shape(args), **typed)
            case "full" if repr(args[0]) in ("0.0", "1.0"):
                return call("np.ones" if args[0] else "np.zeros", self._shape(args[1:]), **typed)
            case "full":
                return call(
                    "np.full", self._shape(args[1:]), self.value(args[0]), _dtype(kind.dtype)
                )
            case "list":
                return gast.List(self.values(args), gast.Load())
            case "tape":
                return gast.Dict([], [])
            case "alloc" if isinstance(kind.element, Record) and kind.element.floats:
                return call("np.empty", self._shape([args[0], kind.element.floats]))
            case "alloc" | "zeros" if isinstance(kind.element, Scalar) and kind.dtype.kind == "f":
                tape = call(
                    "np.zeros" if op.name == "zeros" else "np.empty", self.value(args[0]), **typed
                )
                return call(self.imported(budget.spend), tape) if self.has_budget else tape
            case "alloc" | "zeros":
                return gast.BinOp(
                    gast.List([constant(None)], gast.Load()), gast.Mult(), self.value(args[0])
                )
            case "mark":
                return call(self.imported(budget.spent))
            case "undefined" if isinstance(kind, Array):
                return call("np.empty", constant(tuple(n or 0 for n in kind.shape)), **typed)
            case "undefined" | "unset":
                is_number = isinstance(kind, Scalar) and kind != OBJECT
                return constant(kind.dtype.type().item() if is_number else None)
            case "if":
                return self._choice(op)
            case "invoke":
                return self.invocation(op)
            case "record":
                return syntax.bare_or_tuple(self.values(args))
            case "evaluate" | "call" | "primitive":
                return self._in_python(op)
        raise InvalidIR(f"`{op.name}` cannot be written for NumPy")

    def block(self, block: Block, ops: Sequence[Op] | None = None) -> list[Node]:
        return shortened(super().block(block, ops))

    def _viewed(self, op: Op) -> Node:
        """The operand of what is a view in NumPy, but new memory in the IR.

        The user's code never writes to it later. A loop that has been given one buffer does.
        """
        source = op.args[0]
        if op.derived or not is_memory(source) or not self.names.aliases.overwritten(source, op):
            return self.value(source)
        return call(attribute(self.value(source), "copy"))

    def _choice(self, op: Op) -> Node:
        test, (then, otherwise) = op.args[0], (arm.yields[0] for arm in op.blocks)
        # `True` may stand for NumPy's truth value only where the result could be either.
        is_truth = (
            type_of(test) == op.result.type or getattr(op.result.type, "origin", "") == "either"
        )
        if otherwise is False and (then is test or (then is True and is_truth)):
            return self.value(test)
        if then is test or (then is True and is_truth):
            return _joined(gast.Or, self.values([test, otherwise]))
        if otherwise is test or (otherwise is False and is_truth):
            return _joined(gast.And, self.values([test, then]))
        return gast.IfExp(*self.values([test, then, otherwise]))

    def unpacking(self, op: Op) -> list[Node]:
        if op.name == "fields" and len(op.results) < 2:
            return []
        value = self.invocation(op) if op.name == "invoke" else self.value(op.args[0])
        targets = self.targets(op.results)
        return [assign(syntax.bare_or_tuple(targets), value) if targets else gast.Expr(value)]

    def definition(self, title: str) -> Node:
        function = self.function
        body = self.block(function)
        if function.yields:
            body.append(gast.Return(syntax.bare_or_tuple(self.values(function.yields))))
        params = [syntax.parameter(self.names[param]) for param in function.params]
        return syntax.function(title, params, body)

    def _in_python(self, op: Op) -> Node:
        for word in python.names_in(op.attr) & {*effects.__all__}:
            self.imported(getattr(effects, word))
        for word in python.names_in(op.attr) & {"pullback", "pushforward"}:
            self.imports.setdefault(DELEGATES, set()).add(word)
        operands = self.values(op.args)
        if op.name == "primitive" and op.attr.fn in DIAGONALS:
            operands[0] = self._viewed(op)
        node = python.filled(op.attr, operands)
        is_wrapped = op.name == "primitive" and op.attr.group and len(op.results) == 1
        return subscript(node, constant(0)) if is_wrapped else node

    def _applied(self, op: Op) -> Node:
        if shorter := self._of_truths(op):
            return shorter
        fn, operands = operator.add if op.attr is unordered_add else op.attr, self.values(op.args)
        if fn in AS_OPERATORS and any(
            getattr(type_of(x), "origin", "numpy") == "numpy" for x in op.args
        ):
            fn = AS_OPERATORS[fn] if fn is not np.power or op.derived else fn
        if may_turn_complex(op):
            fn = math.pow  # which raises instead, so that the call is left to the record
        if fn is operator.not_:
            return self.negation(op.args[0], as_test=False)
        if fn in (times, operator.mul) and op.derived and same(op.args[0], 1.0):
            made = self.names.inlined.get(op.args[1])
            if made and made.name == "map" and made.result.type.dtype == op.result.type.dtype:
                return operands[1]
        if fn is times and any(not isinstance(x, Var) and 0 < abs(x) < math.inf for x in op.args):
            fn = operator.mul
        if fn is times:  # zero wins against any number of factors
            first = operands[0]
            if isinstance(first, gast.Call) and getattr(first.func, "id", "") == "times":
                operands[:1] = first.args
        if node := self.operation(fn, operands):
            return node
        if fn in PARTS and isinstance(op.args[0], Var):
            part = attribute(operands[0], fn.__name__)  # a view, where the IR has new memory
            if is_memory(op.args[0]) and not is_memory(op.result):
                return subscript(part, constant(()))
            return (
                call(attribute(part, "copy")) if self.names.aliases.is_written(op.args[0]) else part
            )
        if fn is trigamma and op.result.type.dtype == np.float64:
            self.imports.setdefault("scipy", set()).add("special")
            return subscript(call("special.polygamma", constant(1), *operands), constant(()))
        node = call(self._spelling(fn, op), *operands)
        return (
            subscript(node, constant(())) if fn is np.where and not is_memory(op.result) else node
        )

    def _of_truths(self, op: Op) -> Node | None:
        """The IR compares a mask with zero, and counts where NumPy has `any` and `all`."""
        inlined, tests = self.names.inlined, (operator.ne, operator.eq)
        first = inlined.get(op.args[0]) if isinstance(op.args[0], Var) else None
        if first is None:
            return None
        if op.attr is np.where and _tests_an_array(first) and first.args[0].type.dtype == bool:
            sides = op.args[1:] if first.attr is operator.ne else op.args[:0:-1]
            return call("np.where", *self.values([first.args[0], *sides]))
        if op.attr in (np.not_equal, np.equal) and same(op.args[1], 0) and first.name == "reduce":
            hits, is_all = inlined.get(first.args[0]), op.attr is np.equal
            is_counted = first.attr.fn is np.sum
            if is_counted and hits and _tests_an_array(hits) and hits.attr is tests[is_all]:
                method = attribute(self.value(hits.args[0]), "all" if is_all else "any")
                return call(method, **_axis(first))
        return None

    def _spelling(self, fn: Any, op: Op) -> str:
        text = fn.__name__
        if getattr(builtins, text, None) is fn or fn is operator.abs:
            return str(text)
        if fn in (np.conj, np.abs):
            return "np.conj" if fn is np.conj else "np.abs"
        if getattr(np, text, None) is fn:
            return f"np.{text}"
        if getattr(math, text, None) is fn:
            self.imports["math"] = set()
            return f"math.{text}"
        if fn is digamma or getattr(sys.modules.get("scipy.special"), text, None) is fn:
            self.imports.setdefault("scipy", set()).add("special")
            return f"special.{text}"
        if getattr(fn, "__module__", "").startswith("adcompiler.runtime"):
            return self.imported(fn)
        raise NotTyped(f"this call to `{text}`", op.where)

    def _cast(self, op: Op) -> Node:
        (source,), kind = op.args, op.result.type
        if isinstance(kind, Scalar):
            in_python = type(kind.dtype.type().item()).__name__
            to_numpy = kind.origin == "numpy" or kind.dtype.itemsize == 4
            return call(f"np.{kind.dtype.name}" if to_numpy else in_python, self.value(source))
        made = self.names.inlined.get(source)
        is_new = made and made.name in ("map", "cast", "full", "iota") and made.attr not in PARTS
        if kind.dtype == source.type.dtype and is_new and source.type.layout == "contiguous":
            return self.value(source)
        if kind.dtype == source.type.dtype:
            return call(attribute(self.value(source), "copy"))
        order = {"order": constant("C")} if source.type.layout == "any" else {}
        return call(attribute(self.value(source), "astype"), _dtype(kind.dtype), **order)

    def _shape(self, lengths: Sequence[Atom], may_be_bare: bool = True) -> Node:
        ops = [self.names.inlined.get(n) if isinstance(n, Var) else None for n in lengths]
        if (
            ops
            and (first := ops[0])
            and first.name == "dim"
            and len(first.args[0].type.shape) == len(ops)
        ):
            whole = first.args[0]
            if all(
                op and (op.name, op.args[0], op.attr) == ("dim", whole, k)
                for k, op in enumerate(ops)
            ):
                return attribute(self.value(whole), "shape")
        nodes = self.values(lengths)
        return nodes[0] if len(nodes) == 1 and may_be_bare else syntax.tuple_of(nodes)

    def _index(self, op: Op) -> Node:
        def entry(part: Any) -> Node:
            if not isinstance(part, slice):
                return self.value(part)
            start = None if same(part.start, 0) and same(part.step, 1) else part.start
            ends = (None if end is None else self.value(end) for end in (start, part.stop))
            return gast.Slice(*ends, None if part.step == 1 else self.value(part.step))

        index = index_of(op)
        while index and index[-1] == WHOLE:
            index.pop()
        if not index:
            return constant(() if op.results and not is_memory(op.result) else ...)
        return syntax.bare_or_tuple([entry(part) for part in index])

    def effect(self, op: Op) -> list[Node]:
        if op.name in ("evaluate", "call"):
            return [gast.Expr(self._in_python(op))]
        first, *rest = self.values(op.args[:2])
        if op.name == "check":
            error, message = self.failure(op)
            test = self.negation(op.args[0])
            return [
                gast.If(
                    test, [gast.Raise(call(error, *[constant(message)] * bool(message)), None)], []
                )
            ]
        if op.name == "release":
            return [gast.Expr(call(self.imported(budget.refund), first))]
        if op.name == "append":
            return [gast.Expr(call(attribute(first, "append"), *rest))]
        if op.name not in ("setitem", "accumulate"):
            raise InvalidIR(f"`{op.name}` cannot be written for NumPy")
        index = self._index(op)
        if op.name == "setitem":
            counts = (
                self.has_budget
                and op.initialises
                and (stored_references(op) or isinstance(op.args[0].type, ListOf))
            )
            value = call(self.imported(budget.spend), *rest) if counts else rest[0]
            store = assign(subscript(first, index), value)
            if not self._may_be_unbuffered(op):
                return [store]
            check = call(self.imported(overlap.require_buffered), subscript(first, index), value)
            return [gast.Expr(check), store]
        if [x.type.dtype.kind for x in filter(is_array, index_of(op))] not in ([], ["b"]):
            add_at = self.imported(sums.add_at) if _drifts(op) else "np.add.at"
            return [gast.Expr(call(add_at, first, _as_value(index), *rest))]
        whole = (
            isinstance(first, gast.Name | gast.Subscript) and getattr(index, "value", None) is ...
        )
        update = self.added(first if whole else subscript(first, index), op.args[1])
        update.is_in_a_vector = not whole and len(shape_of(op.args[0].type)) == 1
        return [update]

    def _may_be_unbuffered(self, store: Op) -> bool:
        (base, value), index, aliases = store.args[:2], index_of(store), self.names.aliases
        if store.derived or not is_array(base) or not is_array(value) or is_fancy(index):
            return False
        made = aliases.definitions.get(value)
        is_alike = made is not None and made.args[:1] == (base,) and _steps(made) == _steps(store)
        is_a_vector = len(shape_of(indexed_type(base.type, index))) == 1
        return is_a_vector and not is_alike and aliases.may_overlap(base, value)


def _steps(op: Op) -> Any:
    """Those of an access along each axis, where zero stands for one place."""
    if op.name not in ACCESSES:
        return None
    index = completed(index_of(op), len(op.args[0].type.shape))
    return [entry.step if isinstance(entry, slice) else 0 for entry in index if entry is not None]


def _joined(symbol: Any, operands: list[Node]) -> Node:
    alike = (isinstance(x, gast.BoolOp) and isinstance(x.op, symbol) for x in operands)
    pairs = zip(operands, alike, strict=True)
    return gast.BoolOp(symbol(), [y for x, flat in pairs for y in (x.values if flat else [x])])


def _as_value(index: Node) -> Node:
    parts = index.elts if isinstance(index, gast.Tuple) else [index]
    return (
        subscript(name("np.s_"), index) if any(isinstance(p, gast.Slice) for p in parts) else index
    )


def _nested(items: list[Node], shape: tuple[int, ...]) -> Node:
    if not shape:
        return items[0]
    size = math.prod(shape[1:])
    return gast.List(
        [_nested(items[k * size : (k + 1) * size], shape[1:]) for k in range(shape[0])], gast.Load()
    )

"""The module for the native back end: a kernel of scalar loops, and the function that calls it."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import gast
import numpy as np

from adcompiler.emit import syntax
from adcompiler.emit.callbacks import Callbacks
from adcompiler.emit.for_numpy import NumpyWriter
from adcompiler.emit.library import Library
from adcompiler.emit.names import Names
from adcompiler.emit.syntax import Node, assign, attribute, call, constant, name, subscript
from adcompiler.emit.titles import titles
from adcompiler.emit.writer import Writer
from adcompiler.ir.attributes import Store
from adcompiler.ir.functions import bodies
from adcompiler.ir.library_calls import spelling
from adcompiler.ir.nodes import Atom, Block, Op, Var, free, type_of, variables, vectorises, walk
from adcompiler.ir.operations import InvalidIR
from adcompiler.ir.scalars import NATIVE, loop_of
from adcompiler.ir.types import OBJECT, Array, ListOf, Pointer, Scalar, Type
from adcompiler.runtime import effects

RUNTIME = "adcompiler.runtime.native"
VOCABULARY = (
    "near_sin near_cos power expect callback library_call receive entrywise inner record fields "
    "fourier cholesky cholesky_adjoint triangular_solve linear_solve eigh svd qr "
    "kernel data export require alloc zeros scratch zeroed_scratch new_list append put null "
    "independent in_threads product add_product factor solve mark release pointer listof times "
    "unordered_add"
).split()
IN_PYTHON = "evaluate", "call"
RESERVED = [*VOCABULARY, *"np math range len float int abs max min Speculation".split()]


def module(
    function: Block, title: str, groups: Sequence[tuple[int, bool]]
) -> tuple[list[Node], list[Node]]:
    """The imports and the definitions. Whole arrays are made in Python, before the kernel runs."""
    outside = set(function.params)
    setup = []
    for op in function.ops:
        if op.name in ("dim", "cast", "full", "empty") and outside.issuperset(variables(op.args)):
            if op.name == "dim" or isinstance(op.result.type, Array):
                setup.append(op)
                outside.add(op.result)
    inner = [op for op in function.ops if op.name == "dim" or op not in setup]
    from_kernel = [y for y in function.yields if not (y in outside and isinstance(y.type, Array))]
    kernel = Block([], inner, from_kernel)
    kernel.params = free(kernel)
    for op in inner:
        if op.name == "dim" and op.result.name is None and op.args[0].name:
            op.result.name = f"len{op.attr or ''}_{op.args[0].name}"
    native, kernel_name = NumbaWriter(kernel, title), f"{title}_kernel"
    body = [*native.block(kernel), gast.Return(syntax.tuple_of(native.values(from_kernel)))]
    params = [syntax.parameter(native.names[p], _annotation(p.type)) for p in kernel.params]
    returns = syntax.tuple_of([_annotation(type_of(y)) for y in from_kernel])
    decorator = name(native.word("kernel"))

    results = [
        Var(Scalar(np.dtype(float)), getattr(y, "name", None) or "result") for y in from_kernel
    ]
    launch = Op("launch", tuple(kernel.params), tuple(results))
    rest = iter(results)
    yields = [
        y if y in outside and isinstance(y.type, Array) else next(rest) for y in function.yields
    ]
    caller = NumpyWriter(
        Block(function.params, [*setup, launch], yields), title, False, [kernel_name]
    )
    used = [op for op in setup if caller.names.uses[op.result]]
    steps = caller.block(function, used)
    launched = call(kernel_name, *caller.values(kernel.params))
    steps.append(
        assign(syntax.tuple_of(caller.values(results)), launched)
        if results
        else gast.Expr(launched)
    )
    nodes = iter(caller.values(yields))
    steps.append(caller.returned([([next(nodes) for _ in range(n)], bare) for n, bare in groups]))
    helpers = [*native.loop_definitions(), *native.callbacks.definitions(native.word)]
    helpers += [
        NumbaWriter(callee.body, title, native).definition(callee.body, text)
        for callee, text in native.titles.items()
    ]
    return [*native.library.imports(), *native.import_statements()], [
        *native.library.definitions(),
        *helpers,
        syntax.function(kernel_name, params, body, [decorator], returns),
        syntax.function(title, [syntax.parameter(caller.names[p]) for p in function.params], steps),
    ]


def _annotation(kind: Type) -> Node:
    if isinstance(kind, Scalar):
        return name({"f": "float", "b": "bool", "O": "object"}.get(kind.dtype.kind, "int"))
    return constant(f"{kind.dtype.name}[{', '.join(':' * len(kind.shape))}]")  # type: ignore[union-attr]


def _kind_of(var: Var) -> object:
    """Each variable of a kernel has one type."""
    if isinstance(var.type, Scalar):
        return var.type.dtype.kind
    return var if isinstance(var.type, Array) else str(var.type).replace("?", "")


def _loop_key(op: Op) -> tuple[Any, Any]:
    return op.attr, loop_of(op.attr, list(map(type_of, op.args)))


def _loop_name(fn: Any, types: str) -> str:
    return f"{fn.__name__}_{types.partition('-')[0].replace('?', 'b')}"


class NumbaWriter(Writer):
    def __init__(self, kernel: Block, title: str, main: NumbaWriter | None = None) -> None:
        super().__init__(main)
        self.callbacks: Callbacks
        self.library: Library
        self._loops: dict[tuple[Any, Any], str]
        if main:
            self.callbacks, self.library, self._loops = main.callbacks, main.library, main._loops
        else:
            whole = Block(ops=[op for body in bodies(kernel) for op in body.ops])
            foreign = (op for op in walk(whole) if op.name == "map" and op.attr not in NATIVE)
            self._loops = {key: _loop_name(*key) for key in map(_loop_key, foreign)}
            self.callbacks = Callbacks(whole)
            self.library = Library(whole, *(fn for fn, _ in self._loops))
        for text in self.callbacks.needed & {*effects.__all__}:
            self.imported(getattr(effects, text))
        reserved = [*RESERVED, "bool", "object", title, *self.callbacks.names.values()]
        reserved += [*self.library.names, *self._loops.values()]
        if not main:
            self.titles = titles(kernel, [*reserved, f"{title}_kernel", *self.callbacks.needed])
        self.names = Names(kernel, [*reserved, *self.titles.values()], _kind_of, True)
        self._others = {
            op.result: op.results for op in walk(kernel) if op.name in IN_PYTHON and op.results
        }
        self._vector_loops = {op.blocks[0] for op in walk(kernel) if vectorises(op)}
        self._vectorises = False

    def loop_definitions(self) -> list[Node]:
        return [
            assign(name(text), call(self.word("entrywise"), name(spelling(fn)), constant(types)))
            for (fn, types), text in self._loops.items()
        ]

    def word(self, text: str) -> str:
        self.imports.setdefault(RUNTIME, set()).add(text)
        return text

    def value(self, atom: Atom) -> Node:
        return super().value(atom.item() if isinstance(atom, np.generic) else atom)

    def moved(self, var: Var, atom: Atom) -> Node:
        return self.value(atom if isinstance(atom, Var) else var.type.dtype.type(atom))

    def assignment(self, var: Var, value: Node) -> Node:
        if len(results := self._others.get(var, ())) > 1:
            return assign(syntax.tuple_of(self.values(results)), value)
        return super().assignment(var, value)

    def unpacking(self, op: Op) -> list[Node]:
        if op.name == "invoke":
            value = self.invocation(op)
        else:
            kinds = (self._register(result.type) for result in op.results)
            value = call(self.word("fields"), self.value(op.args[0]), *kinds)
        targets = syntax.tuple_of(self.values(op.results))
        return [assign(targets, value) if op.results else gast.Expr(value)]

    def definition(self, function: Block, title: str) -> Node:
        body = [*self.block(function), gast.Return(syntax.tuple_of(self.values(function.yields)))]
        params = [syntax.parameter(self.names[p], self._register(p.type)) for p in function.params]
        returns = syntax.tuple_of([self._register(type_of(y)) for y in function.yields])
        return syntax.function(title, params, body, [name(self.word("inner"))], returns)

    def _register(self, kind: Type) -> Node:
        return _annotation(kind) if isinstance(kind, Scalar) else self._type(kind)

    def iterable(self, loop: Op, bounds: list[Node]) -> Node:
        if loop.attr.in_threads:
            return call(self.word("in_threads"), *bounds)
        vectorises = loop.blocks[0] in self._vector_loops
        return call(self.word("independent") if vectorises else "range", *bounds)

    def block(self, block: Block, ops: Sequence[Op] | None = None) -> list[Node]:
        outer, self._vectorises = self._vectorises, block in self._vector_loops
        body = super().block(block, ops)
        self._vectorises = outer
        return body

    def _type(self, kind: Type) -> Node:
        if isinstance(kind, Pointer | ListOf):
            return call(
                self.word("pointer" if isinstance(kind, Pointer) else "listof"),
                self._type(kind.element),
            )
        return name(f"np.{kind.dtype.name}")

    def expression(self, op: Op) -> Node:
        kind, args = op.result.type, self.values(op.args)
        match op.name:
            case "map":
                return self._applied(op, args)
            case "cast":
                return call({"f": "float", "b": "bool"}.get(kind.dtype.kind, "int"), *args)
            case "getitem":
                return subscript(*args)
            case "dim":
                return subscript(attribute(args[0], "shape"), constant(op.attr))
            case "length":
                return call("len", *args)
            case "data" | "mark" | "record":
                return call(self.word(op.name), *args)
            case "evaluate" | "call":
                return call(self.callbacks.names[op.attr], *args)
            case "export" if kind == OBJECT:
                return args[0]
            case "export":
                return call(self.word("export"), *args)
            case "alloc" | "zeros":
                reused = {"alloc": "scratch", "zeros": "zeroed_scratch"}[op.name]
                return call(
                    self.word(reused if op.attr else op.name), self._type(kind.element), *args
                )
            case "list" | "tape" if not op.args:  # lowering appends the items
                return call(self.word("new_list"), self._type(kind.element))
            case "undefined" | "unset" if isinstance(kind, Scalar):
                return constant(kind.dtype.type().item())
            case "undefined" | "unset":
                return call(self.word("null"), self._type(kind))
        raise InvalidIR(f"`{op.name}` cannot be written in a kernel")

    def _applied(self, op: Op, operands: list[Node]) -> Node:
        if (fn := NATIVE.get(op.attr)) is None:
            return call(self._loops[_loop_key(op)], *operands)
        if node := self.operation(fn, operands):
            return node
        text = fn.__name__
        if self._vectorises and fn is np.power and op.result.type.dtype.kind == "f":
            return call(self.word("power"), *operands)
        if getattr(np, text, None) is fn:
            return call(f"np.{text}", *operands)
        if getattr(math, text, None) is fn:
            self.imports["math"] = set()
            return call(f"math.{text}", *operands)
        return call(text if fn in (max, min) else self.word(text), *operands)

    def effect(self, op: Op) -> list[Node]:
        args = self.values(op.args)
        if op.name in ("check", "nonnegative"):
            error, message = self.failure(op)
            holds = (
                args[0]
                if op.name == "check"
                else self.operation(operator.ge, [args[0], constant(0)])
            )
            word = self.word("expect" if op.name == "check" and self._vectorises else "require")
            return [gast.Expr(call(word, holds, name(error), constant(message)))]
        if op.name in IN_PYTHON:
            return [gast.Expr(call(self.callbacks.names[op.attr], *args))]
        if op.name == "routine":
            return [gast.Expr(call(self.word(op.attr), *args))]
        if op.name == "accumulate":
            return [self.added(subscript(args[0], args[2]), op.args[1])]
        if op.name == "setitem" and not (op.initialises and isinstance(op.args[0].type, ListOf)):
            return [assign(subscript(args[0], args[2]), args[1])]
        if op.name == "setitem":
            return [gast.Expr(call(self.word("put"), args[0], args[2], args[1]))]
        if op.name == "solve_into":
            x, _, side, lu, n, m = args[:6]
            return [gast.Expr(call(self.word("solve"), x, side, lu, n, m, constant(op.attr)))]
        if op.name not in ("product", "factor", "append", "release"):
            raise InvalidIR(f"`{op.name}` cannot be written in a kernel")
        if op.attr is Store.ADD_PLAINLY:
            return [gast.Expr(call(self.word("add_product"), *args))]
        more = [constant(op.attr is Store.ADD)] if op.name == "product" else []
        return [gast.Expr(call(self.word(op.name), *args, *more))]

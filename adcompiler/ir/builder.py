"""Appends typed operations to a block, folding constants and sharing repeated scalars."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from adcompiler.ir import indexing
from adcompiler.ir.attributes import Failure, Function, Products, Reduction, Trips
from adcompiler.ir.folding import folded
from adcompiler.ir.indexing import Index
from adcompiler.ir.nodes import (
    Atom,
    Block,
    NotTyped,
    Op,
    Statement,
    Var,
    description,
    like,
    type_of,
)
from adcompiler.ir.operations import ACCESSES
from adcompiler.ir.types import (
    INT,
    Array,
    Layout,
    ListOf,
    Pointer,
    Scalar,
    Type,
    is_complex,
    is_supported,
    shape_of,
)

PRODUCT_OFFSET = 6  # which argument of a `product` says where in its target the result starts


@functools.cache
def _result_of(fn: Any, kinds: tuple[Scalar, ...]) -> Scalar:
    """NumPy's and Python's own rules of promotion, learnt by trying `fn` on ones."""
    found = set()
    for either_is_python in {False, any(kind.origin == "either" for kind in kinds)}:
        samples = [
            kind.dtype.type(1).item()
            if kind.origin == "python" or (kind.origin == "either" and either_is_python)
            else kind.dtype.type(1)
            for kind in kinds
        ]
        found.add(type_of(_tried(fn, samples)))
    first, *others = found
    if not is_supported(first.dtype) or any(other.dtype != first.dtype for other in others):
        raise TypeError("the type of the result is not known, or not supported")
    return Scalar(first.dtype, "either") if others else first


def _tried(fn: Any, samples: list[Any]) -> Any:
    with np.errstate(all="ignore"):
        try:
            result = fn(*samples)
        except (ValueError, ZeroDivisionError):  # one lies outside the domain
            result = fn(*(sample - sample for sample in samples))
    return result[()] if isinstance(result, np.ndarray) else result


def fresh_layout(*kinds: Type) -> Layout:
    """The layout of an array that NumPy computes from these: it follows their order of axes."""
    unknown = any(isinstance(k, Array) and len(k.shape) > 1 and k.layout == "any" for k in kinds)
    return "any" if unknown else "contiguous"


def known(lengths: Sequence[Atom]) -> tuple[int | None, ...]:
    return tuple(None if isinstance(n, Var) else int(n) for n in lengths)


class Builder:
    def __init__(self, derived: bool = True, native: bool = False) -> None:
        self.block = Block()
        self.source: Statement | None = None
        self.derived = derived
        self.native = native  # whether it builds lowered code
        self.definitions: dict[Var, Op] = {}
        self._shared: dict[Any, Atom] = {}  # what has been computed or checked, oldest first

    def add(self, op: Op) -> Op:
        self.block.ops.append(op)
        if op.results and not op.blocks and not op.result.hint:
            op.result.hint = description(op)
        for result in op.results:
            self.definitions[result] = op
        return op

    def effect(self, name: str, args: Sequence[Atom], attr: Any = None) -> None:
        self.add(Op(name, tuple(args), (), attr, (), self.source, self.derived))

    def emit(self, name: str, args: Sequence[Atom], kind: Type, attr: Any = None) -> Var:
        return self.add(
            Op(name, tuple(args), (Var(kind),), attr, (), self.source, self.derived)
        ).result

    def pure(self, name: str, args: Sequence[Atom], kind: Type, attr: Any = None) -> Atom:
        """An operation that reads no memory, so an equal one in scope can stand for it."""
        # Each call of a helper keeps its own, so that all its calls come out alike.
        call = self.source.call if self.source and not self.native else None
        key = name, attr, kind, call, *[a if type(a) is Var else repr(a) for a in args]
        if (result := self._shared.get(key)) is None:
            result = self._shared[key] = self.emit(name, args, kind, attr)
        return result

    @contextlib.contextmanager
    def inside(self, block: Block | None = None) -> Iterator[Block]:
        outer, self.block = self.block, block or Block()
        source, shared = self.source, len(self._shared)
        try:
            yield self.block
        finally:
            while len(self._shared) > shared:
                self._shared.popitem()
            self.block, self.source = outer, source

    def revisited(self, block: Block) -> Iterator[Op]:
        """Takes each operation out, after those inside it. The caller adds it or its like again."""
        ops, block.ops = block.ops, []
        with self.inside(block):
            for op in ops:
                for inner in op.blocks:
                    yield from self.revisited(inner)
                self.source = op.source
                yield op

    @contextlib.contextmanager
    def apart(self) -> Iterator[None]:
        """Meanwhile, nothing that has been computed or checked so far is relied on."""
        outer, self._shared = self._shared, {}
        try:
            yield
        finally:
            self._shared = outer

    def mark(self) -> tuple[int, int]:
        return len(self.block.ops), len(self._shared)

    def undo(self, mark: tuple[int, int]) -> None:
        """Take back what has been added to the present block since `mark`."""
        del self.block.ops[mark[0] :]
        while len(self._shared) > mark[1]:
            self._shared.popitem()

    def structure(
        self,
        name: str,
        args: Sequence[Atom],
        results: Sequence[Var],
        blocks: Sequence[Block],
        attr: Any = None,
    ) -> Op:
        op = Op(name, tuple(args), tuple(results), attr, tuple(blocks), self.source, self.derived)
        return self.add(op)

    def invoke(self, function: Function, args: Sequence[Atom], results: Sequence[Var]) -> Op:
        return self.structure("invoke", args, results, (), function)

    def loop(
        self,
        start: Atom,
        stop: Atom,
        body: Callable[..., Sequence[Atom] | None],
        inits: Sequence[Atom] = (),
        trips: Trips | None = None,
    ) -> list[Atom]:
        """A `for` loop whose trip is `body(index, *carried)`."""
        with self.inside() as block:
            block.params = [Var(INT, "i"), *(Var(type_of(init), hint="total") for init in inits)]
            block.yields = list(body(*block.params) or ())
        results = [like(param, "") for param in block.params[1:]]
        self.structure("for", [start, stop, *inits], results, [block], trips or Trips())
        return list(results)

    def map(self, fn: Any, *args: Atom) -> Atom:
        """`fn`, entry by entry, with broadcasting."""
        kinds = [type_of(arg) for arg in args]
        has_arrays = Array in map(type, kinds)
        entries = tuple(
            [Scalar(k.dtype) if type(k) is Array else k for k in kinds] if has_arrays else kinds
        )
        try:
            entry = _result_of(fn, entries)
        except (TypeError, KeyError, AttributeError):
            if self.derived and any(entry.origin == "either" for entry in entries):
                # Beside single precision, it matters whose number it is. An adjoint takes NumPy's.
                pairs = zip(args, entries, strict=True)
                firm = (
                    self.cast(x, Scalar(k.dtype)) if k.origin == "either" else x for x, k in pairs
                )
                return self.map(fn, *firm)
            name = getattr(fn, "__name__", fn)
            raise NotTyped(f"`{name}` of {', '.join(map(str, kinds))}") from None
        shape = indexing.broadcast(*map(shape_of, kinds)) if has_arrays else ()
        kind = Array(entry.dtype, shape, fresh_layout(*kinds)) if shape else entry
        if (simpler := folded(self, fn, args, kind)) is not None:
            return simpler
        if not has_arrays and (self.derived or kind.dtype.kind in "ib"):
            return self.pure("map", args, kind, fn)
        return self.emit("map", args, kind, fn)

    def plus(self, a: Atom, b: Atom) -> Atom:
        return self.map(operator.add, a, b)

    def minus(self, a: Atom, b: Atom) -> Atom:
        return self.map(operator.sub, a, b)

    def product(self, *factors: Atom) -> Atom:
        return functools.reduce(lambda a, b: self.map(operator.mul, a, b), factors, 1)

    def at_least(self, a: Atom, b: Atom) -> Atom:
        return self.map(max, a, b)

    def trip_count(self, start: Atom, stop: Atom, step: int) -> Atom:
        span = self.minus(stop, start) if step > 0 else self.minus(start, stop)
        count = self.map(operator.floordiv, self.plus(span, abs(step) - 1), abs(step))
        return self.at_least(count, 0)

    def cast(self, value: Atom, kind: Scalar) -> Atom:
        """A scalar, or an array of rank 0, as a scalar of another type."""
        if type_of(value) == kind:
            return value
        if isinstance(value, Var):
            shareable = isinstance(value.type, Scalar) and self.derived
            return (self.pure if shareable else self.emit)("cast", [value], kind)
        if kind.origin == "numpy":
            return kind.dtype.type(value)
        return type(kind.dtype.type().item())(value)

    def copy(self, array: Var, dtype: Any = None, layout: Layout = "contiguous") -> Var:
        kind = Array(array.type.dtype if dtype is None else dtype, array.type.shape, layout)
        return self.emit("cast", [array], kind)

    def dim(self, array: Atom, axis: int) -> Atom:
        length = array.type.shape[axis]
        return self.pure("dim", [array], INT, axis) if length is None else length

    def dims(self, value: Atom) -> list[Atom]:
        return [self.dim(value, axis) for axis in range(len(shape_of(type_of(value))))]

    def full(self, value: Atom, lengths: Sequence[Atom], dtype: Any) -> Var:
        return self.emit("full", [value, *lengths], Array(dtype, known(lengths)))

    def zeros_like(self, value: Atom) -> Atom:
        kind = type_of(value)
        if isinstance(kind, Scalar):
            return 0j if is_complex(kind) else 0.0
        return self.emit("full", [0.0, *self.dims(value)], Array(kind.dtype, kind.shape))

    def getitem(self, base: Var, index: Index) -> Var:
        if isinstance(base.type, Array):
            kind = indexing.indexed_type(base.type, index)
        else:
            kind = base.type.element
        pattern, atoms = indexing.split(index)
        return self.emit("getitem", [base, *atoms], kind, pattern)

    def store(self, base: Var, index: Index, value: Atom, how: str = "setitem") -> None:
        pattern, atoms = indexing.split(index)
        self.effect(how, [base, value, *atoms], pattern)

    def alloc(self, element: Type, count: Atom, zeroed: bool = False) -> Var:
        return self.emit("zeros" if zeroed else "alloc", [count], Pointer(element))

    def new_list(self, element: Type, items: Sequence[Atom] = ()) -> Var:
        return self.emit("list", items, ListOf(element))

    def transpose(self, array: Var, axes: Sequence[int]) -> Var:
        if list(axes) == sorted(axes):
            return array
        kind = Array(array.type.dtype, tuple(array.type.shape[k] for k in axes), "any")
        return self.emit("transpose", [array], kind, tuple(axes))

    def reshape(self, array: Var, lengths: Sequence[Atom]) -> Var:
        return self.emit("reshape", [array, *lengths], Array(array.type.dtype, known(lengths)))

    def broadcast(self, value: Atom, lengths: Sequence[Atom]) -> Var:
        kind = Array(type_of(value).dtype, known(lengths), "any")
        return self.emit("broadcast", [value, *lengths], kind)

    def reduce(self, fn: Any, array: Var, axes: Sequence[int]) -> Var:
        dtype = fn(np.ones(1, array.type.dtype)).dtype
        if not is_supported(dtype):
            raise NotTyped(f"a sum of {array.type.dtype}")
        shape = tuple(n for axis, n in enumerate(array.type.shape) if axis not in axes)
        kind = Array(dtype, shape, fresh_layout(array.type)) if shape else Scalar(dtype)
        return self.emit("reduce", [array], kind, Reduction(fn, tuple(sorted(axes))))

    def matmul(self, a: Var, b: Var, careful: bool = False) -> Var:
        """With `careful`, zero times infinity or NaN is zero."""
        dtype = np.result_type(a.type.dtype, b.type.dtype)
        shape = a.type.shape[:-1] + b.type.shape[1:]
        kind = Array(dtype, shape) if shape else Scalar(dtype)
        return self.emit("matmul", [a, b], kind, Products.CAREFUL if careful else None)

    def solve(self, a: Var, b: Var) -> Var:
        return self.emit("solve", [a, b], Array(b.type.dtype, b.type.shape))

    def check(self, holds: Atom, error: type[BaseException], message: str) -> None:
        if isinstance(holds, Var):
            if ("check", holds) not in self._shared:
                self._shared["check", holds] = holds
                self.effect("check", [holds], Failure(error, message))
        elif not holds:
            self.effect("check", [False], Failure(error, message))

    def undefined(self, kind: Type) -> Var:
        """A placeholder for a path on which nothing reads the value."""
        return self.emit("undefined", [], kind)

    def nonnegative(self, value: Atom, error: type[BaseException], message: str) -> None:
        """A check of an index, in a form that can be moved out of a loop."""
        if ("nonnegative", value) not in self._shared:
            self._shared["nonnegative", value] = value
            self.effect("nonnegative", [value], Failure(error, message))


def redirect(
    b: Builder, block: Block, pointers: Collection[Var], to: Callable[[Var, Atom], tuple[Var, Atom]]
) -> None:
    """Send each access through `pointers` to the pointer and index that `to` builds for it."""
    ops, block.ops = block.ops, []
    with b.inside(block):
        for op in ops:
            for inner in op.blocks:
                redirect(b, inner, pointers, to)
            if op.name in (*ACCESSES, "product") and op.args[0] in pointers:
                k, args = PRODUCT_OFFSET if op.name == "product" else -1, list(op.args)
                args[0], args[k] = to(args[0], args[k])
                op.args = tuple(args)
            b.add(op)

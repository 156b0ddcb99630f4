"""Translates the text of a kernel to LLVM IR.

Numba's own front end takes time that grows faster than the text, and cannot say that a loop's
trips are independent. The subset is small enough to translate in one walk.
"""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import operator
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.core.cgutils import ir

from adcompiler.runtime.native import arena, arithmetic, words
from adcompiler.runtime.native.arithmetic import I1, I8, I64, REGISTERS, Value, converted, number

OUT_OF_MEMORY = -1
LARGEST_ON_STACK = 64  # entries
OPERATORS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod"},
    **{ast.FloorDiv: "floordiv", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor"},
    **{ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.UAdd: "pos"},
    **{ast.Invert: "invert", ast.Not: "not_", ast.Pow: "pow", ast.Eq: "eq", ast.NotEq: "ne"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
}
ALLOCATORS = words.alloc, words.zeros, words.scratch, words.zeroed_scratch


@dataclass(frozen=True)
class Array:
    """An argument or result of a kernel."""

    data: Value
    dtype: Any
    shape: list[Value]


def stored_type(element: Any) -> Any:
    if isinstance(element, words.pointer):
        return stored_type(element.element).as_pointer()
    if isinstance(element, words.listof):
        return I64.as_pointer()
    if element in (np.float64, np.float32):
        return ir.DoubleType() if element is np.float64 else ir.FloatType()
    return ir.IntType(8 * np.dtype(element).itemsize)


def register_type(kind: Any) -> Any:
    return REGISTERS.get(kind) or stored_type(kind)


def width(element: Any) -> int:
    return 8 if isinstance(element, words.pointer | words.listof) else np.dtype(element).itemsize


@functools.cache
def _tree(fn: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(fn))).body[0]


class Translator:
    """Fills in one LLVM function. A name is a `Value`'s slot, an `Array`, or a constant."""

    def __init__(self, function: Any, scope: dict[str, Any]) -> None:
        self.function, self.scope = function, scope
        self.entry = ir.IRBuilder(function.append_basic_block("entry"))
        self.b = ir.IRBuilder(function.append_basic_block("start"))
        self.slots: dict[str, Any] = {}
        self.arena: Any = None
        self.returned: Any = None
        self._accesses: list[Any] = []
        self._capacities: list[Any] = []

    def finish(self) -> None:
        self.entry.branch(self.function.basic_blocks[1])

    def slot(self, kind: Any, first: Any = None) -> Any:
        slot = self.entry.alloca(kind)
        if first is not None:
            self.entry.store(first, slot)
        return slot

    def run(self, statements: list[Any]) -> None:
        for node in statements:
            getattr(self, f"_{type(node).__name__}")(node)

    def bind(self, name: str, value: Any) -> None:
        if isinstance(value, Array | tuple):
            self.slots[name] = value
            return
        value = self.as_value(value)
        if name not in self.slots:
            self.slots[name] = Value(self.slot(register_type(value.type)), value.type)
        slot = self.slots[name]
        self.b.store(
            (converted(self.b, value, slot.type) if slot.type in REGISTERS else value).ir, slot.ir
        )

    def as_value(self, value: Any) -> Value:
        return (
            value
            if isinstance(value, Value)
            else number(value.item() if isinstance(value, np.generic) else value)
        )

    def scalar(self, node: Any, kind: Any) -> Any:
        return converted(self.b, self.as_value(self.evaluate(node)), kind).ir

    def _Pass(self, node: Any) -> None:
        pass

    def _Expr(self, node: Any) -> None:
        self.evaluate(node.value)

    def _Assign(self, node: Any) -> None:
        self._assign(node.targets[0], self.evaluate(node.value))

    def _AugAssign(self, node: Any) -> None:
        if isinstance(node.target, ast.Name):
            self._assign(node.target, self.evaluate(ast.BinOp(node.target, node.op, node.value)))
            return
        amount = self.evaluate(node.value)
        address, element = self._address(node.target)
        self._store(
            address, element, self.apply(_operator(node.op), [self._load(address, element), amount])
        )

    def _assign(self, target: Any, value: Any) -> None:
        if isinstance(target, ast.Tuple):
            for part, item in zip(target.elts, value, strict=True):
                self._assign(part, item)
        elif isinstance(target, ast.Name):
            self.bind(target.id, value)
        else:
            self._store(*self._address(target), value)

    def _If(self, node: Any) -> None:
        with self.b.if_else(self.scalar(node.test, bool)) as (then, otherwise):
            with then:
                self.run(node.body)
            with otherwise:
                self.run(node.orelse)

    def _While(self, node: Any) -> None:
        test, body, after = (self.function.append_basic_block(n) for n in ("while", "trip", "done"))
        self.b.branch(test)
        self.b.position_at_end(test)
        self.b.cbranch(self.scalar(node.test, bool), body, after)
        self.b.position_at_end(body)
        self.run(node.body)
        self.b.branch(test)
        self.b.position_at_end(after)

    def _For(self, node: Any) -> None:
        b, given = self.b, node.iter.args
        step = self.evaluate(given[2]) if len(given) == 3 else 1
        start, stop = [I64(0), *(self.scalar(bound, int) for bound in given[:2])][-2:]
        body, after = (self.function.append_basic_block(n) for n in ("trip", "done"))
        test, before, first_access = "<" if step > 0 else ">", b.block, len(self._accesses)
        b.cbranch(b.icmp_signed(test, start, stop), body, after)
        b.position_at_end(body)
        index = b.phi(I64)
        self.bind(node.target.id, Value(index, int))
        self.run(node.body)
        following = b.add(index, I64(step), flags=["nsw"])
        index.add_incoming(start, before)
        index.add_incoming(following, b.block)
        latch = b.cbranch(b.icmp_signed(test, following, stop), body, after)
        is_independent = self.evaluate(node.iter.func) is words.independent
        self._describe_loop(latch, self._accesses[first_access:] if is_independent else None)
        b.position_at_end(after)

    def _describe_loop(self, latch: Any, independent: list[Any] | None) -> None:
        module = self.function.module
        # Unrolling by a count that is not known multiplies compile time, and gains little.
        hints = [module.add_metadata(["llvm.loop.unroll.runtime.disable"])]
        if independent is not None:
            group = _distinct(module, [])
            for access in independent:
                access.set_metadata("llvm.access.group", group)
            hints.append(module.add_metadata(["llvm.loop.parallel_accesses", group]))
        loop = _distinct(module, hints)
        loop.operands = (loop, *loop.operands)
        latch.set_metadata("llvm.loop", loop)

    def _Return(self, node: Any) -> None:
        self.returned = node.value and self.evaluate(node.value)
        if isinstance(self.returned, tuple):
            return  # a kernel's results, which its caller passes on
        if self.returned is None:
            self.b.ret_void()
        else:
            wanted = next(k for k, r in REGISTERS.items() if r == self.function.ftype.return_type)
            self.b.ret(converted(self.b, self.as_value(self.returned), wanted).ir)

    def evaluate(self, node: Any) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name in self.slots:
                slot = self.slots[name]
                return Value(self.b.load(slot.ir), slot.type) if isinstance(slot, Value) else slot
            case ast.Name(name):
                return self.scope[name] if name in self.scope else getattr(builtins, name)
            case ast.Attribute(owner, name):
                return getattr(self.evaluate(owner), name)
            case ast.Tuple(items):
                return tuple(map(self.evaluate, items))
            case ast.Subscript(owner, index):
                if isinstance(base := self.evaluate(owner), tuple | list):
                    return base[self.evaluate(index)]
                return self._load(*self._item(base, self.scalar(index, int)))
            case ast.BinOp(left, symbol, right):
                return self.apply(_operator(symbol), [self.evaluate(left), self.evaluate(right)])
            case ast.UnaryOp(symbol, operand):
                return self.apply(_operator(symbol), [self.evaluate(operand)])
            case ast.Compare(left, symbols, others):
                sides = list(map(self.evaluate, (left, *others)))
                tests = [self.apply(_operator(s), sides[k : k + 2]) for k, s in enumerate(symbols)]
                return self._joined(operator.and_, tests)
            case ast.BoolOp(symbol, operands):  # with no short circuit
                join = operator.and_ if isinstance(symbol, ast.And) else operator.or_
                return self._joined(join, [Value(self.scalar(x, bool), bool) for x in operands])
            case ast.IfExp(test, first, second):  # likewise
                return self.apply(np.where, list(map(self.evaluate, (test, first, second))))
        return self.apply(self.evaluate(node.func), list(map(self.evaluate, node.args)))

    def _joined(self, fn: Any, values: list[Any]) -> Any:
        return functools.reduce(lambda a, b: self.apply(fn, [a, b]), values)

    def apply(self, fn: Any, args: list[Any]) -> Any:
        if isinstance(fn, words.Word) and hasattr(self, method := f"_{fn.usage.partition('(')[0]}"):
            return getattr(self, method)(*args)
        if fn in ALLOCATORS:
            return self._allocated(fn, *args)
        if fn is len:
            return Value(self.b.load(self.b.gep(args[0].ir, [I64(arena.LENGTH)])), int)
        if fn is np.int8:
            return Value(self.b.trunc(self.as_value(args[0]).ir, I8), np.int8)
        is_exact = (
            fn in (words.pointer, words.listof, ord, operator.neg)
            or "runtime" in self.scope["__name__"]
            and getattr(fn, "__module__", "") == "_operator"
        )
        if is_exact and not any(isinstance(arg, Value) for arg in args):
            return fn(*args)
        values = list(map(self.as_value, args))
        fn = np.power if fn is operator.pow else fn
        body = arithmetic.written_form(fn, values) or fn
        if inspect.isfunction(body) and body not in (arithmetic.times, arithmetic.unordered_add):
            return self.call(body, values)
        return arithmetic.applied(self.b, fn, values)

    def call(self, fn: Any, args: list[Value]) -> Any:
        """Call one of the run time's functions, translating it on first use."""
        tree, module = _tree(fn), self.function.module
        kinds = [getattr(builtins, getattr(p.annotation, "id", ""), None) for p in tree.args.args]
        args = [converted(self.b, a, k) if k else a for a, k in zip(args, kinds, strict=True)]
        result = getattr(builtins, getattr(tree.returns, "id", ""), None)
        if (callee := module.globals.get(name := f"adcompiler.{fn.__name__}")) is None:
            returns = REGISTERS[result] if result else ir.VoidType()
            callee = ir.Function(module, ir.FunctionType(returns, [a.ir.type for a in args]), name)
            callee.linkage = "internal"
            callee.attributes.add("alwaysinline" if result is float else "noinline")
            inner = Translator(callee, fn.__globals__)
            for param, given, value in zip(tree.args.args, args, callee.args, strict=True):
                inner.bind(param.arg, Value(value, given.type))
            inner.run(tree.body)
            if not inner.b.block.is_terminated:
                inner.b.unreachable() if result else inner.b.ret_void()
            inner.finish()
        return Value(self.b.call(callee, [arg.ir for arg in args]), result)

    def _address(self, node: Any) -> tuple[Any, Any]:
        return self._item(self.evaluate(node.value), self.scalar(node.slice, int))

    def _item(self, base: Value, index: Any) -> tuple[Any, Any]:
        items, element = base.ir, base.type.element
        if isinstance(base.type, words.listof):
            address = self.b.load(self.b.gep(items, [I64(arena.ITEMS)]))
            items = self.b.inttoptr(address, stored_type(element).as_pointer())
        return self.b.gep(items, [index], inbounds=True), element

    def _load(self, address: Any, element: Any) -> Value:
        self._accesses.append(value := self.b.load(address))
        if isinstance(element, words.pointer | words.listof):
            return Value(value, element)
        kind = np.dtype(element).kind
        if kind == "f":
            return Value(self.b.fpext(value, REGISTERS[float]), float)
        if kind == "b":
            return Value(self.b.icmp_unsigned("!=", value, I8(0)), bool)
        return Value((self.b.sext if kind == "i" else self.b.zext)(value, I64), int)

    def _store(self, address: Any, element: Any, item: Any) -> None:
        value, kind = self.as_value(item), stored_type(element)
        if isinstance(element, words.pointer | words.listof):
            raw = value.ir
        elif np.dtype(element).kind == "f":
            raw = self.b.fptrunc(converted(self.b, value, float).ir, kind)
        else:
            raw = self.b.trunc(converted(self.b, value, int).ir, kind)
        self._accesses.append(self.b.store(raw, address))

    def _require(self, holds: Any, failure: int) -> None:
        with self.b.if_then(
            self.b.not_(converted(self.b, self.as_value(holds), bool).ir), likely=False
        ):
            self.b.ret(I64(failure + 1 if failure != OUT_OF_MEMORY else OUT_OF_MEMORY))

    def _take(self, element: Any, count: Any) -> Any:
        """New memory. The function in between tells LLVM that it overlaps nothing else."""
        b, module, byte = self.b, self.function.module, I8.as_pointer()
        if (fresh := module.globals.get("adcompiler.fresh")) is None:
            fresh = ir.Function(
                module, ir.FunctionType(byte, [self.arena.ir.type, I64]), "adcompiler.fresh"
            )
            fresh.linkage = "internal"
            fresh.attributes.add("noinline")
            fresh.return_value.add_attribute("noalias")
            inner = Translator(fresh, self.scope)
            address = inner.call(
                arena.take, [Value(fresh.args[0], self.arena.type), Value(fresh.args[1], int)]
            )
            module.globals["adcompiler.take"].attributes.discard("noinline")
            inner.b.ret(inner.b.inttoptr(address.ir, byte))
            inner.finish()
        size = b.select(
            b.icmp_unsigned("<", count, I64(1 << 56)), b.mul(count, I64(width(element))), I64(-1)
        )
        memory = b.call(fresh, [self.arena.ir, size])
        self._require(Value(b.icmp_unsigned("!=", memory, byte(None)), bool), OUT_OF_MEMORY)
        return b.bitcast(memory, stored_type(element).as_pointer())

    def _allocated(self, word: Any, element: Any, length: Any) -> Value:
        b, count, kind = self.b, self.as_value(length).ir, stored_type(element)
        if word in (words.alloc, words.zeros):
            memory = self._take(element, count)
        elif isinstance(length, int) and length <= LARGEST_ON_STACK:
            memory = b.bitcast(self.slot(ir.ArrayType(kind, length)), kind.as_pointer())
        else:
            kept, capacity = self.slot(kind.as_pointer()), self.slot(I64, I64(-1))
            self._capacities.append(capacity)
            with b.if_then(b.icmp_signed(">", count, had := b.load(capacity)), likely=False):
                doubled = b.shl(had, I64(1))
                b.store(
                    room := b.select(b.icmp_signed(">", doubled, count), doubled, count), capacity
                )
                b.store(self._take(element, room), kept)
            memory = b.load(kept)
        if word in (words.zeros, words.zeroed_scratch):
            clear = b.module.declare_intrinsic("llvm.memset", [I8.as_pointer(), I64])
            b.call(
                clear,
                [
                    b.bitcast(memory, I8.as_pointer()),
                    I8(0),
                    b.mul(count, I64(width(element))),
                    I1(0),
                ],
            )
        return Value(memory, words.pointer(element))

    def _mark(self) -> tuple[Any, ...]:
        fields = arena.CURSOR, arena.END, arena.CHUNKS, arena.EXTRA
        return len(self._capacities), [self._load(*self._item(self.arena, I64(k))) for k in fields]

    def _release(self, mark: tuple[Any, ...]) -> None:
        self.call(arena.rewind, [self.arena, *mark[1]])
        for capacity in self._capacities[mark[0] :]:
            self.b.store(I64(-1), capacity)

    def _new_list(self, element: Any) -> Value:
        return Value(self._allocated(words.zeros, np.int64, 3).ir, words.listof(element))

    def _append(self, items: Value, item: Any) -> None:
        self._put(items, self.apply(len, [items]), item)

    def _put(self, items: Value, place: Any, item: Any) -> None:
        b, index, header = self.b, self.as_value(place), Value(items.ir, words.pointer(np.int64))
        capacity = b.load(b.gep(items.ir, [I64(arena.CAPACITY)]))
        with b.if_then(b.icmp_signed(">=", index.ir, capacity), likely=False):
            size = number(width(items.type.element))
            self._require(self.call(arena.grow, [self.arena, header, index, size]), OUT_OF_MEMORY)
        self._store(*self._item(items, index.ir), item)
        b.store(b.add(index.ir, I64(1)), b.gep(items.ir, [I64(arena.LENGTH)]))

    def _data(self, array: Array) -> Value:
        return array.data

    def _export(self, items: Value, dtype: Any, *shape: Any) -> Array:
        return Array(items, dtype, list(map(self.as_value, shape)))

    def _null(self, kind: Any) -> Value:
        return Value(stored_type(kind)(None), kind)

    def _at_address(self, element: Any, address: Value) -> Value:
        return Value(
            self.b.inttoptr(address.ir, stored_type(element).as_pointer()), words.pointer(element)
        )

    def _address_of(self, items: Value, index: Any) -> Value:
        return Value(self.b.ptrtoint(self._item(items, self.as_value(index).ir)[0], I64), int)

    def _external(self, name: str, result: Any, *args: Any) -> Value:
        """Addresses are passed as integers, so the call goes through a cast of the function."""
        raw = [self.as_value(arg).ir for arg in args]
        kind = ir.FunctionType(
            stored_type(result) if result else ir.VoidType(), [a.type for a in raw]
        )
        known = self.function.module.globals.get(name) or ir.Function(
            self.function.module, kind, name
        )
        return Value(self.b.call(self.b.bitcast(known, kind.as_pointer()), raw), int)


def _operator(symbol: Any) -> Any:
    return getattr(operator, OPERATORS[type(symbol)])


class _Distinct(ir.MDValue):
    """Metadata that LLVM must not merge with its equals."""

    def descr(self, buf: list[str]) -> None:
        buf.append("distinct ")
        super().descr(buf)

    __hash__, __eq__ = object.__hash__, object.__eq__


def _distinct(module: Any, operands: list[Any]) -> Any:
    return _Distinct(module, operands, name=str(len(module.metadata)))

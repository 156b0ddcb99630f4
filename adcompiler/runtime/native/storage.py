"""Pointers, lists and allocation in a kernel, as LLVM instructions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.runtime.native import arena, words
from adcompiler.runtime.native.arena import OUT_OF_MEMORY
from adcompiler.runtime.native.arithmetic import (
    F64,
    I1,
    I8,
    I64,
    REGISTERS,
    Value,
    as_value,
    converted,
)
from adcompiler.runtime.native.foreign import PREFIX, Entrywise
from adcompiler.runtime.native.internals import declared, ir

LARGEST_ON_STACK = 256  # entries
WORDS = words.pointer(np.int64)


@dataclass(frozen=True)
class Array:
    """An argument or result of a kernel."""

    data: Value
    shape: list[Value]


def stored_type(element: Any) -> Any:
    if isinstance(element, words.pointer):
        return stored_type(element.element).as_pointer()
    if isinstance(element, words.listof):
        return I64.as_pointer()
    if element in (np.float64, np.float32):
        return F64 if element is np.float64 else ir.FloatType()
    return ir.IntType(8 * np.dtype(element).itemsize)


def register_type(kind: Any) -> Any:
    return REGISTERS.get(kind) or stored_type(kind)


def _width(element: Any) -> int:
    return 8 if isinstance(element, words.pointer | words.listof) else np.dtype(element).itemsize


class Storage:
    """The part of a translator that knows memory. `word_x` carries out the word `x`."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.entry = ir.IRBuilder(function.append_basic_block("entry"))
        self.b = ir.IRBuilder(function.append_basic_block("start"))
        self.arena: Any = None
        self.is_large = False
        self.callbacks: list[Any] = []
        self.statuses: dict[Any, int] = {}  # for each class and message that a check may raise
        self.accesses: list[Any] = []
        self._capacities: list[Any] = []

    def call(self, fn: Any, args: list[Any]) -> Value:
        raise NotImplementedError

    def finish(self) -> None:
        self.entry.branch(self.function.basic_blocks[1])

    def slot(self, kind: Any, first: Any = None) -> Any:
        slot = self.entry.alloca(kind)
        if first is not None:
            self.entry.store(first, slot)
        return slot

    def item(self, base: Value, index: Any) -> tuple[Any, Any]:
        """The address and type of an item."""
        items, element = base.ir, base.type.element
        if isinstance(base.type, words.listof):
            address = self.b.load(self.b.gep(items, [I64(arena.ITEMS)]))
            items = self.b.inttoptr(address, stored_type(element).as_pointer())
        return self.b.gep(items, [as_value(index).ir], inbounds=True), element

    def load(self, address: Any, element: Any) -> Value:
        self.accesses.append(value := self.b.load(address))
        if isinstance(element, words.pointer | words.listof):
            return Value(value, element)
        kind = np.dtype(element).kind
        if kind == "f":
            return Value(self.b.fpext(value, F64), float)
        if kind == "b":
            return Value(self.b.icmp_unsigned("!=", value, I8(0)), bool)
        return Value((self.b.sext if kind == "i" else self.b.zext)(value, I64), int)

    def store(self, address: Any, element: Any, item: Any) -> None:
        value, kind = as_value(item), stored_type(element)
        if isinstance(element, words.pointer | words.listof) or value.type is element:
            raw = value.ir
        elif np.dtype(element).kind == "f":
            raw = self.b.fptrunc(converted(self.b, value, float).ir, kind)
        else:
            raw = self.b.trunc(converted(self.b, value, int).ir, kind)
        self.accesses.append(self.b.store(raw, address))

    def stop_if(self, fails: Any, status: Any) -> None:
        with self.b.if_then(fails, likely=False):
            self.b.ret(status)

    def word_require(self, holds: Any, *failure: Any) -> None:
        self.stop_if(self.b.not_(converted(self.b, as_value(holds), bool).ir), self.status(failure))

    def status(self, failure: tuple[Any, ...]) -> Any:
        return failure[0].ir if isinstance(failure[0], Value) else I64(self.statuses[failure])

    def _fresh(self) -> Any:
        """`arena.take` behind a signature that tells LLVM that its memory overlaps nothing."""
        module, byte, name = self.function.module, I8.as_pointer(), "adcompiler.fresh"
        if name not in module.globals:
            fresh = ir.Function(module, ir.FunctionType(byte, [I64.as_pointer(), I64]), name)
            fresh.linkage = "internal"
            fresh.attributes.add("noinline")
            fresh.return_value.add_attribute("noalias")
            inner, (state, size) = type(self)(fresh), fresh.args
            address = inner.call(arena.take, [Value(state, WORDS), Value(size, int)])
            inner.b.ret(inner.b.inttoptr(address.ir, byte))
            inner.finish()
        return module.globals[name]

    def word_alloc(self, element: Any, count: Any) -> Value:
        b, length = self.b, as_value(count).ir
        if isinstance(count, int):
            size = I64(min(count, 1 << 56) * _width(element))
        else:
            fits = b.icmp_unsigned("<", length, I64(1 << 56))
            size = b.select(fits, b.mul(length, I64(_width(element))), I64(-1))
        memory = b.call(self._fresh(), [self.arena.ir, size])
        self.stop_if(b.icmp_unsigned("==", memory, memory.type(None)), I64(OUT_OF_MEMORY))
        return Value(b.bitcast(memory, stored_type(element).as_pointer()), words.pointer(element))

    def word_scratch(self, element: Any, count: Any) -> Value:
        b, kind = self.b, stored_type(element)
        if isinstance(count, int) and count <= LARGEST_ON_STACK:
            memory = self.slot(ir.ArrayType(kind, max(count, 0)))
            memory.align = 32 if count >= 4 else 8  # so that no vector straddles a cache line
            return Value(b.bitcast(memory, kind.as_pointer()), words.pointer(element))
        if self.is_large:  # fewer branches, and no values that live across all of its loops
            cell = Value(self.entry.alloca(I64, 2), WORDS)
            self._capacities.append(cell.ir)
            self.entry.store(I64(-1), cell.ir)
            address = self.call(arena.reuse, [self.arena, cell, count, _width(element)])
            self.stop_if(b.icmp_signed("==", address.ir, I64(0)), I64(OUT_OF_MEMORY))
            return self.word_at_address(element, address)
        kept, capacity = self.slot(kind.as_pointer()), self.slot(I64, I64(-1))
        self._capacities.append(capacity)
        length = as_value(count).ir
        with b.if_then(b.icmp_signed(">", length, had := b.load(capacity)), likely=False):
            doubled = b.shl(had, I64(1))
            b.store(
                room := b.select(b.icmp_signed(">", doubled, length), doubled, length), capacity
            )
            b.store(self.word_alloc(element, Value(room, int)).ir, kept)
        return Value(b.load(kept), words.pointer(element))

    def _cleared(self, memory: Value, count: Any) -> Value:
        b, byte = self.b, I8.as_pointer()
        size = b.mul(as_value(count).ir, I64(_width(memory.type.element)))
        clear = b.module.declare_intrinsic("llvm.memset", [byte, I64])
        b.call(clear, [b.bitcast(memory.ir, byte), I8(0), size, I1(0)])
        return memory

    def word_zeros(self, element: Any, count: Any) -> Value:
        return self._cleared(self.word_alloc(element, count), count)

    def word_zeroed_scratch(self, element: Any, count: Any) -> Value:
        return self._cleared(self.word_scratch(element, count), count)

    def word_mark(self) -> tuple[Any, ...]:
        fields = arena.CURSOR, arena.END, arena.CHUNKS, arena.EXTRA
        return len(self._capacities), [self.load(*self.item(self.arena, k)) for k in fields]

    def word_release(self, mark: tuple[Any, ...]) -> None:
        self.call(arena.rewind, [self.arena, *mark[1]])
        for capacity in self._capacities[mark[0] :]:
            self.b.store(I64(-1), capacity)

    def put_words(self, address: Any, items: Sequence[Value]) -> None:
        for k, item in enumerate(items):
            self.b.store(item.ir, self._word(address, k, item.type))

    def words_at(self, address: Any, kinds: Sequence[Any]) -> tuple[Value, ...]:
        return tuple(Value(self.b.load(self._word(address, k, t)), t) for k, t in enumerate(kinds))

    def _word(self, address: Any, k: int, kind: Any) -> Any:
        return self.b.bitcast(self.b.gep(address, [I64(k)]), register_type(kind).as_pointer())

    def word_record(self, *items: Any) -> Value:
        memory = self.word_alloc(np.int64, len(items))
        self.put_words(memory.ir, list(map(as_value, items)))
        return memory

    def word_fields(self, memory: Value, *kinds: Any) -> tuple[Value, ...]:
        return self.words_at(memory.ir, kinds)

    def word_new_list(self, element: Any) -> Value:
        return Value(self.word_zeros(np.int64, 3).ir, words.listof(element))

    def length(self, items: Value) -> Value:
        return Value(self.b.load(self.b.gep(items.ir, [I64(arena.LENGTH)])), int)

    def word_append(self, items: Value, item: Any) -> None:
        self.word_put(items, self.length(items), item)

    def word_put(self, items: Value, place: Any, item: Any) -> None:
        b, index = self.b, as_value(place)
        capacity = b.load(b.gep(items.ir, [I64(arena.CAPACITY)]))
        with b.if_then(b.icmp_signed(">=", index.ir, capacity), likely=False):
            args = [self.arena, Value(items.ir, WORDS), index, as_value(_width(items.type.element))]
            self.stop_if(b.not_(self.call(arena.grow, args).ir), I64(OUT_OF_MEMORY))
        self.store(*self.item(items, index), item)
        b.store(b.add(index.ir, I64(1)), b.gep(items.ir, [I64(arena.LENGTH)]))

    def word_data(self, array: Array) -> Value:
        return array.data

    def word_export(self, items: Value, *shape: Any) -> Array:
        return Array(items, list(map(as_value, shape)))

    def word_null(self, kind: Any) -> Value:
        return Value(stored_type(kind)(None), kind)

    def word_at_address(self, element: Any, address: Value) -> Value:
        kind = words.pointer(element)
        return Value(self.b.inttoptr(address.ir, stored_type(kind)), kind)

    def word_address_of(self, items: Value, index: Any) -> Value:
        return Value(self.b.ptrtoint(self.item(items, index)[0], I64), int)

    def word_shifted(self, items: Value, count: Any) -> Value:
        return Value(self.b.gep(items.ir, [converted(self.b, as_value(count), int).ir]), items.type)

    def word_width_of(self, items: Value) -> int:
        return _width(items.type.element)

    def word_element_of(self, items: Value) -> Any:
        return items.type.element

    def word_fortran(self, name: str, *args: Any) -> None:
        pointers = (x for x in args if isinstance(getattr(x, "type", None), words.pointer))
        real = next(pointers).type.element

        def reference(arg: Any) -> Value:
            value = as_value(ord(arg) if isinstance(arg, str) else arg)
            if isinstance(value.type, words.pointer):
                return self.word_address_of(value, 0)
            is_letter = isinstance(arg, str) or value.type is np.int8
            element = np.int8 if is_letter else real if value.type is float else np.int32
            self.store(*self.item(cell := self.word_scratch(element, 1), 0), value)
            return self.word_address_of(cell, 0)

        name = name.replace("?", "s" if real is np.float32 else "d")
        self.word_external(PREFIX + name, None, *map(reference, args))

    def entrywise(self, loop: Entrywise, args: list[Any]) -> Value:
        """`function(operands, count, strides, data)`, with a count of one."""
        cells = [self.word_scratch(element, 1) for element in loop.elements]
        header = self.word_scratch(np.int64, 1 + 2 * len(cells))
        for cell, arg in zip(cells, args, strict=False):
            self.store(*self.item(cell, 0), arg)
        addresses = [self.word_address_of(cell, 0) for cell in cells]
        self.put_words(header.ir, list(map(as_value, [*addresses, 1, *[8] * len(cells)])))
        module = self.function.module
        table = module.globals.get(loop.symbol) or ir.GlobalVariable(module, I64, loop.symbol)
        function, data = self.words_at(table, [int, int])
        parts = (self.word_address_of(header, k) for k in (0, len(cells), len(cells) + 1))
        self.word_external(function, None, *parts, data)
        return self.load(*self.item(cells[-1], 0))

    def word_external(self, name: Any, result: Any, *args: Any) -> Value:
        """Addresses are passed as integers, so the call goes through a cast of the function."""
        b, raw = self.b, [as_value(arg).ir for arg in args]
        returns = stored_type(result) if result else ir.VoidType()
        kind = ir.FunctionType(returns, [arg.type for arg in raw])
        if isinstance(name, Value):
            callee = b.inttoptr(name.ir, kind.as_pointer())
        else:
            callee = b.bitcast(declared(b.module, name, kind), kind.as_pointer())
        value = b.call(callee, raw)
        return Value(b.sext(value, I64) if result else value, int)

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
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler.runtime.native import (
    arithmetic,
    callbacks,
    outlines,
    words,
)
from adcompiler.runtime.native.arithmetic import I1, I8, I64, REGISTERS, Value, as_value, converted
from adcompiler.runtime.native.calls import Calls
from adcompiler.runtime.native.foreign import Entrywise
from adcompiler.runtime.native.internals import Distinct, ir
from adcompiler.runtime.native.sources import assigned_in
from adcompiler.runtime.native.storage import Array, register_type
from adcompiler.runtime.native.subroutines import Inner

OPERATORS: dict[Any, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod"},
    **{ast.FloorDiv: "floordiv", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor"},
    **{ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.UAdd: "pos"},
    **{ast.Invert: "invert", ast.Not: "not_", ast.Pow: "pow", ast.Eq: "eq", ast.NotEq: "ne"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
}
FOLDED = (min, max, float, *(getattr(operator, name) for name in OPERATORS.values()))


def _operator(symbol: Any) -> Any:
    return getattr(operator, OPERATORS[type(symbol)])


class Translator(Calls):
    """Fills in one LLVM function. An expression is a `Value`, an `Array`, or a constant."""

    def translate(self, body: list[Any], scope: dict[str, Any], given: dict[str, Any]) -> None:
        self.scope, self.is_large = scope, self.is_kernel and outlines.is_large(body)
        self._assignments.update([*given, *assigned_in(body)])
        for name, value in given.items():
            self.bind(name, value)
        self.run(body)

    def run(self, statements: list[Any]) -> None:
        for node in statements:
            if not self.b.block.is_terminated:
                getattr(self, f"_{type(node).__name__}")(node)

    def bind(self, name: str, value: Any) -> None:
        if self._assignments[name] == 1 or isinstance(value, Array | tuple):
            self.values[name] = value
            return
        value = as_value(value)
        if name not in self.slots:
            self.slots[name] = Value(self.slot(register_type(value.type)), value.type)
        slot = self.slots[name]
        self.b.store(converted(self.b, value, slot.type).ir, slot.ir)

    def scalar(self, node: Any, kind: Any) -> Any:
        return converted(self.b, as_value(self.evaluate(node)), kind).ir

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
        amount, place = self.evaluate(node.value), self._place(node.target)
        self.store(*place, self.apply(_operator(node.op), [self.load(*place), amount]))

    def _assign(self, target: Any, value: Any) -> None:
        if isinstance(target, ast.Tuple):
            for part, item in zip(target.elts, value, strict=True):
                self._assign(part, item)
        elif isinstance(target, ast.Name):
            self.bind(target.id, value)
        else:
            self.store(*self._place(target), value)

    def _place(self, node: Any) -> tuple[Any, Any]:
        return self.item(self.evaluate(node.value), self.evaluate(node.slice))

    def _If(self, node: Any) -> None:
        test = self.evaluate(node.test)
        if not isinstance(test, Value) and not self.is_kernel:
            self.run(node.body if test else node.orelse)
            return
        with self.b.if_else(converted(self.b, as_value(test), bool).ir) as (then, otherwise):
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
        self._look_for_interrupts()
        self._describe(self.b.branch(test), None)
        self.b.position_at_end(after)

    def _For(self, node: Any) -> None:
        word, given = self.evaluate(node.iter.func), node.iter.args
        if word is words.in_threads:
            self._in_threads(node)
            return
        if self.is_large and outlines.is_outlined(node):
            self._outlined(node)
            return
        step = self.evaluate(given[2]) if len(given) == 3 else 1
        start, stop = [I64(0), *(self.scalar(bound, int) for bound in given[:2])][-2:]

        def trip(index: Value) -> None:
            self.bind(node.target.id, index)
            before = self._long_steps
            self.run(node.body)
            if self._long_steps > before:
                self._look_for_interrupts()

        self._loop(start, stop, step, trip, word is words.independent)
        self._long_steps += 1
        while self._expected:
            failed, status = self._expected.pop(0)
            self.stop_if(self.b.load(failed), status)

    def word_expect(self, holds: Any, *failure: Any) -> None:
        """A loop with an exit in the middle cannot vectorise."""
        failed = self.slot(I1, I1(0))
        fails = self.b.not_(converted(self.b, as_value(holds), bool).ir)
        self.b.store(self.b.or_(self.b.load(failed), fails), failed)
        self._expected.append((failed, self.status(failure)))

    def _loop(
        self, start: Any, stop: Any, step: Any, trip: Callable[[Value], None], independent: bool
    ) -> None:
        b, first_access = self.b, len(self.accesses)
        body, after = (self.function.append_basic_block(n) for n in ("trip", "done"))
        test, before = ">" if isinstance(step, int) and step < 0 else "<", b.block
        b.cbranch(b.icmp_signed(test, start, stop), body, after)
        b.position_at_end(body)
        index = b.phi(I64)
        trip(Value(index, int))
        following = b.add(index, as_value(step).ir, flags=["nsw"])
        index.add_incoming(start, before)
        index.add_incoming(following, b.block)
        latch = b.cbranch(b.icmp_signed(test, following, stop), body, after)
        if self.is_kernel or independent:
            self._describe(latch, self.accesses[first_access:] if independent else None)
        b.position_at_end(after)

    def _describe(self, latch: Any, independent: list[Any] | None) -> None:
        module = self.function.module
        # Unrolling and interleaving multiply compile time, and slow short loops down.
        hints = [
            module.add_metadata(["llvm.loop.unroll.disable"]),
            module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(1)]),
        ]
        if independent is not None:
            group = Distinct(module, [])
            for access in independent:
                access.set_metadata("llvm.access.group", group)
            hints.append(module.add_metadata(["llvm.loop.parallel_accesses", group]))
        latch.set_metadata("llvm.loop", Distinct(module, hints, is_loop=True))

    def _Return(self, node: Any) -> None:
        self.returned = node.value and self.evaluate(node.value)
        if self.is_kernel:
            return  # its caller passes the results on
        if self.returned is None:
            self.b.ret_void()
        else:
            wanted = next(k for k, r in REGISTERS.items() if r == self.function.ftype.return_type)
            self.b.ret(converted(self.b, as_value(self.returned), wanted).ir)

    def evaluate(self, node: Any) -> Any:
        match node:
            case ast.Name(name) if name in self.slots:
                return Value(self.b.load(self.slots[name].ir), self.slots[name].type)
            case ast.Name(name):
                found = self.values if name in self.values else self.scope
                return found[name] if name in found else getattr(builtins, name)
            case ast.Constant(value):
                return value
            case ast.BinOp(left, symbol, right):
                return self.apply(_operator(symbol), [self.evaluate(left), self.evaluate(right)])
            case ast.Subscript(owner, index):
                if isinstance(base := self.evaluate(owner), tuple | list):
                    return base[self.evaluate(index)]
                return self.load(*self.item(base, self.evaluate(index)))
            case ast.Attribute(owner, name):
                return getattr(self.evaluate(owner), name)
            case ast.Tuple(items):
                return tuple(map(self.evaluate, items))
            case ast.UnaryOp(symbol, operand):
                return self.apply(_operator(symbol), [self.evaluate(operand)])
            case ast.Compare(left, symbols, others):
                sides = list(map(self.evaluate, (left, *others)))
                tests = [self.apply(_operator(s), sides[k : k + 2]) for k, s in enumerate(symbols)]
                return self._joined(operator.and_, tests)
            case ast.BoolOp(symbol, operands):  # of truth values, with no short circuit
                join = operator.and_ if isinstance(symbol, ast.And) else operator.or_
                return self._joined(join, list(map(self.evaluate, operands)))
            case ast.IfExp(test, first, second):  # likewise
                if not isinstance(holds := self.evaluate(test), Value) and not self.is_kernel:
                    return self.evaluate(first if holds else second)
                return self.apply(np.where, [holds, self.evaluate(first), self.evaluate(second)])
        return self.apply(self.evaluate(node.func), list(map(self.evaluate, node.args)))

    def _joined(self, fn: Any, tests: list[Any]) -> Any:
        if any(test is (deciding := fn is operator.or_) for test in tests):
            return deciding
        return functools.reduce(lambda a, b: self.apply(fn, [a, b]), tests)

    def apply(self, fn: Any, args: list[Any]) -> Any:
        if isinstance(fn, words.Word) and hasattr(self, method := f"word_{fn.name}"):
            return getattr(self, method)(*args)
        if isinstance(fn, callbacks.Callback):
            return self._called_back(fn, args)
        if isinstance(fn, Inner):
            return self._invoked(fn, args)
        if isinstance(fn, Entrywise):
            return self.entrywise(fn, args)
        if fn is len:
            return self.length(*args)
        if fn is np.int8:
            return Value(self.b.trunc(as_value(args[0]).ir, I8), np.int8)
        # A kernel's own arithmetic is left to the machine, which never raises.
        folds = fn in (words.pointer, words.listof, ord, operator.neg)
        if folds or (not self.is_kernel and fn in FOLDED):
            if not any(isinstance(arg, Value) for arg in args):
                return fn(*args)
        fn = np.power if fn is operator.pow else fn
        body = arithmetic.written_form(fn, args) or fn
        if inspect.isfunction(body) and body not in arithmetic.INSTRUCTION_LIKE:
            self._long_steps += body not in arithmetic.INLINED
            return self.call(body, args)
        return arithmetic.applied(self.b, fn, list(map(as_value, args)))

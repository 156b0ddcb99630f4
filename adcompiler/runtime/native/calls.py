"""The part of a translator that makes further functions, and calls them or the interpreter."""

from __future__ import annotations

import ast
import copy
import hashlib
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler.runtime.native import (
    arena,
    arithmetic,
    callbacks,
    interrupts,
    outlines,
    threads,
    words,
)
from adcompiler.runtime.native.arena import RAISED, TOO_DEEP
from adcompiler.runtime.native.arithmetic import I64, REGISTERS, Value, as_value, converted
from adcompiler.runtime.native.internals import ir
from adcompiler.runtime.native.sources import tree_of
from adcompiler.runtime.native.storage import WORDS, Storage, register_type
from adcompiler.runtime.native.subroutines import STACK_BYTES, Inner


def _annotated(annotation: Any) -> Any:
    return {"float": float, "int": int, "bool": bool}.get(getattr(annotation, "id", ""))


def _reporting(worker: Any) -> Any:
    """`worker`, which now also says in its task when it has ended, in whatever way."""
    function = ir.Function(worker.module, worker.ftype, worker.module.get_unique_name("task"))
    function.linkage = "internal"
    b, (task,) = ir.IRBuilder(function.append_basic_block()), function.args
    status = b.call(worker, [task])
    b.store_atomic(I64(1), b.gep(task, [I64(threads.DONE)]), "release", 8)
    b.ret(status)
    return function


class Calls(Storage):
    """`Translator` supplies the methods that are left open here."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self.scope: dict[str, Any] = {}
        self.is_kernel = False  # rather than one of the run time's own functions
        self.is_inner = False
        self.values: dict[str, Any] = {}  # of the names that are assigned once
        self.slots: dict[str, Value] = {}
        self.returned: Any = None
        self._expected: list[tuple[Any, Any]] = []
        self._long_steps = 0  # loops and calls so far, whose time has no small bound
        self._assignments: Counter[str] = Counter()

    def translate(self, body: list[Any], scope: dict[str, Any], given: dict[str, Any]) -> None:
        raise NotImplementedError

    def evaluate(self, node: Any) -> Any:
        raise NotImplementedError

    def bind(self, name: str, value: Any) -> None:
        raise NotImplementedError

    def _loop(
        self, start: Any, stop: Any, step: Any, trip: Callable[[Value], None], independent: bool
    ) -> None:
        raise NotImplementedError

    def _look_for_interrupts(self) -> None:
        """At the end of a trip of a loop that may be long."""
        if not self.is_kernel:
            return
        b = self.b
        if self.is_inner:  # its own slots would start afresh at each call
            left, count = (self.item(self.arena, k)[0] for k in (arena.LEFT, arena.COUNT))
        else:
            left, count = (self.slot(I64, I64(interrupts.FIRST_COUNT)) for _ in range(2))
        b.store(rest := b.sub(b.load(left), I64(1)), left)
        with b.if_then(b.icmp_signed("==", rest, I64(0)), likely=False):
            more = self.call(interrupts.next_count, [self.arena, Value(b.load(count), int)]).ir
            more.callee.attributes.add("argmemonly")  # so that values may stay in registers
            self.stop_if(b.icmp_signed("==", more, I64(0)), I64(RAISED))
            b.store(more, left)
            b.store(more, count)

    def _outlined(self, node: Any) -> None:
        """`status = loop(results, *arguments)`"""
        outline = outlines.Outline(
            node,
            lambda name: name in self.values or name in self.slots,
            lambda failure: self.statuses[tuple(map(self.evaluate, failure))],
        )
        given = {name: as_value(self.evaluate(value)) for name, value in outline.given.items()}
        kinds, module = [given[name].type for name in outline.changed], self.function.module
        text = ast.dump(outline.loop) + repr([(k, v.type) for k, v in given.items()])
        if (name := f"loop.{hashlib.sha256(text.encode()).hexdigest()[:32]}") not in module.globals:
            params = [I64.as_pointer(), *(value.ir.type for value in given.values())]
            function = ir.Function(module, ir.FunctionType(I64, params), name)
            function.linkage = "internal"
            function.attributes.add("noinline")
            t, (out, *args) = type(self)(function), function.args
            t.is_kernel = True
            pairs = zip(given.items(), args, strict=True)
            t.translate([outline.loop], self.scope, {k: Value(x, v.type) for (k, v), x in pairs})
            t.put_words(out, [t.evaluate(ast.Name(k)) for k in outline.changed])
            t.b.ret(I64(0))
            t.finish()
        out = self.entry.alloca(I64, len(kinds)) if kinds else I64.as_pointer()(None)
        status = self.b.call(module.globals[name], [out, *(value.ir for value in given.values())])
        if outline.may_fail:
            self.stop_if(self.b.icmp_signed("!=", status, I64(0)), status)
        for variable, value in zip(
            outline.changed.values(), self.words_at(out, kinds), strict=True
        ):
            self.bind(variable, value)
        self._long_steps += 1

    def _in_threads(self, node: Any) -> None:
        """The body becomes a function, which reads this one's variables from a block of words."""
        b, module = self.b, self.function.module
        read = {n.id: n for part in node.body for n in ast.walk(part) if isinstance(n, ast.Name)}
        given = {
            k: self.evaluate(n) for k, n in read.items() if k in self.values or k in self.slots
        }
        given.pop(node.target.id, None)
        passed = {name: value for name, value in given.items() if isinstance(value, Value)}
        shared = b.bitcast(self.slot(ir.ArrayType(I64, len(passed))), I64.as_pointer())
        kind = ir.FunctionType(I64, [I64.as_pointer()])
        worker = ir.Function(module, kind, module.get_unique_name("worker"))
        worker.linkage = "internal"
        inner = type(self)(worker)
        inner.statuses, inner.callbacks = self.statuses, self.callbacks
        task = Value(worker.args[0], WORDS)
        source, state, first, stride, count = (inner.load(*inner.item(task, k)) for k in range(5))
        inner.is_kernel, inner.arena = True, inner.word_at_address(np.int64, state)
        theirs = inner.word_at_address(np.int64, source).ir
        for k, (name, value) in enumerate(passed.items()):
            pointer = value.ir.type.as_pointer()
            b.store(value.ir, b.bitcast(b.gep(shared, [I64(k)]), pointer))
            word = inner.b.bitcast(inner.b.gep(theirs, [I64(k)]), pointer)
            given[name] = Value(inner.b.load(word), value.type)

        def trip(index: Value) -> None:
            inner.translate(node.body, self.scope, given | {node.target.id: index})

        inner._loop(first.ir, count.ir, stride, trip, False)
        inner.b.ret(I64(0))
        inner.finish()
        addresses = [Value(b.ptrtoint(p, I64), int) for p in (_reporting(worker), shared)]
        pieces = as_value(self.evaluate(node.iter.args[0]))
        status = self.call(threads.run, [self.arena, *addresses, pieces]).ir
        self.stop_if(b.icmp_signed("!=", status, I64(0)), status)

    def _invoked(self, fn: Inner, args: list[Any]) -> tuple[Value, ...]:
        out = self.b.bitcast(self.slot(ir.ArrayType(I64, len(fn.results))), I64.as_pointer())
        given = [converted(self.b, as_value(x), t).ir for x, t in zip(args, fn.params, strict=True)]
        status = self.b.call(self._inner_function(fn), [self.arena.ir, out, *given])
        self.stop_if(self.b.icmp_signed("!=", status, I64(0)), status)
        self._long_steps += 1
        return self.words_at(out, fn.results)

    def _inner_function(self, fn: Inner) -> Any:
        """`status = function(arena, results, *arguments)`"""
        module, name = self.function.module, f"inner.{fn.fn.__name__}"
        if name in module.globals:
            return module.globals[name]
        kinds = [I64.as_pointer(), I64.as_pointer(), *map(register_type, fn.params)]
        function = ir.Function(module, ir.FunctionType(I64, kinds), name)
        function.linkage = "internal"
        function.attributes.add("noinline")
        t, (state, out, *args) = type(self)(function), function.args
        t.is_kernel, t.is_inner, t.arena = True, True, Value(state, WORDS)
        t.statuses, t.callbacks = self.statuses, self.callbacks
        used = t.b.sub(t.load(*t.item(t.arena, arena.STACK)).ir, t.b.ptrtoint(out, I64))
        t.stop_if(t.b.icmp_signed(">", used, I64(STACK_BYTES)), I64(TOO_DEEP))
        t._look_for_interrupts()
        given = dict(zip(fn.names, map(Value, args, fn.params), strict=True))
        t.translate(tree_of(fn.fn).body, fn.fn.__globals__, given)
        pairs = zip(t.returned or (), fn.results, strict=True)
        t.put_words(out, [converted(t.b, as_value(x), kind) for x, kind in pairs])
        t.b.ret(I64(0))
        t.finish()
        return function

    def _called_back(self, fn: callbacks.Callback, args: list[Any]) -> Any:
        sent: list[Any] = [self.callbacks.index(fn), self.arena, *args]
        frame = self.word_scratch(np.int64, max(len(sent), len(fn.gives)))

        def word(k: int, code: str) -> tuple[Any, Any]:
            element = np.float64 if code == "d" else np.int64
            return self.item(self.word_at_address(element, self.word_address_of(frame, k)), 0)

        for k, (code, arg) in enumerate(zip(callbacks.HEAD + fn.takes, sent, strict=True)):
            is_pointer = isinstance(as_value(arg).type, words.pointer)
            self.store(*word(k, code), self.word_address_of(arg, 0) if is_pointer else arg)
        answered = self.call(callbacks.ask, [self.arena, frame, len(sent), len(fn.gives)])
        self.stop_if(self.b.not_(answered.ir), I64(RAISED))
        got = (self.load(*word(k, code)) for k, code in enumerate(fn.gives))
        is_flag = [k.dtype == bool and k.rank is None for k in fn.results for _ in k.codes]
        results = [
            converted(self.b, x, bool) if f else x for x, f in zip(got, is_flag, strict=True)
        ]
        return results[0] if len(results) == 1 else tuple(results)

    def call(self, fn: Any, args: list[Any]) -> Value:
        """Call one of the run time's functions, translating it for the constants that it wants."""
        tree, module = tree_of(fn), self.function.module
        if getattr(fn, "is_inlined", False):  # its accesses must be seen as the loop's own
            here = copy.copy(self)
            here.values, here.slots, here._assignments = {}, {}, Counter()
            names = (param.arg for param in tree.args.args)
            here.translate(tree.body, fn.__globals__, dict(zip(names, args, strict=True)))
            return Value(None, None)
        given, passed = {}, {}
        for param, arg in zip(tree.args.args, args, strict=True):
            if getattr(param.annotation, "id", "") == "Known" and not isinstance(arg, Value):
                given[param.arg] = arg
            else:
                kind, value = _annotated(param.annotation), as_value(arg)
                passed[param.arg] = converted(self.b, value, kind) if kind else value
        result, name = _annotated(tree.returns), f"adcompiler.{fn.__name__}"
        name += "".join(f".{key}_{value}" for key, value in given.items())
        kinds = (getattr(value.type, "element", None) for value in passed.values())
        name += "".join(f".{kind.__name__}" for kind in kinds if isinstance(kind, type))
        if name not in module.globals:
            returns = REGISTERS[result] if result else ir.VoidType()
            kind = ir.FunctionType(returns, [value.ir.type for value in passed.values()])
            callee = ir.Function(module, kind, name)
            callee.linkage = "internal"
            callee.attributes.add(
                "alwaysinline" if result is float or fn in arithmetic.INLINED else "noinline"
            )
            for (key, value), arg in zip(passed.items(), callee.args, strict=True):
                given[key] = Value(arg, value.type)
            inner = type(self)(callee)
            inner.translate(tree.body, fn.__globals__, given)
            if not inner.b.block.is_terminated:
                inner.b.unreachable() if result else inner.b.ret_void()
            inner.finish()
        return Value(self.b.call(module.globals[name], [v.ir for v in passed.values()]), result)

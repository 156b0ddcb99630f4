"""Numba functions on the typed path. `frontend.jitted` says what they mean."""

from __future__ import annotations

import operator
import types
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from adcompiler.frontend.evaluate import arrays, calls, identity, operators, subscripts
from adcompiler.frontend.inputs.gathering import Global
from adcompiler.frontend.inputs.gathering import Path as Route
from adcompiler.frontend.jitted import frozen, functions, internals, rewriting
from adcompiler.frontend.jitted.calls import Body, call_compiled, common_kind
from adcompiler.frontend.jitted.path import Kind, Path, Step, is_same_view
from adcompiler.frontend.python import callbacks, routes, samples
from adcompiler.frontend.python.natures import Nature
from adcompiler.frontend.state.machine import Machine
from adcompiler.frontend.state.spelling import Spelling, Unspellable
from adcompiler.frontend.state.values import (
    Builtin,
    Closure,
    Maybe,
    Missing,
    Rows,
    Scope,
    Value,
    class_at_run_time,
    is_array,
    is_constant,
    is_dict,
    is_list,
    is_numeric,
    is_scalar,
)
from adcompiler.ir import indexing
from adcompiler.ir.attributes import Python
from adcompiler.ir.nodes import Block, NotTyped, Var, type_of, variables, walk
from adcompiler.ir.operations import WRITES, Result
from adcompiler.ir.syntax import BINARY
from adcompiler.ir.types import Scalar
from adcompiler.runtime.errors import SourceError

_SYMBOLS = {fn: symbol for symbol, fn in BINARY.items()}
SMALL_BITS = 31  # of a length or an index, as far as overflow is concerned


@dataclass
class _Notes:
    bits: dict[Var, int] = field(default_factory=dict)
    guarded: set[functions.Function] = field(default_factory=set)
    closures: dict[Body, Closure] = field(default_factory=dict)


_notes: weakref.WeakKeyDictionary[Machine, _Notes] = weakref.WeakKeyDictionary()


def is_compiled(fn: Any) -> bool:
    return internals.is_compiled(fn)


def called(m: Machine, fn: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
    """One that cannot be typed is simply called, if it is handed only numbers, none varied."""
    mark = m.mark()
    try:
        return call_compiled(Typed(m), fn, args, kwargs)
    except NotTyped:
        given, function = (*args, *kwargs.values()), functions.function_of(fn)
        shares_memory = any(map(frozen.arrays_in, function.data_within()))
        if shares_memory or function.fn.__closure__ or not all(map(is_scalar, given)):
            raise
        if routes.is_varied(m, variables(given)):
            raise
        m.undo(mark)
        if (result := callbacks.called(m, Nature.ACTS, fn, args, kwargs)) is Missing.UNBOUND:
            raise
        return result


def step(fn: Any) -> Builtin | None:
    if not isinstance(fn, Step):
        return None
    return Builtin(lambda m, /, *args, **kwargs: fn.run(Typed(m), *args, **kwargs))


class Typed(Path):
    is_typed = True

    def __init__(self, m: Machine) -> None:
        self.m, self.notes = m, _notes.setdefault(m, _Notes())

    def kind(self, value: Value) -> Kind | None:
        while isinstance(value, Maybe):
            value = value.value
        if not is_numeric(value):
            return None
        if type(value) is int and not -(2**63) <= value < 2**63:
            self.m.refuse("an integer that needs more than 63 bits")
        return Kind(type_of(value).dtype, len(value.type.shape) if is_array(value) else None)

    def numba_type(self, value: Value) -> Any:
        if is_numeric(value) and (kind := self.kind(value)):
            is_contiguous = is_array(value) and value.type.layout == "contiguous"
            return internals.type_from(kind, "C" if is_contiguous else "A")
        if isinstance(value, tuple):
            return internals.tuple_type(list(map(self.numba_type, value)), type(value))
        if is_list(value) and (kind := self.entry_kind(value)):
            return internals.list_type(kind)
        return internals.type_of(value) if is_constant(value) else None

    def python_class(self, value: Value) -> type | None:
        kind = type_of(value)
        is_weak = isinstance(kind, Scalar) and kind.origin == "python" and kind.dtype != bool
        return type(kind.dtype.type().item()) if is_weak else None

    def known(self, value: Value) -> Any:
        return value if is_constant(value) else None

    def entry_kind(self, container: Value) -> Kind | None:
        if not is_list(container) and not is_dict(container):
            return None
        content = self.m.read(container)
        if isinstance(content, Rows):
            kind = getattr(content.element, "type", None)
            return Kind(kind.dtype) if isinstance(kind, Scalar) else None
        items = content.values() if isinstance(content, dict) else self.m.definite(content)
        return common_kind(list(map(self.kind, items)))

    def call(self, fn: Any, /, *args: Value, **kwargs: Value) -> Value:
        return calls.call(self.m, fn, args, kwargs)

    def draw(self, fn: Any, like: Any, args: Sequence[Value]) -> Value:
        """Through the log that the dynamic path replays. A trial of `fn` would use up a draw."""
        m, spelling = self.m, Spelling(self.m)
        if not m.target.repeats:
            m.refuse("a random number from Numba's generator")
        try:
            log = spelling.place(m.inputs.log())
            text = f"{log}({', '.join([spelling.of(fn), *spelling.arguments(args, {})])})"
        except Unspellable:
            m.refuse("a random draw with such arguments")
        m.note_effect()
        m.note_detour()
        sample = samples.trial(m, like, args, {})
        return callbacks.typed(m, spelling, "call", Python(text), m.site(fn), sample)

    def is_constant(self, function: functions.Function, args: Sequence[Value]) -> bool:
        return False  # inlined, it is as fast

    def cast(self, value: Value, dtype: np.dtype[Any]) -> Value:
        value = self.m.definite(value)
        if isinstance(value, Var):
            return arrays.astype(self.m, value, dtype, copy=False)
        with np.errstate(all="ignore"):
            number = np.array(value).astype(arrays.dtype_of(self.m, dtype))[()]
        return number.item() if dtype.itemsize >= 8 else number

    def new_list(self, items: Sequence[Value]) -> Value:
        return self.m.new_list(items)

    def store(self, base: Value, index: Value, value: Value) -> None:
        subscripts.store(self.m, self.m.definite(base), index, value)

    def place(self, base: Value, index: Value) -> tuple[Value, ...]:
        base = self.m.definite(base)
        old = self.m.definite(subscripts.load(self.m, base, index))
        return base, index, old, len(self.m.b.block.ops)

    def update(self, op: Any, place: tuple[Value, ...], value: Value) -> None:
        m, (base, index, old, mark), value = self.m, place, self.m.definite(value)
        is_stale = any(o.name in WRITES for o in walk(Block(ops=m.b.block.ops[mark:])))
        if not is_array(base) or (is_stale and self._root(old) is not self._root(base)):
            self.store(base, index, self.in_place(op, old, value))
            return
        if old is not base:
            m.b.definitions[old].derived = True  # it is read again, which checks the index
        subscripts.update(m, base, index, _SYMBOLS[op], lambda: value)

    def in_place(self, op: Any, target: Value, value: Value) -> Value:
        m = self.m
        return operators.in_place(m, _SYMBOLS[op], m.definite(target), m.definite(value))

    def may_overflow(self, op: Any, a: Value, b: Value) -> bool:
        a, b = self.m.definite(a), self.m.definite(b)
        if op is not operator.pow and any(type_of(x).origin == "numpy" for x in (a, b)):
            return False  # NumPy wraps
        if op in (operator.add, operator.sub) and isinstance(a, Var) + isinstance(b, Var):
            return min(self._bits(a), self._bits(b)) > SMALL_BITS + 4  # a counter has room
        return self._bits_of(op, a, b) > 63

    def _bits_of(self, op: Any, a: Value, b: Value) -> int:
        if op in (operator.pow, operator.lshift) and isinstance(b, Var):
            return 64
        bits = self._bits(a)
        if op in (operator.pow, operator.lshift):
            return bits * int(b) if op is operator.pow else bits + int(b)
        if op is operator.mul:
            return bits + self._bits(b)
        return max(bits, self._bits(b)) + (op in (operator.add, operator.sub))

    def _bits(self, atom: Value) -> int:
        """How many an integer may need, without its sign."""
        if not isinstance(atom, Var):
            return int(atom).bit_length()
        if atom not in self.notes.bits:
            self.notes.bits[atom] = self._bits_of_variable(atom)
        return self.notes.bits[atom]

    def _bits_of_variable(self, var: Var) -> int:
        inputs, op = self.m.inputs, self.m.b.definitions.get(var)
        if var.type.dtype.kind not in "iub":
            return 64
        if var in inputs.samples and abs(int(inputs.samples[var])) < 2**SMALL_BITS:
            local = next(leaf.local for leaf in inputs.leaves if leaf.var is var)
            inputs.guard(f"abs(int({local})) < {2**SMALL_BITS}")
            return SMALL_BITS
        if op is None:
            return SMALL_BITS if var.hint == "i" else 64  # the index of a loop
        if op.name in ("dim", "length"):
            return SMALL_BITS
        if op.name == "cast":
            return min(self._bits(op.args[0]), 64)
        if op.name == "map" and (op.attr in _SYMBOLS or op.attr in (max, min)):
            return min(self._bits_of(op.attr, *op.args), 64)
        return min(8 * var.type.dtype.itemsize, 64)

    def _root(self, array: Value) -> Value:
        """The array of which this one is a view, as far as its definition shows."""
        while is_array(array) and (op := self.m.b.definitions.get(array)):
            is_part = op.name == "getitem" and not indexing.is_fancy(indexing.index_of(op))
            if not (is_part or op.declared.result is Result.VIEW) or not is_array(op.args[0]):
                break
            array = op.args[0]
        return array

    def _is_its_own(self, root: Var) -> bool:
        """Whether it is a new array, or an input. Inputs that overlap are never written."""
        if (op := self.m.b.definitions.get(root)) is None:
            return self.m.inputs.root_of(root) is not None
        return is_array(op.args[0]) if op.name == "getitem" else op.declared.result is Result.NEW

    def may_overlap(self, target: Value, operand: Value) -> bool:
        m = self.m
        target, operand = self._root(m.definite(target)), self._root(m.definite(operand))
        if target is operand:
            return True
        if self._is_its_own(operand) and (self._is_its_own(target) or self._is_newest(operand)):
            return False
        if not m.target.native:  # where a loop over the entries would be slow
            m.b.effect("distinct", [target, operand])
        return m.target.native

    def is_same_view(self, a: Value, b: Value) -> bool:
        m, inputs = self.m, self.m.inputs
        if (a := m.definite(a)) is (b := m.definite(b)):
            return True
        if all(names := [identity.local_of(m, x) for x in (a, b)]):
            test = f"{inputs.named(is_same_view)}({names[0]}, {names[1]})"
            inputs.guard(f"{test} == {inputs.now(test)}")
            return inputs.now(test)
        roots = self._root(a), self._root(b)
        is_new = any(inputs.root_of(root) is None for root in roots)
        if roots[0] is roots[1] or not is_new or not all(map(self._is_its_own, roots)):
            m.refuse("this test of identity")
        return False

    def _is_newest(self, array: Var) -> bool:
        """Whether no merge of paths has followed, that could have handed it on."""
        for op in reversed(self.m.b.block.ops):
            if array in op.results or op.blocks or op.name == "append":
                return array in op.results
        return False

    def may_be_transposed(self, array: Value) -> bool:
        return len(array.type.shape) > 1 and array.type.layout == "any"

    def require_divisor(self, dividend: Value, divisor: Value) -> None:
        m = self.m
        dividend, divisor = m.definite(dividend), m.definite(divisor)
        if not all(type_of(x).origin == "python" for x in (dividend, divisor)) or dividend == 1:
            m.check(m.b.map(operator.ne, divisor, 0), ZeroDivisionError, "division by zero")

    def assume(self, holds: Value, what: str) -> None:
        if holds is False:
            self.m.refuse(what)
        self.m.check(
            self.call(np.all, holds) if is_array(holds) else holds, NotImplementedError, what
        )

    def default(self, function: functions.Function, name: str) -> Value:
        inputs, value = self.m.inputs, function.parameters.parameters[name].default
        if function.dispatcher is None:
            return inputs.default_of(function.fn, name)
        if name not in function.outside.defaults:
            return value
        route = Route(Global(function, name), name=name)
        return inputs.once(
            (id(function), name), lambda: inputs.load(inputs.named(value), value, route)
        )

    def is_pythons_set(self, value: Value) -> bool:
        return class_at_run_time(value) in (set, frozenset)

    def rely_on_globals(self, body: Body) -> None:
        inputs, function = self.m.inputs, body.function
        if not function.dispatcher or function in self.notes.guarded:
            return
        self.notes.guarded.add(function)
        if (changes := function.changes()) or function.outside.data() or function.outside.defaults:
            inputs.guard(f"{inputs.named(function)}.changes() == {inputs.named(changes)}")

    def run(self, body: Body, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
        m, function, fn = self.m, body.function, body.function.fn
        if body not in self.notes.closures:  # a helper stays a function only if it is one object
            self.notes.closures[body] = self._closure(body)
        closure = self.notes.closures[body]
        for name, value in function.outside.data().items():
            if name not in closure.scope.names and frozen.arrays_in(value):
                m.inputs.unwritten += [(var, None, None) for var in self._leaves_of(fn, name)]
        m.threaded += [fn] if function.options.get("parallel") else []
        return calls.call(m, closure, args, kwargs)

    def _closure(self, body: Body) -> Closure:
        m, function, fn = self.m, body.function, body.function.fn
        try:
            source = function.source
        except SourceError:
            m.refuse(f"this call to `{fn.__name__}`, whose source cannot be found")
        if internals.is_dispatcher(function.dispatcher):
            m.inputs.attribute_of(function.dispatcher, "py_func")  # whose code is then guarded
        names: dict[str, Value] = {rewriting.HELPER: body}
        for name, old in (body.frozen.replacements() if body.frozen else {}).items():
            route = Route(Global(body.frozen, name), name=name)
            names[name] = m.inputs.load(m.inputs.named(old), old, route)
        is_library = fn.__module__.startswith("adcompiler.")
        scope = Scope(m.new(object, names), frozenset(names), None, fn, source, is_library)
        return Closure(source.tree, scope, {})

    def _leaves_of(self, fn: types.FunctionType, dotted: str) -> list[Value]:
        inputs, (name, *chain) = self.m.inputs, dotted.split(".")
        is_cell = name in fn.__code__.co_freevars
        value = inputs.cell_of(fn, name) if is_cell else inputs.global_of(fn, name)
        for attribute in chain:
            if isinstance(value, types.ModuleType):
                value = inputs.attribute_of(value, attribute)
        return list(value) if isinstance(value, tuple) else [value]

    def fail(self, error: type[Exception], message: str) -> NoReturn:
        self.m.fail(error, message)

    def refuse(self, what: str, cause: str, help: str) -> NoReturn:
        self.m.refuse(what)

"""Random numbers from NumPy's generators.

NumPy draws them all before the compiled code runs, which reads them in order from one array. To
that end `gather` repeats the loops and branches around the draws. Where those depend on what the
compiled code finds, that calls NumPy for each draw instead.
"""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adcompiler.frontend.evaluate import arrays, attributes, calls
from adcompiler.frontend.inlined import models
from adcompiler.frontend.inputs.gathering import Global, Path
from adcompiler.frontend.python import callbacks, natures
from adcompiler.frontend.python.ahead import Recipe, Unknown
from adcompiler.frontend.state.machine import Machine, Restart, intrinsic
from adcompiler.frontend.state.values import (
    Builtin,
    Label,
    Missing,
    Opaque,
    Ref,
    Value,
    is_array,
    is_record,
)
from adcompiler.ir.attributes import Draw, Seed
from adcompiler.ir.nodes import Atom, Block, NotTyped, Op, Var, carried, walk
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.types import FLOAT, INT

MARKS = ("seed", "draw")  # operations that last only until the schedule is written
ONE_BY_ONE = "each draw is a call"
CHANGE_OR_SHARE = ("shuffle", "permuted", "seed", "set_state", "get_state", "spawn")
# For these, one long draw gives the same numbers as many short ones.
STREAMS = ("standard_normal", "standard_exponential", "random")


def _reseeded(seed: Any) -> Any:
    np.random.seed(seed)
    return np.random


def _seeded(m: Machine, make: Any, cls: type, seed: Value) -> Ref:
    name: Value
    if not m.hints.get(ONE_BY_ONE):
        name = Label(f"generator{(age := next(m.clock))}")
        name.age = age
        m.b.effect("seed", [], Seed(name, make, _frozen(m, m.definite(seed))))
    elif make is _reseeded:
        m.refuse("`np.random.seed`, before draws whose number or law shows only at run time")
    else:
        name = callbacks.drawn(m, make, [m.definite(seed)], {})  # the generator itself
    m.note_effect()
    return m.new(cls, {"_name": name})


def _frozen(m: Machine, value: Value) -> Value:
    """A list may change before the schedule is written."""
    if isinstance(value, Ref | tuple):
        return tuple(_frozen(m, part) for part in calls.call(m, tuple, [value]))
    return m.definite(value)


@intrinsic(np.random.default_rng)
def _default_rng(m: Machine, seed: Value = None) -> Value:
    if is_record(seed) and seed.cls is models.Generator:
        return seed
    return _seeded(m, np.random.default_rng, models.Generator, seed)


@intrinsic(np.random.RandomState)
def _random_state(m: Machine, seed: Value = None) -> Value:
    return _seeded(m, np.random.RandomState, models.RandomState, seed)


@intrinsic(np.random.seed)
def _seed(m: Machine, seed: Value = None) -> None:
    _uses_the_global_generator(m, "seeded")
    m.write(m.state, "generator", _seeded(m, _reseeded, models.RandomState, seed))


def _uses_the_global_generator(m: Machine, how: str) -> None:
    if m.inputs.once("the use of the global generator", lambda: how) != how:
        m.refuse("draws both before and after `np.random.seed`")
    m.seeds_globally |= how == "seeded"


def _one_by_one(m: Machine) -> None:
    """Start again, and have Python make each draw when it is due."""
    if not m.target.repeats:
        m.refuse("random draws whose number or law shows only at run time")
    if not m.hints.get(ONE_BY_ONE):
        m.hints[ONE_BY_ONE] = True
        raise Restart


def _real(m: Machine, name: Value) -> Opaque:
    if isinstance(name, Opaque):
        return name
    name = m.constant(name, "a generator")
    return m.inputs.once(("generator", name), lambda: m.inputs.opaque(name, m.inputs.now(name)))


def is_unmodelled(owner: Ref, name: str) -> bool:
    is_generator = owner.cls in (models.Generator, models.RandomState)
    is_draw = is_generator and callable(getattr(vars(owner.cls)["original"], name, None))
    return is_draw and not hasattr(owner.cls, name) and name not in CHANGE_OR_SHARE


def method(m: Machine, generator: Ref, name: str) -> Builtin:
    """A kind of draw that has no model."""
    _one_by_one(m)
    real, draw = _real(m, m.read(generator, "_name")), natures.method(name)
    return Builtin(lambda m, *args, **kwargs: callbacks.drawn(m, draw, [real, *args], kwargs))


def of_the_global_generator(fn: Any) -> Builtin | None:
    if getattr(fn, "__self__", None) is not np.random.random.__self__:  # type: ignore[attr-defined]
        return None

    def run(m: Machine, *args: Value, **kwargs: Value) -> Value:
        if not is_record(generator := m.read(m.state, "generator")):
            if generator is not Missing.UNBOUND or not m.target.repeats:
                m.refuse("a draw from a generator that the function has not seeded")
            _uses_the_global_generator(m, "as it is")
            path = Path(Global(None, "constant"), name="generator")
            load = functools.partial(m.inputs.load, m.inputs.named(fn.__self__), fn.__self__, path)
            generator = m.inputs.once("the global generator", load)
        return calls.call(m, attributes.load(m, generator, fn.__name__), args, kwargs)

    return Builtin(run)


@intrinsic(models.drawn)
def _drawn(m: Machine, name: Value, method: str, size: Value, *args: Value, **named: Value) -> Atom:
    dims = [] if size is None else arrays.lengths(m, size)
    if m.hints.get(ONE_BY_ONE):
        named |= {} if size is None or method == "permutation" else {"size": tuple(dims)}
        numbers = callbacks.drawn(m, natures.method(method), [_real(m, name), *args], named)
        if size is None:
            return m.b.cast(arrays.only_entry(m, numbers), FLOAT)
        return m.b.copy(m.b.reshape(m.b.copy(numbers, FLOAT.dtype), dims))
    given = _frozen(m, args), {key: _frozen(m, value) for key, value in named.items()}
    m.b.effect("draw", [], Draw(m.constant(name, "a generator"), method, tuple(dims), *given))
    numbers, start = m.inputs.random_numbers(), m.read(m.state, "drawn")
    m.write(m.state, "drawn", stop := m.b.plus(start, m.b.product(*dims)))
    m.check(m.b.map(operator.le, stop, m.b.dim(numbers, 0)), ValueError, "a draw failed")
    if size is None:
        return m.b.cast(m.b.getitem(numbers, [start]), FLOAT)
    return m.b.copy(m.b.reshape(m.b.getitem(numbers, [slice(start, stop, 1)]), dims))


@dataclass
class Run:
    """Consecutive draws from one of `STREAMS`."""

    function: str
    count: str
    indices: set[Var] = field(default_factory=set)  # the variables that `count` reads


class Schedule(Recipe):
    """Writes the part of `gather` that draws."""

    def __init__(self, m: Machine, function: Block) -> None:
        super().__init__(m)
        self.b = m.b
        loops = [op for op in walk(function) if op.name in LOOPS]
        self.carried = {
            x: (op, v) for op in loops for v in carried(op) for x in (v.param, v.result)
        }
        self.checked: set[Var] = set()

    def shape(self, array: Atom) -> str:
        """An array that a loop carries is taken to keep its shape, which each trip checks."""
        if not is_array(array) or array not in self.carried:
            return super().shape(array)
        (loop, v), b = self.carried[array], self.b
        if v.param not in self.checked:
            self.checked.add(v.param)
            with b.inside(loop.blocks[0]):
                for axis in range(len(array.type.shape)):
                    lengths = [b.emit("dim", [x], INT, axis) for x in (v.init, v.next)]
                    b.check(b.map(operator.eq, *lengths), NotImplementedError, "a shape changes")
        return self.shape(v.init)

    def steps(self, block: Block) -> list[Run | str]:
        found: list[Run | str] = []
        for op in list(block.ops):
            try:
                steps = self._steps_of(op)
            except Unknown:
                what = "random draws whose number or law shows only at run time"
                raise NotTyped(what, op.where) from None
            for step in steps:
                last = found[-1] if found else None
                if (
                    isinstance(step, Run)
                    and isinstance(last, Run)
                    and step.function == last.function
                ):
                    last.count, last.indices = (
                        f"{last.count} + {step.count}",
                        last.indices | step.indices,
                    )
                else:
                    found.append(step)
        block.ops = [op for op in block.ops if op.name not in MARKS]
        return found

    def _steps_of(self, op: Op) -> list[Run | str]:
        mark = len(self.read)
        if op.name == "seed":
            name, make, seed = op.attr
            return [f"{name} = {self.call(make, self.of(seed))}"]
        if op.name == "draw":
            name, method, dims, args, named = op.attr
            if method in STREAMS:
                count = self.call(_count, *map(self.of, dims))
                return [Run(f"{name}.{method}", count, set(self.read[mark:]))]
            texts = name, self.of(method), self.group(dims), self.group(args), self.keywords(named)
            return [f"drawn.append({self.call(_draw, *texts)})"]
        if op.name == "for":
            self.names[index := op.blocks[0].params[0]] = f"i{len(self.names)}"
        if not any(sides := [self.steps(block) for block in op.blocks]):
            return []
        if op.name == "if":
            return [
                f"if {self.of(op.args[0])}:",
                *_indented(sides[0]),
                "else:",
                *_indented(sides[1]),
            ]
        if op.name != "for":
            raise Unknown
        trips = f"range({self.of(op.args[0])}, {self.of(op.args[1])}, {op.attr.step})"
        (first, *others), read = sides[0], set(self.read[mark:])
        if isinstance(first, Run) and not others and index not in first.indices:
            return [Run(first.function, f"len({trips}) * ({first.count})", read)]
        return [f"for {self.names[index]} in {trips}:", *_indented(sides[0])]


def _indented(steps: list[Run | str]) -> list[str]:
    rows = [s if isinstance(s, str) else f"drawn.append({s.function}({s.count}))" for s in steps]
    return [f"    {row}" for row in rows or ["pass"]]


def _count(*lengths: int) -> int:
    count = 1
    for length in lengths:
        if length < 0:
            raise ValueError("a length is negative")
        count *= int(length)
    return count


def _draw(generator: Any, method: str, shape: Any, args: Any, named: dict[str, Any]) -> Any:
    size = {} if method == "permutation" else {"size": shape or None}
    numbers = np.asarray(getattr(generator, method)(*args, **named, **size))
    if numbers.shape != shape or numbers.dtype.kind != "f" and np.any(np.abs(numbers) > 2**53):
        raise ValueError("these numbers do not fit their place")
    return numbers.ravel()


def schedule(m: Machine, function: Block) -> None:
    """Take the marks out of `function`, and have `gather` draw what they ask for."""
    recipe = Schedule(m, function) if any(op.name in MARKS for op in walk(function)) else None
    try:
        steps = recipe.steps(function) if recipe else []
    except NotTyped:
        if m.target.repeats:
            _one_by_one(m)
        raise
    if m.acts and m.seeds_globally:
        raise NotTyped("`np.random.seed`, beside a call that may draw from it", m.acts[0])
    if recipe:
        recipe.rely()
    if recipe or m.inputs.numbers is not Missing.UNBOUND:
        m.inputs.last_rows = [
            "drawn = [np.empty(0)]",
            "try:",
            *_indented(steps),
            "except Exception: del drawn[1:]",  # the compiled code then runs out, and declines
            "numbers = drawn[1] if len(drawn) == 2 else np.concatenate(drawn)",
            "numbers = np.asarray(numbers, float)",
        ]

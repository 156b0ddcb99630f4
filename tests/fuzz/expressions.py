"""Random expressions of a wanted shape.

The writer knows every shape and the range of every integer, so nearly all that it writes runs.
The compiler knows neither: sizes reach it as arguments.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

T = TypeVar("T")
Shape = tuple[int, ...]

SMOOTH = (
    *("np.sin({})", "np.cos({})", "np.tanh({})") * 2,
    *("(-{})", "({} ** 2)", "np.exp(np.sin({}))", "np.sqrt(1.0 + {} ** 2)", "np.arctan({})"),
    *("np.log(2.0 + np.cos({}))", "(1.0 / (1.5 + {} ** 2))", "abs({})", "(0.5 * {})"),
)
BINARY = (
    *("({} + {})", "({} - {})", "({} * {})", "({} * {})") * 3,
    *("({} / (2.0 + np.sin({})))", "np.maximum({}, {})", "np.minimum({}, {})"),
    "((2.0 + np.cos({})) ** np.sin({}))",
)
TOTALS = (
    *("np.sum({})", "{}.sum()", "np.mean({})", "{}.max()", "np.min({})"),
    "np.var({})",
)


@dataclass
class Scope:
    """What may be named. A name is any assignable text, such as `r.a` or `d['b']`."""

    floats: list[str] = field(default_factory=list)
    arrays: dict[str, Shape] = field(default_factory=dict)
    ints: dict[str, tuple[int, int]] = field(default_factory=dict)  # least and greatest value
    lists: dict[str, Shape] = field(default_factory=dict)  # never empty; the shape of an item
    buffers: dict[str, int] = field(default_factory=dict)
    functions: dict[str, list[Shape]] = field(default_factory=dict)  # each returns a float
    loops: int = 0
    second_result: str = ""  # what follows the float in a `return`

    def inner(self, loops: int = 0) -> Scope:
        tables = (self.floats, self.arrays, self.ints, self.lists, self.buffers, self.functions)
        return Scope(*(t.copy() for t in tables), self.loops + loops, self.second_result)


class Expressions:
    """Every function that is written has `x` (n), `A` (n by m), `n`, `m` and `idx` in scope."""

    def __init__(self, rng: Random) -> None:
        self.rng, self.scope = rng, Scope()
        self.n, self.m = self.pick((6, 3, 5, 7, 2, 4, 9, 18)), self.pick((5, 2, 3, 6, 4, 1))
        self.is_wild = self.one_in(6)  # the others keep to what can be typed as a whole

    def pick(self, options: Sequence[T]) -> T:
        return options[self.rng.randrange(len(options))]

    def one_in(self, count: int) -> bool:
        return self.rng.randrange(count) == count - 1

    def either(self, *options: Callable[[], str | None]) -> str:
        """What a random option gives, or else the next that gives anything."""
        first = self.rng.randrange(len(options))
        return next(text for option in options[first:] + options if (text := option()))

    def shape(self) -> Shape:
        n, m = self.n, self.m
        if self.one_in(2):
            return self.pick(list(self.scope.arrays.values()))
        return self.pick([(n,), (n - 1,), (m,), (n, m), (m, n), (2,), (1,), (n, 1), (m, m)])

    def array_name(self, rank: int | None = None) -> str:
        return self.pick([a for a, s in self.scope.arrays.items() if rank in (None, len(s))])

    def size(self, value: int) -> str:
        if self.one_in(3):
            return str(value)
        near = [(name, value - k) for name, k in (("n", self.n), ("m", self.m))]
        name, gap = min(near, key=lambda pair: abs(pair[1]))
        return f"({name} + {gap})".replace("+ -", "- ") if gap else name

    def sizes(self, shape: Shape) -> str:
        return self.size(shape[0]) if len(shape) == 1 else f"({', '.join(map(self.size, shape))})"

    def index(self, length: int) -> str:
        name = self.pick(list(self.scope.ints)[-3:])
        low, high = self.scope.ints[name]
        forms = [(name, low, high)] * 4 + [
            (f"{name} + 1", low + 1, high + 1),
            (f"{name} - 1", low - 1, high - 1),
            (f"-{name}", -high, -low),
            (f"{self.size(length - 1)} - {name}", length - 1 - high, length - 1 - low),
            (f"2 * {name}", 2 * low, 2 * high),
            (f"idx[{name} % n]", -self.n, self.n - 1),
            (f"({name} + 1) % {self.size(length)}", 0, 0),
            (str(self.rng.randrange(-length, length)), 0, 0),
        ]
        if self.one_in(500):
            return f"{name} + {length - 1}"  # likely an IndexError
        return self.pick([text for text, a, b in forms if -length <= a and b < length])

    def window(self, length: int, wanted: int) -> str:
        """A slice that takes `wanted` of `length` entries."""
        spare = length - wanted
        if not spare:
            return self.pick((":", ":", "::-1"))
        start = self.rng.randrange(spare + 1)
        forms = [f"{spare}:", f":-{spare}", f":{self.size(wanted)}", f"-{wanted}:"]
        forms += [f"{start}:{start + wanted}", f"{wanted - 1}::-1"]
        forms += ["::2"] * 3 * (wanted == (length + 1) // 2) + ["1:-1"] * 3 * (spare == 2)
        for name, (low, high) in self.scope.ints.items():
            forms += [f"{name}:{name} + {wanted}"] * (low >= 0 and high <= spare)
        return self.pick(forms)

    def view(self, shape: Shape) -> str | None:
        """Memory of an existing array, except where NumPy has to copy."""
        names = list(self.scope.arrays)
        first = self.rng.randrange(len(names))
        for name in names[first:] + names[:first]:
            if text := self._view_of(name, self.scope.arrays[name], shape):
                return text
        return None

    def _view_of(self, name: str, has: Shape, shape: Shape) -> str | None:
        if has == shape and not self.one_in(4):
            return name
        if math.prod(has) == math.prod(shape) and has != shape and self.one_in(3):
            flat = len(shape) == 1 and self.one_in(2)
            return f"{name}.ravel()" if flat else f"{name}.reshape({self.sizes(shape)})"
        if len(has) == 2 and self.one_in(3):
            name, has = f"{name}.T", has[::-1]
        if len(has) == len(shape):
            if has == shape and self.one_in(2):
                return name
            if all(a >= b for a, b in zip(has, shape, strict=True)):
                return f"{name}[{', '.join(map(self.window, has, shape))}]"
        elif len(has) == 2:
            if has[0] >= shape[0]:
                return f"{name}[{self.window(has[0], shape[0])}, {self.index(has[1])}]"
            if has[1] >= shape[0]:
                row = "" if has[1] == shape[0] else f", {self.window(has[1], shape[0])}"
                return f"{name}[{self.index(has[0])}{row}]"
        elif shape[1] == 1 and has[0] >= shape[0]:
            return f"{name}[{self.window(has[0], shape[0])}, None]"
        return None

    def ragged(self) -> tuple[str, str]:
        """Two views of one length, which depends on an integer and may be zero."""
        name = self.array_name(1)
        other = self.view(self.scope.arrays[name])
        k = self.pick(list(self.scope.ints)[-2:])
        part = self.pick((f":{k}", f"{k}:", f"{k} + 1:", f"{k}::2", f"{k}::-1", f"{k}:{k} + 2"))
        return f"{name}[{part}]", f"{other}[{part}]"

    def entry(self) -> str:
        if self.scope.buffers and self.one_in(2):
            name = self.pick(list(self.scope.buffers))
            return f"{name}[{self.index(self.scope.buffers[name])}]"
        name = self.array_name()
        joint = "][" if self.one_in(5) else ", "
        return f"{name}[{joint.join(map(self.index, self.scope.arrays[name]))}]"

    def constant(self) -> str:
        return self.pick(("0.5", "1.0", "0.3", "2.0", "(-0.7)", "0.0", "1.25"))

    def condition(self) -> str:
        k = self.pick(list(self.scope.ints)[-2:])
        return self.either(
            lambda: f"{self.scalar(1)} {self.pick('<>')} {self.pick(('0.11', '-0.23', '0.61'))}",
            lambda: f"{self.entry()} {self.pick('<>')} {self.scalar(0)} + 0.013",
            lambda: f"{k} % 2 == {self.pick('01')}",
            lambda: f"{k} {self.pick(('>', '==', '<', '!='))} {self.pick('0123')}",
            lambda: f"({k} > 0 {self.pick(('and', 'or', 'and not'))} {self.scalar(1)} > 0.17)",
        )

    def call(self) -> str | None:
        if not self.scope.functions:
            return None
        name = self.pick(list(self.scope.functions))
        given = [self.argument(shape) for shape in self.scope.functions[name]]
        if name.startswith("h"):  # a helper of the module, which also returns a vector
            return f"{name}({', '.join(given)}, {self.pick(('k', 'k', '1', 'k // 2'))}, idx)[0]"
        return f"{name}({', '.join(given)})"

    def argument(self, shape: Shape) -> str:
        return (self.view(shape) or self.array(shape, 1)) if shape else self.scalar(1)

    def item(self, shape: Shape) -> str | None:
        names = [name for name, has in self.scope.lists.items() if has == shape]
        return f"{self.pick(names)}[{self.pick(('-1', '0'))}]" if names else None

    def scalar(self, depth: int) -> str:
        if depth <= 0:
            if self.one_in(12):
                return self.constant()
            return self.pick(self.scope.floats) if self.one_in(2) else self.entry()
        less = depth - 1

        def binary() -> str:
            return self.pick(BINARY).format(self.scalar(less), self.scalar(less))

        return self.either(
            *(binary,) * 4,
            lambda: self.scalar(0),
            lambda: self.pick(SMOOTH).format(self.scalar(less)),
            lambda: f"math.{self.pick(('sin', 'cos', 'tanh'))}({self.scalar(less)})",
            lambda: self.pick(TOTALS).format(self.array(self.shape(), less)),
            self.call,
            lambda: self.item(()),
            lambda: self._unusual_scalar(less),
        )

    def _unusual_scalar(self, depth: int) -> str:
        vector = (self.pick((self.n, self.m)),)
        return self.either(
            lambda: f"({self.array(vector, depth)} @ {self.array(vector, depth)})",
            lambda: "np.dot({}, {})".format(*self.ragged()),
            lambda: f"np.sum({self.ragged()[0]})",
            lambda: f"({self.scalar(depth)} if {self.condition()} else {self.scalar(depth)})",
            lambda: f"{self.pick(('max', 'min'))}({self.scalar(depth)}, {self.scalar(depth)})",
            lambda: f"(0.25 * {self.pick(list(self.scope.ints))} * {self.scalar(depth)})",
            lambda: "np.sum({0}[{0} > 0.07])".format(self.array_name()),
            lambda: f"sum(e * {self.scalar(0)} for e in {self.array(vector, 0)})",
            lambda: self._rare_scalar(vector, depth),
        )

    def _rare_scalar(self, shape: Shape, depth: int) -> str | None:
        if not self.is_wild:
            return None
        values, keys = self.array(shape, depth), self.array(shape, 0)
        return self.pick((f"{values}[np.argmax({keys})]", f"np.prod(np.cos({values}))"))

    def operand(self, shape: Shape, depth: int) -> str:
        """Something that broadcasts to `shape`."""
        smaller = [shape] * 4 + [(), (), shape[-1:], (1,), (*shape[:-1], 1)]
        shape = self.pick(smaller)
        return self.array(shape, depth) if shape else self.scalar(depth)

    def array(self, shape: Shape, depth: int) -> str:
        if depth <= 0:
            return self.view(shape) or self._filled(shape)
        less = depth - 1

        def binary() -> str:
            pair = [self.array(shape, less), self.operand(shape, less)]
            return self.pick(BINARY).format(*(pair[::-1] if self.one_in(2) else pair))

        return self.either(
            *(binary,) * 4,
            lambda: self.view(shape),
            lambda: self.pick(SMOOTH).format(self.array(shape, less)),
            lambda: f"{self.array(shape, less)}.copy()",
            lambda: self.item(shape),
            lambda: self._product(shape, less),
            lambda: self._unusual_array(shape, less),
            lambda: self._unusual_vector(shape[0], less) if len(shape) == 1 else None,
        )

    def _filled(self, shape: Shape) -> str:
        sizes = self.sizes(shape)
        full = f"np.full({sizes}, {self.scalar(0)})"
        return self.pick((f"np.zeros({sizes})", f"np.ones({sizes})", full))

    def _product(self, shape: Shape, depth: int) -> str:
        inner = self.pick((self.m, self.n))
        left, right = (shape[0], inner), (inner, *shape[1:])
        if len(shape) == 1 and self.one_in(2):
            left, right = (inner,), (inner, shape[0])
        return f"(0.3 * ({self.array(left, depth)} @ {self.array(right, depth)}))"

    def _unusual_array(self, shape: Shape, depth: int) -> str:
        def same() -> str:
            return self.array(shape, depth)

        axis = self.rng.randrange(len(shape))
        return self.either(
            lambda: self._filled(shape),
            lambda: f"np.where({same()} > 0.09, {same()}, {self.operand(shape, depth)})",
            lambda: f"np.cumsum({same()}, axis={axis})",
            lambda: f"np.roll({same()}, {self.pick(('1', '-1', 'k'))}, axis={axis})",
            lambda: f"np.zeros_like({same()})",
            lambda: f"np.clip({same()}, -0.41, 0.63)",
            lambda: f"({same()} - {same()}.mean(axis={axis}, keepdims=True))",
            lambda: (
                f"np.outer({self.array(shape[:1], depth)}, {self.array(shape[1:], depth)})"
                if len(shape) == 2
                else None
            ),
        )

    def _unusual_vector(self, length: int, depth: int) -> str:
        def pieces() -> str | None:
            cut = self.rng.randrange(length)
            parts = (self.array((k,), depth) for k in (cut, length - cut) if k)
            return f"np.concatenate([{', '.join(parts)}])"

        def literal() -> str | None:
            items = (self.scalar(depth) for _ in range(length))
            return f"np.array([{', '.join(items)}])" if length <= 5 else None

        total = self.pick(("sum", "mean", "max"))
        return self.either(
            literal,
            pieces,
            lambda: f"{self.array((self.n,), depth)}[idx]" if length == self.n else None,
            lambda: f"{self.array((length, self.m), depth)}.{total}(axis=1)",
            lambda: f"np.{total}({self.array((self.n, length), depth)}, axis=0)",
            lambda: f"np.array([e * {self.scalar(0)} for e in {self.array((length,), 0)}])",
        )

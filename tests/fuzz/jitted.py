"""Random Numba functions over every type of number, judged by their compiled form.

A compilation is dear, so each function has many terms, and each term is an entry of its result.
"""

from __future__ import annotations

import re
from random import Random

import numba
import numpy as np

import adcompiler as ad
from adcompiler.driver.choosing import paths

from .loading import loaded, quiet

INTEGERS = {"i8": "int8", "u8": "uint8", "i16": "int16", "u16": "uint16", "i32": "int32"}
INTEGERS |= {"u32": "uint32", "i64": "int64", "b": "bool"}
FLOATS = {"f32": "float32", "f64": "float64"}
LENGTH = 4
HEADER = """\
import math

import numba
import numpy as np


@numba.njit
def either(a, b, is_first):
    if is_first:
        return a
    return b


@numba.njit("float64(float64, int16)")
def declared(a, b):
    return a * b + 0.7


@numba.njit(locals={"whole": numba.int32, "narrow": numba.uint8})
def with_locals(a, b):
    whole, narrow = 10 * a, b
    narrow += 100
    return a * whole + narrow


@numba.vectorize
def entrywise(a, b):
    return a + b * b


"""


class Terms:
    def __init__(self, rng: Random, whole: list[str]) -> None:
        self.rng, self.whole = rng, whole

    def pick(self, *options: str) -> str:
        return self.rng.choice(options)

    def leaf(self, names: list[str], is_array: bool) -> str:
        name = self.pick(*names)
        if is_array:
            return self.pick(name, f"{name}[::-1]")
        return f"{name}[{self.rng.randrange(LENGTH)}]"

    def pair(self, left, right, depth: int, is_array: bool) -> tuple[str, str]:
        sides = [left(depth - 1, is_array), right(depth - 1, is_array and self.rng.random() < 0.5)]
        self.rng.shuffle(sides)
        return sides[0], sides[1]

    def integer(self, depth: int, is_array: bool = False) -> str:
        if depth <= 0:
            if not is_array and self.rng.random() < 0.25:
                return self.pick("1", "3", "200", "70000", "(-2)", "n", "True", "4611686018427")
            return self.leaf(self.whole, is_array)
        a, b = self.pair(self.integer, self.integer, depth, is_array)
        one = self.integer(depth - 1, is_array)
        x, y = self.pair(self.real, self.number, depth, is_array)
        forms = [f"({a} {op} {b})" for op in "+ - * + - * & | ^ < >= ==".split()]
        forms += [
            f"(~{one})",
            f"(~{self.integer(0, is_array)})",
            f"({one} // 3)",
            f"({one} % 7)",
            f"({one} >> 2)",
            f"({one} << 3)",
        ]
        forms += [f"({x} > {y})", f"np.maximum({a}, {b})", f"np.add({a}, {b})"]
        if not is_array:
            cast = self.pick("int", "np.int32", "np.uint8", "numba.int16", "abs", "-", "bool")
            forms += [f"({cast}({one}))", f"max({a}, {b})", f"({a} if n > 2 else {b})"]
            forms += [f"({one} ** 2)", f"math.floor({self.real(0)})", f"round({self.real(0)})"]
            forms += [f"{self.pick('sum', 'np.sum', 'np.max')}({self.integer(depth - 1, True)})"]
        return self.pick(*forms)

    def real(self, depth: int, is_array: bool = False) -> str:
        if depth <= 0:
            if not is_array and self.rng.random() < 0.25:
                return self.pick("0.1", "2.5", "(-0.3)")
            return self.leaf([*FLOATS, "x"], is_array)
        a, b = self.pair(self.real, self.number, depth, is_array)
        one, small = self.real(depth - 1, is_array), self.real(0, is_array)
        whole = self.integer(depth - 1, is_array)
        forms = [f"({a} {op} {b})" for op in "+ - * + - *".split()]
        forms += [f"({whole} / 3)", f"({one} / {small})", f"({one} ** 2)", f"(2.0 ** {small})"]
        forms += [f"np.sin({small})", f"np.sqrt(np.abs({one}))", f"np.minimum({a}, {b})"]
        if is_array:
            forms += [f"np.where(b, {a}, {b})", f"np.clip({one}, -0.5, 0.7)"]
        else:
            forms += [f"math.exp({small})", f"float({whole} * 1)", f"min({a}, {b})", f"abs({one})"]
            forms += [
                f"({a} if n < 2 else {b})",
                f"[{a}, {b}][0]",
                f"round({self.leaf(['f64'], False)}, 1)",
            ]
        return self.pick(*forms)

    def number(self, depth: int, is_array: bool = False) -> str:
        return self.rng.choice([self.integer, self.real])(depth, is_array)

    def statements(self) -> list[str]:
        """They leave a number in `t`."""
        depth, name = self.rng.randint(1, 3), self.pick(*self.whole, *FLOATS, "x")
        like = self.integer if name in INTEGERS else self.number
        update, k = self.pick("+=", "-=", "*="), self.rng.randrange(LENGTH)
        a, b = self.pick("[1:] [:-1]", "[:-1] [1:]", "[:] [::-1]", "[::2] [:2]").split()
        options = [
            [f"t = {self.number(depth)}"],
            [f"t = {self.number(depth)}"],
            [f"t = {self.number(depth, True)}[{k}]"],
            [f"t = {self.number(depth, True)}[{k}]"],
            [f"v = {name}.copy()", f"v[{k}] {update} {like(1)}", f"t = v[{k}]"],
            [f"v = {name}.copy()", f"v[{k}] = {like(1)}", f"t = v[{k}]"],
            [
                f"v = {self.number(0)}",
                "t = 0",
                f"for item in {name}:",
                f"    t {update} v - item",
                "    v = item",
            ],
        ]
        number = self.number(1)
        options += [
            [
                f"v = {self.number(0)}",
                f"if n > {k + 1}:",
                f"    v = {number}",
                f"t = v - {like(0)}",
            ],
            [f"t = either({self.number(0)}, {number}, n > {k + 1}) - {like(0)}"],
            [f"t = {self.pick('declared', 'with_locals')}({self.real(0)}, {self.integer(0)})"],
            [f"t = entrywise({self.number(0, True)}, {self.number(0, True)})[{k}]"],
            [f"v = complex({self.real(0)}, {self.real(0)}) * {number}", "t = (v * v).real"],
            [f"v = x.astype(np.float32)[{k}]", f"t = v * {number} + math.sin(v)"],
        ]
        if name != "b":
            how = self.pick(update, "=")
            options.append([f"v = {name}.copy()", f"v{a} {how} v{b}", f"t = v[{k}]"])
        return self.rng.choice(options)


def terms(rng: Random, count: int = 20) -> list[list[str]]:
    # With few types at a time, most functions avoid what only the dynamic path has.
    made = Terms(rng, sorted({*rng.sample(sorted(INTEGERS), 2), "i64", "b"}))
    return [made.statements() for _ in range(count)]


def text_of(chosen: list[list[str]]) -> str:
    """`f` has all the terms, and `f_k` only one."""

    def function(name: str, parts: list[list[str]]) -> str:
        rows = [f"out = np.empty({len(parts)})"]
        for k, lines in enumerate(parts):
            own = "\n".join(lines) + f"\nout[{k}] = t * x[0]"
            rows += re.sub(r"\b(t|v|item)\b", rf"\g<1>{k}", own).splitlines()
        head = f"@numba.njit\ndef {name}(x, n, {', '.join([*INTEGERS, *FLOATS])}):"
        return "\n    ".join([head, *rows, "return out"])

    parts = [function("f", chosen), *(function(f"f_{k}", [t]) for k, t in enumerate(chosen))]
    return HEADER + "\n\n\n".join(parts) + "\n"


def arguments(seed: int) -> list:
    rng = np.random.default_rng(seed)

    def whole(dtype: str) -> np.ndarray:
        if dtype == "bool":
            return rng.random(LENGTH) < 0.6
        limits = np.iinfo(dtype)
        return rng.integers(max(limits.min, -(2**40)), min(limits.max, 2**40), LENGTH, dtype)

    def real(dtype: str) -> np.ndarray:
        return (rng.uniform(0.3, 1.9, LENGTH) * rng.choice([-1, 1], LENGTH)).astype(dtype)

    return [real("float64"), 3, *map(whole, INTEGERS.values()), *map(real, FLOATS.values())]


def faults(seed: int, count: int = 20, backend: str = "numpy") -> list[str]:
    """The terms of this seed's function whose value or slope is not that of the compiled one."""
    chosen, (x, *rest), found = terms(Random(seed), count), arguments(seed), []
    along = np.array([0.3, -0.7, 0.5, 0.9])
    with loaded(text_of(chosen)) as module, quiet():
        try:
            values = module.f(x, *rest)
        except numba.TypingError:  # as where unsigned and signed integers merge into a float
            return faults(seed + 10**6, count, backend)
        coarse, fine = (
            (module.f(x + h * along, *rest) - module.f(x - h * along, *rest)) / (2 * h)
            for h in (1e-3, 2e-3)  # a float32 along the way would drown smaller steps
        )
        for k, lines in enumerate(chosen):
            scale = 3e-4 * (abs(fine[k]) + abs(values[k]))
            for typed in (True, False):
                with paths(typed=typed):
                    fn = getattr(module, f"f_{k}")
                    d = ad.value_and_pushforward(fn, backend=backend if typed else "numpy")
                    try:
                        (value,), (slope,) = d(x, *rest, tangent=along)
                    except Exception as error:
                        if typed and backend == "numba" and isinstance(error, ad.UnsupportedError):
                            continue
                        value = slope = f"{type(error).__name__}: {str(error)[:300]}"
                is_right = not isinstance(value, str) and (
                    np.isclose(value, values[k], 2e-6, 2e-7, equal_nan=True)
                    and not abs(coarse[k] - fine[k]) < scale < abs(slope - fine[k]) / 3
                )
                if not is_right:
                    path = "typed" if typed else "dynamic"
                    got = f"{value}, {slope} for {values[k]}, {fine[k]}"
                    found.append(f"seed {seed}, {path}: {'; '.join(lines)}\n    {got}")
                    break
    return found

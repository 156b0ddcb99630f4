"""What is recorded. Each step moves adjoints backwards, and tangents forwards.

Arithmetic on real scalars is recorded as a bare tuple, for speed: the result's slot, then the
slot and partial of each of two operands. In an inner derivative this module runs rewritten.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import USE_A_RULE, Site, located
from adcompiler.dynamic.record.shadows import ZERO, Shadows, conjugated, fitted
from adcompiler.dynamic.record.substitutes import as_is
from adcompiler.dynamic.record.tape import ComplexSlot, Place, Ref
from adcompiler.rules.elementwise import OVER_ARGUMENT
from adcompiler.runtime.errors import Obstacle, UnsupportedError


@as_is
def _placed(error: UnsupportedError, site: Site) -> UnsupportedError:
    what = "cannot differentiate this call"
    return UnsupportedError(Obstacle(what, located(site), f"{error}.", USE_A_RULE))


def _over(d: Any, x: Any, top: float) -> Any:
    return np.divide(d, x) if top == 1.0 else np.divide(d, x) * top


class Step:
    """A step with one result, `out`, and one operand, `source`, unless it says otherwise."""

    __slots__ = ()

    @property
    def ins(self) -> tuple[Ref, ...]:
        return (self.source,)  # type: ignore[attr-defined]

    @property
    def outs(self) -> tuple[Ref, ...]:
        return (self.out,)  # type: ignore[attr-defined]


@dataclass(slots=True)
class Entrywise(Step):
    """Each term is an operand and its partial: a constant, or a function of the `saved` values."""

    out: Ref
    terms: Any
    saved: tuple[Any, ...] = ()
    site: Site = ()  # only where a partial may refuse

    @property
    def ins(self) -> tuple[Ref, ...]:
        return tuple(ref for ref, _ in self.terms)

    def partial(self, rule: Any) -> Any:
        if not callable(rule):
            return rule
        try:
            return rule(*self.saved)
        except UnsupportedError as error:
            raise _placed(error, self.site) from None
        except ArithmeticError:  # Python's numbers raise where NumPy's become infinite
            return rule(
                *[np.add(v, 0.0) if type(v) in (int, float, complex) else v for v in self.saved]
            )

    def backward(self, shadows: Shadows) -> None:
        d = shadows.take(self.out)
        if d is ZERO:
            return
        if type(d) is float:  # which would take the precision of a float32 partial
            d = np.float64(d)
        last = self.terms[-1]
        for term in self.terms:
            ref, rule = term
            if not shadows.wants(ref):
                continue
            if type(rule) is float and rule == 1.0:
                shadows.add(ref, d, term is last)
            elif not shadows.careful and rule in OVER_ARGUMENT:
                shadows.add(ref, _over(d, conjugated(self.saved[1]), OVER_ARGUMENT[rule]), True)
            else:
                shadows.add(ref, shadows.times(d, conjugated(self.partial(rule))), True)

    def forward(self, shadows: Shadows) -> None:
        total, owned = ZERO, False
        for ref, rule in self.terms:
            d = shadows.read(ref)
            if d is ZERO:
                continue
            is_scaled = type(rule) is not float or rule != 1.0
            if is_scaled and not shadows.careful and rule in OVER_ARGUMENT:
                d = _over(
                    np.float64(d) if type(d) is float else d, self.saved[1], OVER_ARGUMENT[rule]
                )
            elif is_scaled:
                d = shadows.times(np.float64(d) if type(d) is float else d, self.partial(rule))
            total, owned = (d, is_scaled) if total is ZERO else (total + d, True)
        shadows.put(self.out, total, owned)


@dataclass(slots=True)
class ComplexArithmetic(Step):
    """As a bare tuple, for a complex result. Slot 0 stands for a constant."""

    out: Ref
    a: Ref
    by_a: complex
    b: Ref
    by_b: complex

    @property
    def ins(self) -> tuple[Ref, ...]:
        return self.a, self.b

    def backward(self, shadows: Shadows) -> None:
        slots = shadows.slots
        if (d := slots[self.out]) is not ZERO:
            for slot, partial in ((self.a, self.by_a), (self.b, self.by_b)):
                if slot:
                    term = shadows.times(d, partial.conjugate())
                    slots[slot] = slots[slot] + (term if type(slot) is ComplexSlot else term.real)

    def forward(self, shadows: Shadows) -> None:
        slots = shadows.slots
        for slot, partial in ((self.a, self.by_a), (self.b, self.by_b)):
            if (d := slots[slot]) is not ZERO:
                slots[self.out] = slots[self.out] + shadows.times(d, partial)


@dataclass(slots=True)
class Conjugate(Step):
    out: Ref
    source: Ref

    def backward(self, shadows: Shadows) -> None:
        if (d := shadows.take(self.out)) is not ZERO:
            shadows.add(self.source, conjugated(d))

    def forward(self, shadows: Shadows) -> None:
        shadows.put(self.out, conjugated(shadows.read(self.source)))


@dataclass(slots=True)
class Spoilt(Step):
    """Some `entries` of an array now have no derivative. Only an adjoint shows if they are read."""

    out: Ref
    sources: tuple[Ref, ...]
    entries: Any
    refusal: Exception

    @property
    def ins(self) -> tuple[Ref, ...]:
        return self.sources

    def backward(self, shadows: Shadows) -> None:
        if (d := shadows.read(self.out)) is not ZERO and np.any(d[self.entries] != 0):
            raise self.refusal

    def forward(self, shadows: Shadows) -> None:
        pass


@dataclass(slots=True)
class Read(Step):
    """`out = source[index]`, where that is one entry or a copy. A view needs no step."""

    out: Ref
    source: Place
    index: Any
    may_repeat: bool = False

    def backward(self, shadows: Shadows) -> None:
        d = shadows.take(self.out)
        if d is ZERO:
            return
        source = self.source
        if source.overlaps:
            flat, places = shadows.unrolled(source)
            np.add.at(flat, places[self.index], d)
        elif self.may_repeat:
            np.add.at(shadows.view(source), self.index, d)
        else:
            shadows.view(source)[self.index] += d

    def forward(self, shadows: Shadows) -> None:
        if (d := shadows.read(self.source)) is not ZERO:
            shadows.put(self.out, d[self.index], True)


@dataclass(slots=True)
class Write(Step):
    """`out[index] = source`. Where an index repeats, `survives` says which store came last."""

    out: Place
    index: Any
    source: Ref
    survives: Any = None

    def backward(self, shadows: Shadows) -> None:
        if shadows.is_zero(self.out):
            return
        view = shadows.view(self.out)
        if self.source is None:
            view[self.index] = 0
            return
        d = view[self.index]
        if type(d) is np.ndarray:
            d = d.copy() if self.survives is None else np.where(self.survives, d, 0)
        view[self.index] = 0
        shadows.add(self.source, d, True)

    def forward(self, shadows: Shadows) -> None:
        d = shadows.read(self.source)
        if d is not ZERO and self.survives is not None and self.survives.ndim > 1:
            view = shadows.view(self.out)  # a plain store would follow the layout of `d`
            kept = np.where(self.survives, fitted(d, self.out.dtype), 0)
            view[self.index] = 0
            np.add.at(view, self.index, kept.reshape(self.survives.shape))
        elif d is not ZERO or not shadows.is_zero(self.out):
            shadows.view(self.out)[self.index] = fitted(d, self.out.dtype)


@dataclass(slots=True)
class Accumulate(Step):
    """`out += sign * source` or, with an index, the same through `np.add.at`."""

    out: Place
    source: Ref
    sign: int
    index: Any = None

    def backward(self, shadows: Shadows) -> None:
        if not shadows.is_zero(self.out):
            d = shadows.view(self.out)
            if self.index is not None:
                d = d[self.index]
            shadows.add(self.source, d if self.sign > 0 else -d, self.sign < 0)

    def forward(self, shadows: Shadows) -> None:
        if (d := shadows.read(self.source)) is ZERO:
            return
        view = shadows.view(self.out)
        if self.index is not None:
            np.add.at(view, self.index, d if self.sign > 0 else -d)
        elif self.sign > 0:
            view += d
        else:
            view -= d


@dataclass(slots=True)
class Assemble(Step):
    """A new array, each of whose varied `parts` is an index and what lies there."""

    out: Place
    parts: list[tuple[Any, Ref]]

    @property
    def ins(self) -> tuple[Ref, ...]:
        return tuple(ref for _, ref in self.parts)

    def backward(self, shadows: Shadows) -> None:
        if (d := shadows.take(self.out)) is not ZERO:
            for index, ref in self.parts:
                shadows.add(ref, d[index])

    def forward(self, shadows: Shadows) -> None:
        for index, ref in self.parts:
            if (d := shadows.read(ref)) is not ZERO:
                shadows.view(self.out)[index] = fitted(d, self.out.dtype)


@dataclass(slots=True)
class Joined(Step):
    """A new vector of many real scalars. Slot 0 stands for a constant."""

    out: Place
    slots: list[int]

    @property
    def ins(self) -> tuple[Ref, ...]:
        return tuple(filter(None, self.slots))

    def backward(self, shadows: Shadows) -> None:
        if (d := shadows.take(self.out)) is not ZERO:
            every = shadows.slots
            for slot, entry in zip(self.slots, d.tolist(), strict=True):
                if slot:
                    every[slot] = every[slot] + entry

    def forward(self, shadows: Shadows) -> None:
        tangents = [shadows.slots[slot] if slot else ZERO for slot in self.slots]
        shadows.put(self.out, np.array(tangents, float), True)


@dataclass(slots=True)
class Gather(Step):
    """`out = pool[index]`. The pool is a zero, then the entries of each source, in its span."""

    out: Ref
    sources: list[tuple[Ref, Any]]
    index: Any
    size: int
    dtype: Any

    @property
    def ins(self) -> tuple[Ref, ...]:
        return tuple(ref for ref, _ in self.sources)

    def backward(self, shadows: Shadows) -> None:
        if (d := shadows.take(self.out)) is ZERO:
            return
        pool = np.zeros(self.size, self.dtype)
        np.add.at(pool, self.index.ravel(), np.ravel(d))
        for ref, span in self.sources:
            shadows.add(ref, pool[span].reshape(ref.shape) if type(ref) is Place else pool[span])

    def forward(self, shadows: Shadows) -> None:
        pool = np.zeros(self.size, self.dtype)
        for ref, span in self.sources:
            if (d := shadows.read(ref)) is not ZERO:
                pool[span] = fitted(d.ravel() if type(ref) is Place else d, self.dtype)
        shadows.put(self.out, pool[self.index], True)


@dataclass(slots=True)
class Sum(Step):
    """A sum over `axis`, times `scale`. `kept` is its shape with the summed axes at length 1."""

    out: Ref
    source: Place
    axis: Any
    kept: tuple[int, ...]
    scale: float = 1.0

    def backward(self, shadows: Shadows) -> None:
        if (d := shadows.take(self.out)) is not ZERO:
            d = d.reshape(self.kept) if type(self.out) is Place else d
            shadows.add(self.source, d if self.scale == 1.0 else self.scale * d)

    def forward(self, shadows: Shadows) -> None:
        if (d := shadows.read(self.source)) is not ZERO:
            d = self.scale * d.sum(axis=self.axis, keepdims=True)
            shadows.put(self.out, d.reshape(self.out.shape) if type(self.out) is Place else d, True)


@dataclass(slots=True)
class MatrixProduct(Step):
    """`out = a @ b`. Each factor is saved only if the other is varied."""

    out: Ref
    left: Ref
    right: Ref
    a: Any
    b: Any

    @property
    def ins(self) -> tuple[Ref, ...]:
        return self.left, self.right

    def backward(self, shadows: Shadows) -> None:
        if (d := shadows.take(self.out)) is ZERO:
            return
        if shadows.wants(self.left):
            b = conjugated(self.b)
            if b.ndim == 1:
                d_a = shadows.times(d[..., None] if type(d) is np.ndarray else d, b)
            elif len(self.left.shape) == 1:
                d_a = shadows.matmul(b, d[..., None])[..., 0]
            else:
                d_a = shadows.matmul(d, b.mT)
            shadows.add(self.left, d_a, True)
        if shadows.wants(self.right):
            a = conjugated(self.a)
            if a.ndim == 1 and len(self.right.shape) == 1:
                d_b = shadows.times(d, a)
            elif a.ndim == 1:
                d_b = shadows.times(a[:, None], d[..., None, :])
            elif len(self.right.shape) == 1:
                d_b = shadows.matmul(d[..., None, :], a)[..., 0, :]
            else:
                d_b = shadows.matmul(a.mT, d)
            shadows.add(self.right, d_b, True)

    def forward(self, shadows: Shadows) -> None:
        d_a, d_b = shadows.read(self.left), shadows.read(self.right)
        total = ZERO if d_a is ZERO else shadows.matmul(d_a, self.b)
        if d_b is not ZERO:
            total = total + shadows.matmul(self.a, d_b)
        shadows.put(self.out, total, True)

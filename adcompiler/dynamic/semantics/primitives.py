"""Functions with rules of their own: the library's, the user's, and `custom_gradient`."""

from __future__ import annotations

import collections
import contextlib
import inspect
import types
from array import array as PackedArray
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adcompiler.dynamic import past, recording
from adcompiler.dynamic.record.obstacles import Reason, Site, here, located
from adcompiler.dynamic.record.reach import NUMERIC, holds
from adcompiler.dynamic.record.shadows import ZERO, Shadows, fitted
from adcompiler.dynamic.record.substitutes import all_as_is, as_is
from adcompiler.dynamic.record.tape import Ref, Tape, current, is_live, root_of, slot_of, suspended
from adcompiler.dynamic.semantics import calls, indexing, leftovers, library, opaque, values
from adcompiler.rules.registry import Primitive
from adcompiler.runtime import trees, versions
from adcompiler.runtime.arithmetic import has_nan
from adcompiler.runtime.errors import (
    ArgumentError,
    NonDifferentiableError,
    Obstacle,
    RuleError,
    UnsupportedError,
)

all_as_is(trees.leaves, trees.mirror, trees.substituted, trees.aligned, trees.is_float)

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(slots=True)
class Ruled:
    """A call that is differentiated by its rule. `refs` has a list of leaves for each argument."""

    rule: Primitive
    outs: list[Ref]
    refs: list[list[Ref]]
    out: Any
    args: list[Any]
    kwargs: dict[str, Any]
    name: str = ""
    site: Site = ()
    most_entries: int = 0  # a user's rule may also answer for parameters left at their defaults
    fn: Any = None  # the library's function
    then: Any = ()  # the past of what the rule reads, and the step has no copy of

    @property
    def ins(self) -> list[Ref]:
        return [ref for refs in self.refs for ref in refs]

    @property
    def lacks(self) -> str | None:
        if not self.rule.from_user or (self.rule.tangent and self.rule.pullback):
            return None
        return "forward" if self.rule.tangent is None else "backward"

    def backward(self, shadows: Shadows) -> None:
        adjoints = [ZERO if ref is None else shadows.take(ref) for ref in self.outs]
        if _are_zero(adjoints):
            return
        self.require("backward")
        seeds = list(map(_like, trees.leaves(self.out), adjoints))
        wanted = [shadows.wants(ref) for ref in self.ins]
        step = self.without_gaps(seeds) if shadows.careful else self
        with self.locating():
            if self.rule.pullback is not None:
                results = step.pulled(seeds)
            else:
                leaves = [leaf for arg in step.args for leaf in trees.leaves(arg)]
                results = _transposed(step.pushed, leaves, wanted, seeds)
        for ref, d, is_wanted in zip(self.ins, results, wanted, strict=True):
            if is_wanted and d is not None:
                shadows.add(ref, d)

    def forward(self, shadows: Shadows) -> None:
        given = [shadows.read(ref) for ref in self.ins]
        if _are_zero(given):
            return
        self.require("forward")
        leaves = [leaf for arg in self.args for leaf in trees.leaves(arg)]
        tangents = [None if d is ZERO else _like(v, d) for v, d in zip(leaves, given, strict=True)]
        with self.locating():
            if self.rule.tangent is not None:
                results = self.pushed(tangents)
            else:
                outs = list(trees.leaves(self.out))
                results = _transposed(self.pulled, outs, [True] * len(outs), tangents)
        for ref, d in zip(self.outs, results, strict=True):
            if ref is not None and d is not None:
                shadows.put(ref, d)

    @as_is
    @contextlib.contextmanager
    def locating(self) -> Iterator[None]:
        """A library rule refuses during a sweep, when the user's line is no longer running."""
        try:
            yield
        except UnsupportedError as error:
            if self.fn is None or isinstance(error.args[0], Obstacle):
                raise
            what = f"cannot differentiate this call to `{opaque.name_of(self.fn)}`"
            raise UnsupportedError(Obstacle(what, located(self.site), f"{error}.")) from None

    @as_is
    def without_gaps(self, seeds: list[Any]) -> Ruled:
        """The same call with numbers for NaN, if those reach only results that have no adjoint.

        A rule would spread them, as zero times NaN.
        """
        outs = list(trees.leaves(self.out))
        if self.fn is None or is_live() or not any(map(has_nan, outs)):
            return self
        if any(np.any(np.isnan(y) & (d != 0)) for y, d in zip(outs, seeds, strict=True)):
            return self
        args = [_filled(arg) if trees.is_float(arg) else arg for arg in self.args]
        with contextlib.suppress(ValueError):
            out = self.fn(*args, **self.kwargs)
            pairs = zip(outs, trees.leaves(out), strict=True)
            if all(np.all(np.isnan(old) | np.isclose(old, new, 1e-9, 0.0)) for old, new in pairs):
                return replace(self, out=out, args=args)
        return self

    def pulled(self, seeds: list[Any]) -> list[Any]:
        """From one adjoint per leaf of the result, to one per leaf of the arguments."""
        assert self.rule.pullback is not None
        answer = self.asked(self.rule.pullback, trees.mirror(self.out, seeds))
        results = []
        for k, entry in enumerate(self.entries(answer)):
            if any(self.refs[k]):
                results += self.checked(self.args[k], entry, f"the entry for argument {k}")
            else:
                results += [None] * len(self.refs[k])
        return [d if d is None or np.isscalar(d) else np.asarray(d) for d in results]

    def pushed(self, tangents: list[Any]) -> list[Any]:
        """From one tangent per leaf of the arguments, to one per leaf of the result."""
        assert self.rule.tangent is not None
        by_argument: list[Any] = []
        start = 0
        for arg, refs in zip(self.args, self.refs, strict=True):
            part, start = tangents[start : start + len(refs)], start + len(refs)
            if not self.rule.from_user and all(d is None for d in part):
                by_argument.append(None)
            else:
                part = [
                    _like(v, ZERO) if d is None else d
                    for v, d in zip(trees.leaves(arg), part, strict=True)
                ]
                by_argument.append(trees.mirror(arg, part))
        answer = self.asked(self.rule.tangent, tuple(by_argument))
        results = self.checked(self.out, answer, "the tangent")
        return [d if d is None or np.isscalar(d) else np.asarray(d) for d in results]

    def asked(self, side: Any, given: Any) -> Any:
        """What one side of the rule returns."""
        if not self.then:
            return self.answer(side, given)
        with past.revisited(self.then, self.rule.from_user):
            return _fresh(self.answer(side, given))

    def answer(self, side: Any, given: Any) -> Any:
        """A user's rule may write to all that it is handed."""
        if not self.rule.from_user:
            return side(given, self.out, *self.args, **self.kwargs)
        if type(side) is Closing:
            kept = side.kept()
            answer = _fresh(self.users(side.pullback, [given], {}))
            _put_back(kept)
            return answer
        args = [_fresh(value) for value in (given, self.out, *self.args)]
        return self.users(side, args, {key: _fresh(v) for key, v in self.kwargs.items()})

    def users(self, side: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        try:
            return side(*args, **kwargs)
        except TypeError:
            self.require_parameters(side, args, kwargs)
            raise

    @as_is
    def require_parameters(self, side: Any, args: list[Any], kwargs: dict[str, Any]) -> None:
        try:
            versions.signature(side, follow_wrapped=False).bind(*args, **kwargs)
        except ValueError:  # it has no signature
            return
        except TypeError as error:
            what = f"the rule of `{self.name}` has the wrong parameters"
            help = (
                "a rule takes the adjoint or tangents, the result, and then the call's arguments; "
                "that of `custom_gradient` takes the adjoint alone."
            )
            raise RuleError(Obstacle(what, located(self.site), f"{error}.", help)) from None

    @as_is
    def entries(self, answer: Any) -> list[Any]:
        count = len(self.args)
        if not self.rule.from_user:
            return [*answer, *[None] * count][:count]
        is_tuple = isinstance(answer, tuple) or (isinstance(answer, list) and count > 1)
        if count == 1 and is_tuple and isinstance(self.args[0], tuple | list):
            # Either the adjoint of that one sequence, or a tuple around it.
            is_tuple = len(answer) == 1 and _depth(answer) > _depth(self.args[0])
        entries = list(answer) if is_tuple else [answer]
        if not count <= len(entries) <= max(count, self.most_entries):
            raise self.broken(f"it returned {len(entries)} entries for {count} arguments.")
        return entries[:count]

    @as_is
    def checked(self, value: Any, answer: Any, name: str) -> list[Any]:
        if not self.rule.from_user and trees.is_float(value):
            return [answer]
        try:
            return [d for _, d in trees.aligned(value, answer, name)]
        except ArgumentError as error:
            raise self.broken(f"{error}.") from None

    @as_is
    def broken(self, cause: str) -> RuleError:
        help = "return one entry per argument, shaped like it; None stands for zero."
        what = f"the rule of `{self.name}` returned something unsuitable"
        return RuleError(Obstacle(what, located(self.site), cause, help))

    @as_is
    def require(self, direction: str) -> None:
        if self.lacks == direction:
            mode, decorator = (
                ("forward", "pushforward") if direction == "forward" else ("reverse", "pullback")
            )
            reason = Reason(
                f"cannot differentiate this call to `{self.name}` in {mode} mode",
                "its rule is for the other mode only.",
                f"add one with `adcompiler.{decorator}_of`, or use the other mode.",
            )
            raise NonDifferentiableError(reason.at(self.site))


@dataclass(slots=True)
class Closing:
    """The pullback that a `custom_gradient` function has returned. Each sweep calls it again."""

    pullback: Any
    body: Any

    @as_is
    def kept(self) -> list[tuple[Any, Any]]:
        """Each array among the body's variables that it captures, with a copy."""
        if type(self.pullback) is not types.FunctionType or not hasattr(self.body, "__code__"):
            return []
        found: list[Any] = []
        cells = zip(
            self.pullback.__code__.co_freevars, self.pullback.__closure__ or (), strict=True
        )
        for name, cell in cells:
            if name in self.body.__code__.co_cellvars:
                with contextlib.suppress(ValueError):  # it has no value
                    found += trees.leaves(cell.cell_contents, leftovers.is_writable)
        return [(array, values.copied(array)) for array in found]


@as_is
def _put_back(kept: list[tuple[Any, Any]]) -> None:
    for array, copy in kept:
        if is_live() or not np.array_equal(array, copy):  # a write may change only a derivative
            indexing.store(copy, array, ...)


@as_is
def _fresh(value: Any) -> Any:
    """`value` with copies of its arrays."""
    if type(value) is np.ndarray:
        return values.copied(value)
    if next(trees.leaves(value, lambda leaf: type(leaf) is np.ndarray), None) is None:
        return value
    return trees.mapped(value, _fresh)


def _filled(leaf: Any) -> Any:
    numbers = np.random.default_rng(0).uniform(0.5, 1.5, np.shape(leaf))
    return np.where(np.isnan(leaf), numbers, leaf).astype(np.result_type(leaf))[()]


def _depth(value: Any) -> int:
    return 1 + _depth(value[0]) if isinstance(value, tuple | list) and value else np.ndim(value)


@as_is
def _are_zero(shadows: list[Any]) -> bool:
    return all(d is ZERO for d in shadows)


def _like(leaf: Any, d: Any) -> Any:
    """The shadow `d` in the form of `leaf`, for a rule to read."""
    if isinstance(leaf, np.ndarray):
        return np.zeros(leaf.shape, leaf.dtype) if d is ZERO else np.asarray(d, leaf.dtype)
    return type(leaf)(fitted(d, np.result_type(leaf)))


@as_is
def _transposed(linear: Any, likes: list[Any], wanted: list[bool], seeds: list[Any]) -> list[Any]:
    """The transpose of a linear map is its pullback, anywhere. Leaves not `wanted` are None."""
    zeros = [_like(leaf, ZERO) for leaf, is_wanted in zip(likes, wanted, strict=True) if is_wanted]
    with recording.Recording().running() as run:
        inputs = iter(run.start(zeros))
        outputs = calls.call(linear, [next(inputs) if is_wanted else None for is_wanted in wanted])
        pairs = [
            (y, d) for y, d in zip(outputs, seeds, strict=True) if y is not None and d is not None
        ]
        run.finish([_broadcast(y, np.shape(d)) for y, d in pairs])
    results = iter(run.pullback([d for _, d in pairs]))
    return [next(results) if is_wanted else None for is_wanted in wanted]


def _broadcast(value: Any, shape: tuple[int, ...]) -> Any:
    return value if np.shape(value) == shape else np.broadcast_to(values.as_array(value), shape)


def fit(rule: Primitive, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The arguments as a library rule needs them, with all that is varied by position; or None."""
    given = [side for side in (rule.tangent, rule.pullback) if side is not None]
    if not all(library.accepts(side, len(args) + 2, tuple(kwargs)) for side in given):
        return None
    if holds(current(), kwargs.values()):
        bound = versions.signature(given[0]).bind(None, None, *args, **kwargs)
        args, kwargs = bound.args[2:], bound.kwargs
    return None if holds(current(), kwargs.values()) else (args, kwargs)


def by_library_rule(fn: Any, rule: Primitive, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    tape = current()
    operands = [_as_rule_operand(tape, arg) for arg in args]
    if any(values.kind_of(v) not in "fc" and holds(tape, (v,)) for v in operands):
        return opaque.run(fn, args, kwargs)
    refs = [[tape.ref(leaf) for leaf in trees.leaves(v)] for v in operands]
    kept = [_saved(tape, v) for v in operands]
    out = fn(*operands, **kwargs)
    if type(out) is np.ndarray and out.dtype.hasobject:  # as with `dtype=object`
        return opaque.run(fn, args, kwargs, only_reads=True, instead=lambda: out)
    step = Ruled(rule, [], refs, out, kept, _saved(tape, kwargs), site=here(), fn=fn)
    if objects := [v for v in (*kept, *step.kwargs.values()) if type(v) not in NUMERIC]:
        step.then = past.noted(tape, [v for v in objects if type(v) not in (list, tuple)])
    return _record(tape, step, operands)


def _as_rule_operand(tape: Tape, arg: Any) -> Any:
    if not holds(tape, (arg,)):
        return arg
    if values.kind_of(arg) == "O" and isinstance(arg, np.ndarray):
        arg = arg.tolist()
    return values.as_operand(arg) if values.is_array_like(arg) else arg


def _saved(tape: Tape, value: Any) -> Any:
    if isinstance(value, np.ndarray) or np.isscalar(value) or value is None:
        return values.saved(tape, value)
    if (
        next(trees.leaves(value, lambda v: isinstance(v, np.ndarray) or trees.is_float(v)), None)
        is None
    ):
        if type(value) in (list, tuple):
            return type(value)(_saved(tape, part) for part in value)
        return value.__copy__() if type(value) in (collections.deque, PackedArray) else value
    return trees.mapped(value, lambda leaf: values.saved(tape, leaf))


def _record(tape: Tape, step: Ruled, operands: list[Any], made: Any = ()) -> Any:
    """Give the result's floats slots of their own, append the step, and return the result.

    Floats that are not among those `made` for it may be operands or constants, and are copied.
    """
    leaves, taken = [], set()
    for leaf in trees.leaves(step.out):
        if trees.is_labelled(leaf):
            return opaque.tainted(step.out, operands, _LABELLED_RESULT)
        is_own = id(leaf) in made and id(leaf) not in taken
        taken.add(id(leaf))
        leaves.append(leaf if is_own else values.detached(leaf))
    step.outs = list(map(tape.mark, leaves))
    tape.steps.append(step)
    out = trees.substituted(step.out, leaves)
    step.out = _saved(tape, out)
    return out


_LABELLED_RESULT = Reason(
    "cannot differentiate this call by its rule",
    "it takes or returns a pandas object that is varied.",
    "pass and return arrays, with `.to_numpy()`.",
)


def _by_position(fn: Any, args: Any, kwargs: Any, defaults: int = 0) -> tuple[Any, Any, int]:
    """The call with all it can by position, and how many that could be. Adds up to `defaults`."""
    try:
        signature = versions.signature(fn, follow_wrapped=False)
    except (TypeError, ValueError):
        return args, kwargs, len(args)
    names = [name for name, p in signature.parameters.items() if p.kind in _POSITIONAL]
    bound = signature.bind(*args, **kwargs)
    count = max([len(args), defaults, *(names.index(key) + 1 for key in kwargs if key in names)])
    bound.apply_defaults()
    rest = {key: value for key, value in kwargs.items() if key not in names}
    return bound.args[:count], rest, len(names)


def _required(rule: Any) -> int:
    parameters = versions.signature(rule).parameters.values()
    return sum(p.kind in _POSITIONAL and p.default is p.empty for p in parameters) - 2


def _start(
    around: leftovers.Surroundings, rule: Primitive, args: Any, kwargs: Any, most: int
) -> Ruled:
    """The step for a user's rule, after checking that it accounts for all that is varied."""
    tape, name, site = around.tape, opaque.name_of(around.handed[0]), here()
    floats = [list(trees.leaves(arg)) for arg in args]
    refs = [[None if trees.is_labelled(v) else tape.ref(v) for v in part] for part in floats]
    known = {slot_of(ref) for part in refs for ref in part if ref is not None}
    if any(slot_of(ref) not in known for ref in around.varied()):
        cause = (
            "it can reach a varied value that is not among the floats of its positional arguments."
        )
        help = "pass that value as an argument, or wrap it in `adcompiler.stop_gradient`."
        raise RuleError(Reason(f"the rule of `{name}` cannot be right", cause, help).at(site))
    tape.has_user_rules = tape.has_gaps = True
    kept = [_saved(tape, arg) for arg in args]
    return Ruled(rule, [], refs, None, kept, _saved(tape, kwargs), name, site, most)


def _require_unchanged(step: Ruled, args: Any) -> None:
    for before, after in zip(trees.leaves(step.args), trees.leaves(list(args)), strict=False):
        if not np.array_equal(before, after, equal_nan=True):
            cause = "it changed one of its arguments, and a rule describes only the result."
            help = "wrap it in a function that works on a copy, and give the rule to that."
            reason = Reason(f"the rule of `{step.name}` cannot be right", cause, help)
            raise RuleError(reason.at(step.site))


def by_users_rule(fn: Any, rule: Primitive, /, *args: Any, **kwargs: Any) -> Any:
    """A call to a function that has `pullback_of` or `pushforward_of`."""
    tape = current()
    if not holds(tape, (fn, *args, *kwargs.values())):
        return fn(*args, **kwargs)
    sides = [side for side in (rule.pullback, rule.tangent) if side is not None]
    given, options, most = _by_position(fn, args, kwargs, max(map(_required, sides)))
    around = leftovers.Surroundings(tape, (fn, given, options))
    step = _start(around, rule, given, options, most)
    with suspended():
        step.out = returned = fn(*args, **kwargs)
    _require_unchanged(step, given)
    _note_past(tape, step, sides)
    result = _aliased(returned, given, given, _record(tape, step, list(given)))
    around.settle(returned, result, step.ins)
    return result


def _note_past(tape: Tape, step: Ruled, sides: list[Any], private: Any = ()) -> None:
    handed = [*step.args, *step.kwargs.values()]
    copies = trees.leaves([handed, private], lambda leaf: isinstance(leaf, np.ndarray))
    step.then = past.noted(tape, [*sides, *handed], copies)


def by_custom_gradient(fn: Any, tangent: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call to a function that returns its result together with its pullback."""
    tape = current()
    if not holds(tape, (fn, *args, *kwargs.values())):
        return split(fn, fn(*args, **kwargs))[0]
    given, options, most = _by_position(fn, args, kwargs)
    around = leftovers.Surroundings(tape, (fn, given, options))
    step = _start(around, Primitive(), given, options, most)
    # The rule may read its arguments long after the caller has overwritten them.
    private = [_saved(tape, arg) for arg in step.args]
    lent = {key: v.copy("K") for key, v in options.items() if leftovers.is_writable(v)}
    first_slot = len(tape.values)
    if tape.depth:  # an outer derivative needs to know how what the rule captures was made
        step.out, pullback = split(fn, calls.call(fn, *private, **options | lent))
    else:
        with suspended():
            step.out, pullback = split(fn, fn(*private, **options | lent))
    _require_unchanged(step, private)
    for key, own in lent.items():
        if not np.array_equal(own, options[key]):  # such as a workspace
            indexing.store(own, options[key], ...)
    closing: Any = Closing(pullback, fn)
    step.rule = Primitive(tangent, closing, from_user=True)
    # Where the rule captures the result itself, its derivative is again by the rule.
    made = {id(v) for v in trees.leaves(step.out) if _is_made_since(tape, v, first_slot)}
    _note_past(tape, step, [pullback, tangent], private)
    returned = step.out
    result = _aliased(
        returned, private, given, _saved_varied(_record(tape, step, list(given), made))
    )
    if not tape.depth:  # or else the body was recorded, with all that it stores
        around.settle(returned, result, step.ins)
    return result


def _aliased(returned: Any, handed: Any, given: Any, result: Any) -> Any:
    """`result`, a copy of what was `returned`. That may view an argument, or another result."""
    tape = current()
    results = list(zip(trees.leaves(returned), trees.leaves(result), strict=False))
    arguments = list(zip(trees.leaves(handed), trees.leaves(given), strict=False))
    for k, (original, copy) in enumerate(results):
        earlier = results[:k] if type(original) is np.ndarray else []
        for argument, own in (*arguments, *earlier):
            are_arrays = type(original) is type(argument) is np.ndarray
            if are_arrays and np.shares_memory(original, argument) and tape.ref(own):
                leftovers.link(tape, tape.ref(copy), tape.ref(own))
    return result


def _is_made_since(tape: Tape, leaf: Any, first_slot: int) -> bool:
    if isinstance(leaf, np.ndarray) and root_of(leaf) is not leaf:
        return False
    return (ref := tape.table.get(id(leaf))) is not None and slot_of(ref) >= first_slot


def _saved_varied(out: Any) -> Any:
    """The caller may overwrite the result, which the rule may have captured."""
    if not current().depth:
        return out
    return trees.substituted(out, map(values.copied, trees.leaves(out)))


def split(fn: Any, answer: Any) -> tuple[Any, Any]:
    if not isinstance(answer, tuple) or len(answer) != 2 or not callable(answer[1]):
        raise RuleError(
            f"`{opaque.name_of(fn)}` has `custom_gradient`, so it must return a pair: its result, "
            "and a function from the result's adjoint to those of the arguments"
        )
    return answer

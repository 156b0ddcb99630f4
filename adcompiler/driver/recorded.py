"""One recorded call of the user's function, with the structure of its arguments and value."""

from __future__ import annotations

import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.driver.arguments import Arguments, is_array_in_lists
from adcompiler.driver.objects import as_input
from adcompiler.dynamic import Recording
from adcompiler.dynamic.record import replay
from adcompiler.dynamic.record.obstacles import here, is_users, locate, located
from adcompiler.dynamic.record.reach import holds
from adcompiler.dynamic.record.tape import Tape, current
from adcompiler.dynamic.semantics import calls, pandas_objects, values
from adcompiler.dynamic.snapshot import Snapshot, share_memory, sharing
from adcompiler.frontend.source import source_of
from adcompiler.rules.registry import rule_of
from adcompiler.runtime import trees
from adcompiler.runtime.errors import (
    ArgumentError,
    Location,
    NonDifferentiableError,
    Obstacle,
    UnsupportedError,
)
from adcompiler.runtime.memory import allocate, dealloc_list, is_tracking


@dataclass
class Run:
    recording: Recording
    inputs: list[Any]  # the `wrt` arguments
    value: Any
    aux: Any

    def gradients(self, cotangents: list[Any]) -> tuple[Any, ...]:
        """One for each input, given the adjoint of each leaf of the value."""
        adjoints = iter(self.recording.pullback(cotangents))
        return tuple(shaped_like(argument, adjoints) for argument in self.inputs)


def tangents_by_leaf(inputs: list[Any], tangents: Any, is_several: bool) -> list[Any]:
    if not is_several:
        return _tangent_leaves(inputs[0], tangents, "tangent")
    if not isinstance(tangents, tuple | list) or len(tangents) != len(inputs):
        count = len(inputs)
        raise ArgumentError(f"tangent must be a tuple of {count}, one for each entry of wrt")
    pairs = enumerate(zip(inputs, tangents, strict=True))
    return [d for k, (x, part) in pairs for d in _tangent_leaves(x, part, f"tangent[{k}]")]


def _tangent_leaves(argument: Any, tangent: Any, name: str) -> list[Any]:
    found = leaves_beside(argument, tangent, name)
    if is_array_in_lists(argument):
        _require_still_integers(argument, tangent, name)
    return found


def _require_still_integers(x: Any, d: Any, name: str) -> None:
    """To a Jacobian, `[1, 0.5]` is a vector of two. Half of a direction must not be dropped."""
    if d is None or trees.is_float(x):
        return
    if isinstance(x, list | tuple):
        for k, pair in enumerate(zip(x, d, strict=True)):
            _require_still_integers(*pair, f"{name}[{k}]")
    elif np.any(d):
        raise ArgumentError(
            f"{name} is not zero, but that entry of the argument is an integer, which has no "
            "derivative. Write it as a float, or give None as its tangent"
        )


def bare(leaf: Any) -> Any:
    return pandas_objects.values_of(leaf) if trees.is_labelled(leaf) else leaf


def bare_leaves(value: Any) -> list[Any]:
    return [bare(leaf) for leaf in trees.leaves(value)]


def leaves_beside(value: Any, other: Any, name: str) -> list[Any]:
    return [bare(part) for _, part in trees.aligned(value, other, name)]


def _labelled_like(value: Any, parts: Any) -> list[Any]:
    """The next few of `parts`, one for each leaf of `value`."""
    return [
        trees.relabelled(leaf, next(parts)) if trees.is_labelled(leaf) else next(parts)
        for leaf in trees.leaves(value)
    ]


def shaped_like(value: Any, parts: Any) -> Any:
    """The gradient or tangent of `value`, whose leaves are the next few of the iterator `parts`."""
    if type(value) is np.ndarray and value.dtype.kind == "f":
        return next(parts)
    return trees.mirror(value, _labelled_like(value, parts))


def record(
    fn: Any,
    arguments: Arguments,
    inputs: list[Any],
    split: Callable[[Any], tuple[Any, Any]],
    tape: Tape | None = None,
) -> Run:
    """Call `fn` with copies of `inputs` as its `wrt` arguments. `split` gives value and aux."""
    _require_source(fn)
    with dealloc_list() as freed, Recording().running(tape) as recording:
        if not current().depth:
            current().replay = replay.taken()
        before = {key: Snapshot(value) for key, value in arguments.given.items()}
        varied = iter(recording.start([leaf for value in inputs for leaf in bare_leaves(value)]))
        copies = [as_input(value, _labelled_like(value, varied)) for value in inputs]
        shared = sharing(before)
        private = {
            key: Snapshot(copy if key in shared else None)
            for key, copy in zip(arguments.keys, copies, strict=True)
        }
        args, kwargs = arguments.with_chosen(copies)
        try:
            value, aux = split(_called(fn, args, kwargs))
            changed = {key: snapshot.changed() for key, snapshot in before.items()}
            _require_independence(fn, before, private, changed)
            if any(changed.values()):  # the results may be among what is about to be restored
                value, aux = (trees.mapped(result, _copied) for result in (value, aux))
            _require_visible(value)
            recording.finish(bare_leaves(value))
            if is_tracking() and not current().depth:
                varied_buffers = [a for a in freed if current().ref(a.content) is not None]
                freed += [allocate("shadow", None, a.nbytes) for a in varied_buffers]
        except BaseException as error:
            if isinstance(error, MemoryError):
                error.add_note("adcompiler: `memory_limit=` bounds what a long loop records.")
            elif isinstance(error, UnsupportedError | NonDifferentiableError):
                locate(error)
            changed = {key: snapshot.changed() for key, snapshot in before.items()}
            raise
        finally:
            for key, snapshot in before.items():
                snapshot.restore(changed[key])
    return Run(recording, inputs, value, aux)


def _called(fn: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """What `fn` returns or raises, unless it has swallowed a refusal on the way."""
    tape = current()
    try:
        result = calls.callee(fn)(*args, **kwargs)
    except Exception as error:
        if tape.refusal is None or tape.refusal is error:
            raise
    if tape.refusal is not None:
        raise tape.refusal
    return result


def _copied(leaf: Any) -> Any:
    if trees.is_labelled(leaf) and trees.is_float(leaf):
        return trees.relabelled(leaf, values.copied(bare(leaf)))
    return values.copied(leaf) if isinstance(leaf, np.ndarray) else leaf


def _require_source(fn: Any) -> None:
    is_plain = type(fn) is types.FunctionType and is_users(fn.__globals__.get("__name__"))
    if is_plain and rule_of(fn) is None:
        source_of(fn)


def definition_site(fn: Any) -> Location | None:
    code = getattr(fn, "__code__", None)
    return Location(code.co_filename, code.co_firstlineno) if code else located(here())


def _require_independence(
    fn: Any, before: dict[Any, Snapshot], private: dict[Any, Snapshot], changed: dict[Any, Any]
) -> None:
    """The function got copies. That shows only if shared memory was written by any route."""
    for key, snapshot in private.items():
        is_confused = bool(changed[key])
        if not is_confused and (written := set(map(id, snapshot.changed()))):
            ours = before[key].parts()
            others = [v for k, other in before.items() if k != key for v in other.parts()]
            # A copy has the same parts in the same order, unless it was made from integers.
            for k, (original, copy) in enumerate(zip(ours, snapshot.parts(), strict=False)):
                if id(copy) in written:
                    rest = (*others, *ours[:k], *ours[k + 1 :])
                    is_confused |= any(share_memory(original, other) for other in rest)
        if is_confused:
            raise ArgumentError(
                Obstacle(
                    f"cannot differentiate with respect to argument {key!r}",
                    definition_site(fn),
                    "it shares memory with another argument or a global, and that is written.",
                    "pass a copy of it.",
                )
            )


def _require_visible(value: Any) -> None:
    """A derivative that is hidden inside an object would otherwise come back as None."""
    for leaf in trees.leaves(value, lambda leaf: not trees.is_float(leaf)):
        is_numbers = isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biu"
        if not is_numbers and not isinstance(leaf, str | int) and holds(current(), (leaf,)):
            raise ArgumentError(
                f"the function returned varied values inside a {type(leaf).__name__}. Return "
                "floats and float arrays, or lists, tuples, dicts and records of them"
            )

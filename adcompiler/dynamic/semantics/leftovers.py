"""What a function with a user's rule leaves where its caller can read it.

The rule speaks only of the result. So a workspace that the function has filled is tainted, and
so is a buffer that it keeps and returns: the caller gets a copy, which has the derivative.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.dynamic import recording
from adcompiler.dynamic.record.obstacles import Reason
from adcompiler.dynamic.record.reach import reachable
from adcompiler.dynamic.record.steps import Entrywise
from adcompiler.dynamic.record.tape import Ref, Tape, root_of, slot_of
from adcompiler.runtime import trees
from adcompiler.runtime.errors import RuleError

_ALIASED = Reason(
    "cannot differentiate this write",
    "a function with a rule of its own has returned this memory, or was handed it, and "
    "another of its arguments or results that shares it is read afterwards.",
    "have that function return a copy.",
    RuleError,
)
_LEFT = Reason(
    "cannot differentiate what this call leaves behind",
    "its rule describes only its result, but it also stores floats that are read afterwards.",
    "have it return those too, or wrap them in `adcompiler.stop_gradient` where they are read.",
    RuleError,
)
_REUSED = Reason(
    "cannot differentiate this call by its rule",
    "it writes over what an earlier call has returned, and that is read afterwards.",
    "have that function return a copy.",
    RuleError,
)


def is_writable(value: Any) -> bool:
    return type(value) is np.ndarray and value.flags.writeable and value.dtype.kind in "fc"


def link(tape: Tape, ours: Ref, theirs: Ref) -> None:
    """These are one memory in the plain call, so a write to either spoils the other."""
    tape.aliases.setdefault(slot_of(ours), []).append((theirs, _ALIASED))
    tape.aliases.setdefault(slot_of(theirs), []).append((ours, _ALIASED))


class Surroundings:
    """All that a function can reach, as it is before the call."""

    def __init__(self, tape: Tape, handed: Any) -> None:
        self.tape, self.handed = tape, handed
        self.before = {id(found): found for found in reachable(handed)}
        roots = (v for v in self.before.values() if is_writable(v) and root_of(v) is v)
        self.contents = [(root, root.tobytes()) for root in roots]

    def varied(self) -> list[Ref]:
        """Apart from what such functions have left themselves, such as a warm start."""
        refs = (self.tape.table[key] for key in self.before if key in self.tape.table)
        return [ref for ref in refs if not self._is_as_left(slot_of(ref))]

    def _note(self, slot: int) -> None:
        self.tape.leftovers[slot] = self.tape.writes.get(slot, 0), len(self.tape.steps)

    def _is_as_left(self, slot: int) -> bool:
        """Whether the caller has stored only constants in it since."""
        if slot not in self.tape.leftovers:
            return False
        writes, start = self.tape.leftovers[slot]
        if writes != self.tape.writes.get(slot, 0):
            for ins, outs in map(recording.slots_of_step, self.tape.steps[start:]):
                if slot in outs and ins - {slot}:
                    return False
            self._note(slot)
        return True

    def settle(self, returned: Any, result: Any, sources: list[Ref]) -> None:
        """After the call. `result` is the caller's copy of what was `returned`."""
        tape, sources = self.tape, [ref for ref in sources if ref is not None]
        now = {id(found): found for found in reachable(self.handed)}
        new = {key: v for key, v in now.items() if key not in self.before and _is_own_float(v)}
        left = {id(root): root for root, content in self.contents if root.tobytes() != content}
        lent = []
        for original, copy in zip(trees.leaves(returned), trees.leaves(result), strict=False):
            if original is copy or (ref := tape.ref(copy)) is None:
                continue
            if id(original) in new and tape.ref(original) is None:  # a cache has kept the result
                del new[id(original)]
                tape.steps.append(Entrywise(kept := tape.mark(original), ((ref, 1.0),)))
                self._note(slot_of(kept))
            if is_writable(original) and id(root := root_of(original)) in now:
                if tape.ref(root) is None:
                    left[id(root)] = root
                lent.append((original, original.tobytes(), ref))
        self._taint([*(left | new).values()], sources)
        self._spoil_overwritten(left, sources)
        for original, content, ref in lent:
            if (theirs := tape.ref(original)) is not None and slot_of(theirs) in tape.leftovers:
                tape.lent.setdefault(id(root_of(original)), []).append((original, content, ref))
                link(tape, ref, theirs)

    def _taint(self, floats: list[Any], sources: list[Ref]) -> None:
        tape = self.tape
        outs = [tape.ref(v) or tape.mark(v) for v in floats]
        tape.obstruct(outs, sources, _LEFT)
        for ref in filter(None, outs):
            self._note(slot_of(ref))

    def _spoil_overwritten(self, written: dict[int, Any], sources: list[Ref]) -> None:
        for key in written.keys() & self.tape.lent.keys():
            earlier, intact = self.tape.lent[key], []
            for original, content, ref in earlier:
                if original.tobytes() == content:
                    intact.append((original, content, ref))
                else:
                    self.tape.obstruct([ref], [ref, *sources], _REUSED)
            earlier[:] = intact


def _is_own_float(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return is_writable(value) and root_of(value) is value
    return isinstance(value, float | complex | np.inexact)

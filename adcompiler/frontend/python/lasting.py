"""Changes that outlive the call: counters, histories, and results that are only kept for later.

Generated code notes them in its log, and they are made once it has succeeded. So it can still be
given up at any point.
"""

from __future__ import annotations

import operator
from typing import Any

from adcompiler.frontend.inlined import mappings
from adcompiler.frontend.state.machine import WRITTEN_OUT, Curable, Machine, intrinsic
from adcompiler.frontend.state.spelling import Spelling, Unspellable, held
from adcompiler.frontend.state.values import Missing, Opaque, Ref, Value, is_record, is_scalar
from adcompiler.ir.attributes import Python
from adcompiler.ir.nodes import type_of

_REFUSAL = "a change to a list, dict or object that outlives the call"


@intrinsic(mappings.later)
def later(m: Machine, fn: Any, *args: Value) -> None:
    if not m.target.repeats:
        m.refuse(_REFUSAL)
    spelling = Spelling(m)
    try:
        written = f"{spelling.place(m.inputs.log())}.later({spelling.listed((fn, *args))})"
    except Unspellable:
        m.refuse(_REFUSAL)
    m.note_effect()
    # Inside a recorded call, the record has to see a varied value that is put away.
    spelling.emit("call", Python(written, sends=m.inputs.is_region), None, False)


def prefer_grown(m: Machine, sequence: Ref | Opaque) -> None:
    """A list from outside that is appended to is read afresh at no call, if it need not be."""
    is_whole = isinstance(sequence, Opaque) and sequence.index is None and sequence.ahead
    if WRITTEN_OUT in m.hints or m.inputs.is_region or not m.target.repeats:
        return
    if not (is_whole or sequence in m.inputs.objects):
        return
    path = m.inputs.paths[sequence.ahead] if is_whole else m.inputs.objects[sequence][0]  # type: ignore[index, union-attr]
    if not path.is_argument and not path.is_computed:
        raise Curable(_REFUSAL, m.where, [(("grown", path.name), True)])


def _is_harmless(value: Value, is_read: bool) -> bool:
    """A count, or what the function never reads. Anything else might be a kept result."""
    is_count = is_scalar(value) and type_of(value).dtype.kind in "iu"
    return is_count or not is_read and value is not Missing.UNBOUND


def note_variables(m: Machine) -> None:
    """Store the globals, cells and attributes of functions and classes that were assigned."""
    for key, (ref, (setter, owner, name)) in m.inputs.variables.items():
        if not _is_harmless(value := ref.fields[name], key in m.inputs.read_variables):
            m.refuse(f"an assignment to `{name}`, which outlives the call")
        later(m, setter, _held(m, owner), name, value)


def note_fields(m: Machine, changed: list[tuple[Ref, Any]]) -> None:
    """The same for the fields and entries of objects that are not among the arguments."""
    for ref, key in changed:
        path, local = m.inputs.objects[ref]
        if path.is_argument:
            continue
        if path.is_computed:  # it may be kept for the next call
            m.refuse("a change to a list, dict or object that Python has worked out ahead")
        owner, value = _held(m, local), ref.fields[key]
        before: Any = next(
            (old for other, at, old in m.journal if other is ref and at == key), None
        )
        is_read = (ref, key) in m.read_from_outside
        if is_record(ref) and _is_harmless(value, is_read):
            later(m, object.__setattr__, owner, key, value)
        elif type(value) is dict and list(value) == list(before):
            for name in [name for name in value if value[name] is not before[name]]:
                if not _is_harmless(value[name], is_read):
                    m.refuse(_REFUSAL)
                later(m, operator.setitem, owner, name, value[name])
        else:
            m.refuse(_REFUSAL)


def _held(m: Machine, local: str) -> Opaque:
    return held(object, m.inputs.handle(local))

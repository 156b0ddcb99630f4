"""Whether an array that is in C order here is so in the plain call too.

A library function's definition may lay its result out otherwise than the real one does. That shows
only when `ravel` or `reshape` gives a view or a copy, and one of the two is then written.
"""

from __future__ import annotations

from typing import Any

from adcompiler.frontend.state.machine import Machine
from adcompiler.frontend.state.values import Items, is_array, is_list
from adcompiler.ir.nodes import Var, merges
from adcompiler.library.layouts import is_in_c_order

_KEEP_THE_ORDER = ("map", "cast", "reduce", "view", "getitem", "transpose")


def order_is_unknown(m: Machine, array: Var) -> bool:
    """Whether it follows the order of some library call's result, which is not known to be C's."""
    waiting: list[Any] = [] if m.scope_is_library else [array]
    seen = set()
    while waiting:
        if (var := waiting.pop()) in seen:
            continue
        seen.add(var)
        origin, made = m.origins.get(var), m.b.definitions.get(var)
        if origin is not None:
            given = _arrays([*origin.args, *origin.kwargs.values()])
            if not is_in_c_order(origin.fn) or any(_is_crossed(a) for a in given):
                return True
            sources = given
        elif made is not None and made.blocks:
            sources = _arrays([value for _, value in merges(made)])
        else:
            sources = _arrays(made.args) if made and made.name in _KEEP_THE_ORDER else []
        is_view = made is not None and made.name in ("view", "getitem") and origin is None
        waiting += [a for a in sources if len(a.type.shape) > 1 or is_view]
    return False


def _is_crossed(array: Var) -> bool:
    return len(array.type.shape) > 1 and array.type.layout == "any"


def _arrays(values: Any) -> list[Var]:
    found = []
    for value in values:
        if is_list(value) and isinstance(value.fields["items"], Items):
            found += _arrays(value.fields["items"])
        elif type(value) is tuple:
            found += _arrays(value)
        elif is_array(value):
            found.append(value)
    return found

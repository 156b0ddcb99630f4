"""Puts flat derivatives in the structure of the arguments, by code written for one signature."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler.frontend.inputs.gathering import Input
from adcompiler.ir.nodes import NotTyped
from adcompiler.runtime import trees

Mirror = Callable[[Sequence[Any], Sequence[Any]], tuple[Any, ...]]  # of derivatives and leaves


def mirror_of(arguments: dict[Any, Any], inputs: list[Input], wrt: tuple[int, ...]) -> Mirror:
    """As `trees.mirror` of each argument. The signature fixes all that it relies on."""
    places = {(x.path.root, *x.path.keys): k for k, x in enumerate(inputs) if x.path.is_argument}
    order = {k: position for position, k in enumerate(wrt)}
    scope: dict[str, Any] = {"record": _record, "new": tuple.__new__}

    def named(constant: Any) -> str:
        scope[name := f"k{len(scope)}"] = constant
        return name

    def text(value: Any, path: tuple[Any, ...]) -> str:
        k, cls = places.get(path), type(value)
        if k is not None and k in order:
            d = f"d[{order[k]}]"
            return (
                f"{d}.tolist()" if cls is list else d if cls is np.ndarray else f"{named(cls)}({d})"
            )
        if k is not None and cls is list:
            return f"[None] * len(leaves[{k}])"
        if (items := trees.children(value)) is None and not trees.is_float(value):
            return "None"
        if items is None or (isinstance(value, tuple) and cls.__dictoffset__):
            raise NotTyped("an argument that holds unusual objects")
        parts = [text(part, (*path, key)) for key, part in items]
        if cls is list:
            return f"[{', '.join(parts)}]"
        if isinstance(value, tuple):
            return f"new({named(cls)}, [{', '.join(parts)}])"
        fields = ", ".join(f"{named(key)}: {p}" for (key, _), p in zip(items, parts, strict=True))
        return f"{{{fields}}}" if cls is dict else f"record({named(cls)}, {{{fields}}})"

    each = "".join(f"{text(value, (key,))}, " for key, value in arguments.items())
    return eval(f"lambda d, leaves: ({each})", scope)


def _record(cls: Any, fields: dict[str, Any]) -> Any:
    record = trees.new_record(cls)
    if trees.has_slots(cls):
        trees.refill(record, list(fields.items()))
    else:
        record.__dict__.update(fields)
    return record

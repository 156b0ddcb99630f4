"""Says in one line of a saved module how a list, tuple or dict must be laid out."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler.ir.nodes import NotTyped
from adcompiler.runtime import saved

FEWEST_SPREAD = 3  # inputs, before they are passed as `*saved.numbers(...)`
_CLASS_TEST = re.compile(r"saved\.require\(type\((.+)\) is [\w.]+\)")


class Patterns:
    def __init__(self, spell: Callable[[Any], str], evaluate: Callable[[str], Any]) -> None:
        self.spell, self.evaluate = spell, evaluate
        self.roots: dict[str, Any] = {}  # the containers that have a pattern, by their expression

    def merged(self, rows: Sequence[str]) -> list[str]:
        """`rows`, with one condition in place of all those on the parts of a container."""
        waiting, found = dict.fromkeys(rows), []
        for row in rows:
            if row not in waiting:
                continue
            if test := _CLASS_TEST.fullmatch(row):
                value = self.evaluate(test[1])
                if pattern := self._of_container(test[1], value, waiting):
                    self.roots[test[1]], row = value, f"saved.require_like({test[1]}, {pattern})"
            found.append(row)
        return found

    def spread(self, inputs: list[str]) -> list[str]:
        """`inputs`, with one item in place of all the numbers of a container."""
        for root, value in self.roots.items():
            ways = [*self._ways(root, value)]
            if len(ways) >= FEWEST_SPREAD and ways[0] in inputs and self._holds_floats(value):
                start = inputs.index(ways[0])
                if inputs[start : start + len(ways)] == ways:
                    inputs[start : start + len(ways)] = [f"*saved.numbers({root})"]
        return inputs

    def _holds_floats(self, value: Any) -> bool:
        """And arrays. Other numbers would shift the rest, if a call had `None` in their place."""
        return all(isinstance(x, float | np.ndarray) for x in saved.numbers(value))

    def _ways(self, text: str, value: Any) -> list[str]:
        if saved.numbers([value]) and not isinstance(value, list | tuple | dict):
            return [text]
        return [way for part in self._parts(text, value) for way in self._ways(*part)]

    def _parts(self, text: str, value: Any) -> list[tuple[str, Any]]:
        items = saved.items(value)
        return [(_normal(f"{text}[{self.spell(key)}]"), part) for key, part in items]

    def _of_container(self, text: str, value: Any, waiting: dict[str, None]) -> str | None:
        if (cls := type(value)) not in (list, tuple, dict) and not hasattr(cls, "_make"):
            return None
        size = f"len({text}) == {len(value)}"
        with contextlib.suppress(NotTyped):
            size = f"tuple({text}) == {self.spell(tuple(value))}" if cls is dict else size
            if not _takes(waiting, f"type({text}) is {self.spell(cls)}", size):
                return None
            parts = [self._of(*part, waiting) for part in self._parts(text, value)]
            if cls is dict:
                pairs = (f"{self.spell(key)}: {x}" for key, x in zip(value, parts, strict=True))
                return f"{{{', '.join(pairs)}}}"
            if cls is list:
                return f"[{', '.join(parts)}]"
            items = f"({', '.join(parts)}{',' * (len(parts) == 1)})"
            return items if cls is tuple else f"{self.spell(cls)}._make({items})"
        return None

    def _of(self, text: str, value: Any, waiting: dict[str, None]) -> str:
        if pattern := self._of_container(text, value, waiting):
            return pattern
        if _takes(waiting, f"isinstance({text}, float)"):
            return "float"
        if type(value) is str and _takes(waiting, f"type({text}) is str", f"{text} == {value!r}"):
            return repr(value)
        starts = f"saved.require({text} is "
        if row := next((row for row in waiting if row.startswith(starts)), None):
            if value is not float and value is not ...:
                del waiting[row]
                return row.removeprefix(starts)[:-1]
        return "..."


def _takes(waiting: dict[str, None], *conditions: str) -> bool:
    """Remove these conditions, if all are there."""
    rows = [f"saved.require({_normal(condition)})" for condition in conditions]
    if not all(row in waiting for row in rows):
        return False
    for row in rows:
        del waiting[row]
    return True


def _normal(text: str) -> str:
    return ast.unparse(ast.parse(text))

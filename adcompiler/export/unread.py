"""Finds the strings in a function's inputs that it never reads, such as a label or a password.

The front end holds a program to the value of each string that it loads, and it loads containers
whole. Exported code cannot be traced again for another value, and would quote this one.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

from adcompiler.frontend.inputs.gathering import Path
from adcompiler.frontend.inputs.reading import Inputs
from adcompiler.frontend.state.machine import Target
from adcompiler.frontend.state.values import Value


class Hiding(Inputs):
    """Loads the strings with the `hidden` names as objects, so that any use of one shows."""

    def __init__(self, hidden: Collection[str], target: Target, varied: Collection[Any]) -> None:
        super().__init__(target, varied)
        self.hidden = hidden
        self.strings: dict[str, str] = {}  # the name of each, by its local

    def _load(self, expression: str, value: Any, path: Path) -> Value:
        if type(value) in (str, bytes) and (path.keys or path.is_argument) and not path.is_computed:
            self.strings[f"v{len(self.rows)}"] = path.name
            if path.name in self.hidden:
                return self.opaque(self._row(expression, value, path), value)
        return super()._load(expression, value, path)

    def read(self) -> set[str]:
        """The hidden names that are used, beyond being fetched and tested for their class."""
        uses = Counter(re.findall(r"\bv\d+\b", " ".join(self.rows)))
        uses.update(leaf.local for leaf in self.leaves)
        return {x for local, x in self.strings.items() if x in self.hidden and uses[local] > 2}


def among(names: list[str], read_of: Callable[[list[str]], set[str] | None]) -> list[str]:
    """`read_of` tells which of some hidden names a trace reads, or None if it cannot do without."""
    if not names:
        return []
    if (read := read_of(names)) is not None:
        return among([x for x in names if x not in read], read_of) if read else names
    half = len(names) // 2
    return among(names[:half], read_of) + among(names[half:], read_of) if half else []

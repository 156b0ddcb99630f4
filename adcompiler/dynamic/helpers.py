"""All that rewritten code calls. It reaches this module through a free variable."""

from __future__ import annotations

import sys
from typing import Any

from adcompiler.dynamic.functions import HELPERS_CELL
from adcompiler.dynamic.operators import *  # noqa: F403

__all__ = [
    *("Attributes", "Chain", "Items", "assign", "attribute", "attribute_at", "callee", "each"),
    *("each_unpacked", "formatted", "index", "item", "item_at", "joined", "keyed", "managed"),
    *("mapping", "method", "store", "subject", "unpacked", "update_attribute", "update_item"),
]

HELPERS_CELL.cell_contents = sys.modules[__name__]


class Chain:
    """A long run of operators, written flat: `Chain(a).then(add, b).then(sub, c).value`."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def then(self, operator: Any, operand: Any) -> Chain:
        self.value = operator(self.value, operand)
        return self

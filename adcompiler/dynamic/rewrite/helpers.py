"""All that rewritten code calls. It reaches this module through a free variable."""

# ruff: noqa: F401, F403

from __future__ import annotations

from typing import Any

from numpy import s_ as index

from adcompiler.dynamic.record.refusals import refusal
from adcompiler.dynamic.regions import left, region, rest_of_loop
from adcompiler.dynamic.semantics.attributes import (
    Attributes,
    assign,
    attribute,
    attribute_at,
    method,
    update_attribute,
)
from adcompiler.dynamic.semantics.boxes import compared, tested, unboxed
from adcompiler.dynamic.semantics.calls import callee
from adcompiler.dynamic.semantics.identity import is_not_same, is_same
from adcompiler.dynamic.semantics.indexing import Items, item, item_at, store, update_item
from adcompiler.dynamic.semantics.iteration import each, each_unpacked, mapping, unpacked
from adcompiler.dynamic.semantics.mappings import hashed, keyed
from adcompiler.dynamic.semantics.operators import *
from adcompiler.dynamic.semantics.protocols import class_keyword, managed, subject
from adcompiler.dynamic.semantics.text import formatted, joined


class Chain:
    """A long run of operators, written flat: `Chain(a).then(add, b).then(sub, c).value`."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def then(self, operator: Any, operand: Any) -> Chain:
        self.value = operator(self.value, operand)
        return self

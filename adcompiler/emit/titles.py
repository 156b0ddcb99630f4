"""The names of a module's functions."""

from __future__ import annotations

import builtins
import itertools
import keyword
import re
import unicodedata
from collections.abc import Iterable

from adcompiler.ir.attributes import Function
from adcompiler.ir.functions import callees
from adcompiler.ir.nodes import Block

TAKEN = {*dir(builtins), *keyword.kwlist, "saved", "_", "_module", "_runtime"}


def titles(function: Block, reserved: Iterable[str]) -> dict[Function, str]:
    """Each is named after its helper. Further ones of that name are numbered."""
    taken, found = {*TAKEN, *reserved}, {}
    for callee in callees(function):
        base = unicodedata.normalize("NFKC", callee.name)
        base = re.sub(r"^__(.+)__$", r"\1", base) if base.isidentifier() else "function"
        role = f"_{callee.role}" if callee.role else ""
        choices = (f"{base}{f'_{k}' * (k > 1)}{role}" for k in itertools.count(1))
        found[callee] = next(title for title in choices if title not in taken)
        taken.add(found[callee])
    return found

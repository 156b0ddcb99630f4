"""The IR as text, for tests and for reading."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from adcompiler.ir.attributes import Failure, Python, Trips
from adcompiler.ir.nodes import Atom, Block, Var


def _attribute(attr: Any) -> str:
    if isinstance(attr, tuple):
        return " ".join(map(_attribute, attr))
    if isinstance(attr, Trips):
        return " ".join(f"{k}={v}" for k, v in vars(attr).items() if v != getattr(Trips, k))
    if isinstance(attr, Python):
        return attr.text
    if isinstance(attr, Failure):
        return attr.error.__name__
    return getattr(attr, "__name__", str(attr))


def printed(function: Block) -> str:
    names: dict[Var, str] = {}
    taken: Counter[str] = Counter()

    def use(atoms: Iterable[Atom]) -> str:
        return ", ".join(names.get(a, "?") if isinstance(a, Var) else repr(a) for a in atoms)

    def define(variables: Iterable[Var]) -> str:
        for var in variables:
            base = var.name or ""
            names[var] = f"{base}%{taken[base]}" if taken[base] or not base else base
            taken[base] += 1
        return ", ".join(f"{names[var]}: {var.type}" for var in variables)

    def rows(block: Block, indent: str) -> Iterator[str]:
        yield f"{indent}block({define(block.params)}):"
        for op in block.ops:
            detail = "" if op.attr is None else _attribute(op.attr)
            call = f"{op.name}{f'[{detail}]' if detail else ''} {use(op.args)}".rstrip()
            yield f"{indent}  {define(op.results)}{' = ' if op.results else ''}{call}"
            for inner in op.blocks:
                yield from rows(inner, indent + "    ")
        yield f"{indent}  yield {use(block.yields)}".rstrip()

    return "\n".join(rows(function, ""))

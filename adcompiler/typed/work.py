"""Guesses how long the dynamic path would take over a program, in recorded scalar operations."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from adcompiler.ir.nodes import Block, Op, Var
from adcompiler.ir.types import INT, Array

UNKNOWN_TRIPS = 100
ARRAY_OPERATION = 6
_FREE = ("check", "dim", "cast")


def estimate(function: Block, leaves: Sequence[Any]) -> int:
    return _of_block(function, dict(zip(function.params, leaves, strict=True)), {})


def _of_block(block: Block, known: dict[Var, Any], helpers: dict[Any, int]) -> int:
    total = 0
    for op in block.ops:
        if op.name == "for":
            total += _trips(op, known) * _of_block(op.blocks[0], known, helpers)
        elif op.name == "invoke":
            total += _of_call(op, known, helpers)
        elif op.blocks:
            longest = max(_of_block(inner, known, helpers) for inner in op.blocks)
            total += longest * (UNKNOWN_TRIPS if op.name == "while" else 1)
        else:
            _learn(op, known)
            is_whole = any(isinstance(result.type, Array) for result in op.results)
            total += 0 if op.name in _FREE else ARRAY_OPERATION if is_whole else 1
    return total


def _of_call(op: Op, known: dict[Var, Any], helpers: dict[Any, int]) -> int:
    """A helper is judged at its first call. One that calls itself is as long as any loop."""
    if op.attr not in helpers:
        helpers[op.attr] = UNKNOWN_TRIPS * len(op.attr.body.ops)
        pairs = zip(op.attr.body.params, op.args, strict=True)
        given = {p: known.get(a, a) for p, a in pairs if not isinstance(a, Var) or a in known}
        helpers[op.attr] = _of_block(op.attr.body, given, helpers)
    return helpers[op.attr]


def _operands(atoms: Sequence[Any], known: dict[Var, Any]) -> list[Any]:
    return [known[atom] if isinstance(atom, Var) else atom for atom in atoms]


def _trips(loop: Op, known: dict[Var, Any]) -> int:
    try:
        start, stop = map(int, _operands(loop.args[:2], known))
    except KeyError:
        return UNKNOWN_TRIPS
    known[loop.blocks[0].params[0]] = (start + stop) // 2
    return max(0, -((start - stop) // loop.attr.step))


def _learn(op: Op, known: dict[Var, Any]) -> None:
    """Follow the integers that bound loops."""
    if op.name in ("dim", "map", "cast") and op.result.type == INT:
        with contextlib.suppress(KeyError, ArithmeticError, ValueError):
            first, *rest = _operands(op.args, known)
            if op.name == "map":
                known[op.result] = op.attr(first, *rest)
            else:
                known[op.result] = first.shape[op.attr] if op.name == "dim" else int(first)

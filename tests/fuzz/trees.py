"""Arguments and gradients with structure: tuples, lists, dicts and dataclasses."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np


def is_float(value: Any) -> bool:
    return isinstance(value, float | complex | np.inexact) or (
        isinstance(value, np.ndarray) and value.dtype.kind in "fc"
    )


def mapped(fn: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`fn` of each leaf, and of what the `others` have in its place."""
    if any(type(other) is not type(tree) for other in others) and _is_branch(tree):
        raise ValueError(f"a {type(tree).__name__} has become something else")
    if dataclasses.is_dataclass(tree):
        return type(tree)(**mapped(fn, *map(vars, (tree, *others))))
    if isinstance(tree, dict):
        return {key: mapped(fn, part, *(o[key] for o in others)) for key, part in tree.items()}
    if isinstance(tree, list | tuple):
        parts = [mapped(fn, *group) for group in zip(tree, *others, strict=True)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)
    return fn(tree, *others)


def leaves(tree: Any, *others: Any) -> list[tuple[Any, ...]]:
    found: list[tuple[Any, ...]] = []
    mapped(lambda *group: found.append(group), tree, *others)
    return found


def _is_branch(tree: Any) -> bool:
    return dataclasses.is_dataclass(tree) or isinstance(tree, dict | list | tuple)

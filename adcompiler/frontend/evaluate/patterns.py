"""`match`."""

from __future__ import annotations

import functools
import operator
from typing import Any

import gast

from adcompiler.frontend.evaluate import iteration, operators, statements
from adcompiler.frontend.state import scopes
from adcompiler.frontend.state.control import branch
from adcompiler.frontend.state.machine import STATEMENTS, Machine, handles
from adcompiler.frontend.state.values import (
    Value,
    is_constant,
    is_list,
)


@handles(STATEMENTS, gast.Match)
def _match(m: Machine, node: Any) -> None:
    subject = m.evaluate(node.subject)

    def try_from(k: int) -> None:
        if k == len(node.cases):
            return
        case = node.cases[k]
        holds = _matches(m, case.pattern, subject)
        if case.guard:
            holds = branch(m, holds, lambda: operators.condition(m, case.guard), lambda: False)
        branch(m, holds, lambda: statements.run(m, case.body), lambda: try_from(k + 1))

    try_from(0)


def _matches(m: Machine, pattern: Any, subject: Value) -> Any:
    if isinstance(pattern, gast.MatchValue):
        return operators.truth(m, operators.compared(m, gast.Eq, subject, m.use(pattern.value)))
    if isinstance(pattern, gast.MatchSingleton):
        return operators.compare(m, gast.Is, subject, pattern.value)
    if isinstance(pattern, gast.MatchAs) and pattern.pattern is None:
        if pattern.name:
            scopes.store(m, pattern.name, subject)
        return True
    if isinstance(pattern, gast.MatchOr) and not any(scopes.bound_by(pattern)):
        tests = [_matches(m, part, subject) for part in pattern.patterns]
        if is_constant(tuple(tests)):
            return any(tests)
        return functools.reduce(functools.partial(m.b.map, operator.or_), tests)
    if (
        isinstance(pattern, gast.MatchSequence)
        and (isinstance(subject, tuple) or is_list(subject))
        and not any(isinstance(part, gast.MatchStar) for part in pattern.patterns)
    ):
        return _matches_each(m, pattern.patterns, iteration.unpacked(m, subject))
    return m.refuse("a `case` other than values, alternatives, sequences and names")


def _matches_each(m: Machine, patterns: list[Any], items: list[Value]) -> Any:
    """Names are bound only once the whole pattern has matched."""
    if len(items) != len(patterns):
        return False
    holds, captures = True, []
    for pattern, item in zip(patterns, items, strict=True):
        if isinstance(pattern, gast.MatchAs) and pattern.pattern is None:
            captures.append((pattern, item))
        elif any(scopes.bound_by(pattern)):
            m.refuse("a name inside a nested pattern")
        else:
            holds = branch(m, holds, functools.partial(_matches, m, pattern, item), lambda: False)
    branch(m, holds, lambda: all(_matches(m, *pair) for pair in captures), lambda: False)
    return holds

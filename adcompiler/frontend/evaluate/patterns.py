"""`match`."""

from __future__ import annotations

import functools
import operator
from typing import Any

import gast

from adcompiler.frontend.evaluate import (
    attributes,
    calls,
    containers,
    iteration,
    operators,
    statements,
)
from adcompiler.frontend.state import scopes
from adcompiler.frontend.state.control import branch
from adcompiler.frontend.state.machine import STATEMENTS, Machine, handles
from adcompiler.frontend.state.values import (
    Value,
    is_array,
    is_constant,
    is_dict,
    is_list,
    is_numeric,
)

Captures = dict[str, Value]
_MATCH_THEMSELVES = (bool, dict, float, int, list, str, tuple)


@handles(STATEMENTS, gast.Match)
def _match(m: Machine, node: Any) -> None:
    subject = m.evaluate(node.subject)

    def try_from(k: int) -> None:
        if k == len(node.cases):
            return
        case = node.cases[k]
        captures: Captures = {}
        holds = _matches(m, case.pattern, subject, captures)
        if captures:  # names are bound only once the whole pattern has matched
            branch(m, holds, lambda: _bind(m, captures), lambda: None)
        if case.guard:
            holds = branch(m, holds, lambda: operators.condition(m, case.guard), lambda: False)
        branch(m, holds, lambda: statements.run(m, case.body), lambda: try_from(k + 1))

    try_from(0)


def _bind(m: Machine, captures: Captures) -> None:
    for name, value in captures.items():
        scopes.store(m, name, value)


def _matches(m: Machine, pattern: Any, subject: Value, captures: Captures) -> Any:
    """A pattern may test values at run time, but the structure must be known."""
    if isinstance(pattern, gast.MatchValue):
        return operators.truth(m, operators.compared(m, gast.Eq, subject, m.use(pattern.value)))
    if isinstance(pattern, gast.MatchSingleton):
        return operators.compare(m, gast.Is, subject, pattern.value)
    if isinstance(pattern, gast.MatchAs):
        captures |= {pattern.name: subject} if pattern.name else {}
        return pattern.pattern is None or _matches(m, pattern.pattern, subject, captures)
    if isinstance(pattern, gast.MatchOr):
        if any(scopes.bound_by(pattern)):
            m.refuse("a name inside the alternatives of a `case`")
        tests = [_matches(m, part, subject, {}) for part in pattern.patterns]
        if is_constant(tuple(tests)):
            return any(tests)
        return functools.reduce(functools.partial(m.b.map, operator.or_), tests)
    parts = _PARTS[type(pattern)](m, pattern, m.definite(subject))
    holds: Any = parts is not None
    for inner, part in parts or ():
        test = functools.partial(_matches, m, inner, part, captures)
        if holds is not False and any(scopes.bound_by(inner)):  # its parts must outlive the test
            test = functools.partial(lambda found: found, test())
        holds = branch(m, holds, test, lambda: False)
    return holds


def _is_builtin_data(value: Value) -> bool:
    is_simple = value is None or type(value) is str or is_numeric(value) or is_array(value)
    return is_simple or isinstance(value, tuple) or is_list(value) or is_dict(value)


def _of_sequence(m: Machine, pattern: Any, subject: Value) -> list[tuple[Any, Value]] | None:
    """Each inner pattern with its part of the subject; None if it has another structure."""
    if not _is_builtin_data(subject):
        m.refuse("a sequence pattern on this kind of value")
    if not (isinstance(subject, tuple) or is_list(subject)):
        return None
    inner, items = list(pattern.patterns), list(iteration.unpacked(m, subject))
    for k, star in enumerate(inner):
        if isinstance(star, gast.MatchStar) and (count := len(items) - len(inner) + 1) >= 0:
            items[k : k + count] = [m.new_list(items[k : k + count])]
            inner[k] = gast.MatchAs(None, star.name)
    return list(zip(inner, items, strict=True)) if len(inner) == len(items) else None


def _of_mapping(m: Machine, pattern: Any, subject: Value) -> list[tuple[Any, Value]] | None:
    if not _is_builtin_data(subject) or pattern.rest:
        m.refuse("this mapping pattern")
    if not is_dict(subject):
        return None
    entries = containers.entries(m, subject)
    keys = [m.constant(m.use(key), "a key") for key in pattern.keys]
    if not all(key in entries for key in keys):
        return None
    return [(inner, entries[key]) for inner, key in zip(pattern.patterns, keys, strict=True)]


def _of_instance(m: Machine, pattern: Any, subject: Value) -> list[tuple[Any, Value]] | None:
    cls = m.constant(m.use(pattern.cls), "a class")
    if not m.constant(calls.call(m, isinstance, [subject, cls]), "the class of a value"):
        return None
    if cls in _MATCH_THEMSELVES and not pattern.kwd_attrs and len(pattern.patterns) < 2:
        return [(inner, subject) for inner in pattern.patterns]
    names = [*getattr(cls, "__match_args__", ())[: len(pattern.patterns)], *pattern.kwd_attrs]
    inner = [*pattern.patterns, *pattern.kwd_patterns]
    if len(set(names)) != len(inner):
        m.refuse("a class pattern that names too much")
    if not all(m.constant(calls.call(m, hasattr, [subject, name]), "a field") for name in names):
        return None
    return [(p, attributes.load(m, subject, name)) for p, name in zip(inner, names, strict=True)]


_PARTS = {
    gast.MatchSequence: _of_sequence,
    gast.MatchMapping: _of_mapping,
    gast.MatchClass: _of_instance,
}

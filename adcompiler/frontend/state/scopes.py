"""Names: which function owns each one, and its value."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import gast

from adcompiler.frontend.state.machine import Machine
from adcompiler.frontend.state.values import Closure, Maybe, Missing, Ref, Scope, Value
from adcompiler.ir.nodes import Var

# Two hidden variables of each frame: why it is leaving a block, and what it will return.
LEAVING, RETURNED = "$leaving", "$result"
RUNNING, CONTINUING, BREAKING, RETURNING = range(4)

FUNCTIONS = gast.FunctionDef, gast.Lambda


def state(m: Machine, key: str) -> Value:
    return m.scope.frame.fields[key]


def set_state(m: Machine, key: str, value: Value) -> None:
    m.write(m.scope.frame, key, value)


def own_nodes(node: Any) -> Iterator[Any]:
    """The nodes inside `node` that run in the same function."""
    pending = list(gast.iter_child_nodes(node))
    while pending:
        yield (child := pending.pop())
        if isinstance(child, gast.comprehension):
            pending += [child.iter, *child.ifs]
        elif not isinstance(child, FUNCTIONS):
            pending += gast.iter_child_nodes(child)


def bound_by(node: Any) -> Iterator[str]:
    for child in (node, *own_nodes(node)):
        if isinstance(child, gast.Name) and not isinstance(child.ctx, gast.Load):
            yield child.id
        elif isinstance(child, gast.alias):
            yield child.asname or child.name.partition(".")[0]
        elif child is not node or isinstance(child, gast.MatchAs):
            kinds = gast.FunctionDef, gast.ClassDef, gast.MatchAs, gast.MatchStar
            if isinstance(child, kinds) and child.name:
                yield child.name


def facts(node: Any) -> tuple[frozenset[str], frozenset[str], bool]:
    """A function's local names, those that it declares global, and whether it is a generator."""
    if not hasattr(node, "facts"):
        nodes = list(own_nodes(node))
        declared = {
            kind: {name for n in nodes if isinstance(n, kind) for name in n.names}
            for kind in (gast.Global, gast.Nonlocal)
        }
        names = set(bound_by(node)) - declared[gast.Global] - declared[gast.Nonlocal]
        yields = any(isinstance(n, gast.Yield | gast.YieldFrom) for n in nodes)
        node.facts = frozenset(names), frozenset(declared[gast.Global]), yields
    return node.facts


def may_leave(statements: Sequence[Any], kinds: Any) -> bool:
    """Whether one of these statements is such an exit from the block that holds them."""
    for node in statements:
        if isinstance(node, kinds):
            return True
        if isinstance(node, gast.For | gast.While):
            returns = issubclass(gast.Return, kinds) and may_leave(node.body, gast.Return)
            if returns or may_leave(node.orelse, kinds):
                return True
        elif not isinstance(node, (*FUNCTIONS, gast.expr)) and may_leave(
            list(gast.iter_child_nodes(node)), kinds
        ):
            return True
    return False


def yields(statements: Sequence[Any]) -> bool:
    kinds = gast.Yield | gast.YieldFrom
    return any(isinstance(n, kinds) for node in statements for n in own_nodes(node))


def mangled(m: Machine, name: str) -> str:
    owner = (m.scope.source.class_name or "").lstrip("_")
    private = owner and name.startswith("__") and not name.endswith("__")
    return f"_{owner}{name}" if private else name


def _owner(m: Machine, name: str) -> Scope | None:
    scope: Scope | None = m.scope
    while scope is not None and name not in scope.names:
        scope = scope.parent
    return scope


def load(m: Machine, name: str) -> Value:
    function = m.scope.function
    if (scope := _owner(m, name)) is not None:
        value = m.read(scope.frame, name)
        error: type[Exception] = UnboundLocalError
    else:
        value, error = outer(m, function, mangled(m, name)), NameError
    return bound(m, value, error, f"`{name}` has no value")


def _key(function: Any, name: str) -> Any:
    """The same for all functions that share a global or a cell."""
    if name not in function.__code__.co_freevars:
        return id(function.__globals__), name
    return id(function.__closure__[function.__code__.co_freevars.index(name)]), name


def assigned(m: Machine, key: Any) -> Value:
    """What a variable from outside holds now, in a tuple, if the function has assigned it."""
    m.inputs.read_variables.add(key)
    return key in m.inputs.variables and (m.read(m.inputs.variables[key][0], key[1]),)


def outer(m: Machine, function: Any, name: str) -> Value:
    """A global, or a variable of a function that has returned."""
    if found := assigned(m, _key(function, name)):
        return found[0]
    is_cell = name in function.__code__.co_freevars
    return (m.inputs.cell_of if is_cell else m.inputs.global_of)(function, name)


def _store_outside(m: Machine, name: str, value: Value) -> None:
    function, inputs = m.scope.function, m.inputs
    setter: Any
    if name in (cells := function.__code__.co_freevars):
        if m.inputs.is_region:  # it may be one of the variables that the region has been handed
            m.refuse(f"an assignment to `{name}`, which another function can see")
        owner = f"{inputs.local_of(function)}.__closure__[{cells.index(name)}]"
        first, setter = inputs.cell_of(function, name), fill_cell
    else:
        owner = inputs.named(function.__globals__)
        first, setter = inputs.global_of(function, name), operator.setitem
    m.write(inputs.variable(_key(function, name), setter, owner, name, first), name, value)


def fill_cell(cell: Any, name: str, value: Any) -> None:
    cell.cell_contents = value


def bound(m: Machine, value: Value, error: type[Exception], message: str) -> Value:
    if isinstance(value, Maybe) and value.absent is Missing.UNBOUND:
        m.check(value.flag, error, message)
        return value.value
    m.check(value is not Missing.UNBOUND, error, message, certain=error is AttributeError)
    return value


def store(m: Machine, name: str, value: Value) -> None:
    if (scope := _owner(m, name)) is None:
        if m.scope.is_library or value is Missing.UNBOUND:
            m.refuse(f"an assignment to `{name}`, which outlives the call")
        _store_outside(m, mangled(m, name), value)
        return
    if isinstance(value, Var | Ref) and value.name is None and not m.scope.is_library:
        value.name = name
    m.write(scope.frame, name, value)


def closure(m: Machine, node: Any) -> Closure:
    arguments = node.args
    positional = [*arguments.posonlyargs, *arguments.args]
    with_default = positional[len(positional) - len(arguments.defaults) :]
    pairs = zip(
        [*with_default, *arguments.kwonlyargs],
        [*arguments.defaults, *arguments.kw_defaults],
        strict=True,
    )
    if facts(node)[1]:
        m.refuse("a `global` declaration in an inner function")
    return Closure(node, m.scope, {p.id: m.evaluate(default) for p, default in pairs if default})

"""Which attributes of a class its own methods compute from which, as their source says."""

from __future__ import annotations

import collections
import re
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gast

from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.frontend.source import source_of
from adcompiler.runtime.errors import SourceError
from adcompiler.runtime.trees import per_class

Node = Any
Name = Any  # an attribute's name, or a method's name together with that of a variable in it

_ONLY_THE_SHAPE = re.compile(r"shape|size|ndim|dtype|len|(zeros|ones|empty)_like")
_KEEPS_THE_VALUE = {"array", "asarray", "float", "copy", "list", "tuple", "atleast_1d", "astype"}
_DRAWS = re.compile(r"random|rng|^next$|^input$|^open$")
_EVERYTHING = "*"
_CONSTRUCTORS = ("__init__", "__post_init__")


class _Store(NamedTuple):
    method: str
    name: str  # of the attribute
    target: Node
    value: Node
    is_update: bool


class _Guard(NamedTuple):
    method: str
    tested: set[str]
    used: set[str]  # by the statements under the test
    nodes: set[Node]
    takes_more: bool  # arguments than the owner, so that we cannot call it


@dataclass
class Dependence:
    reads: dict[Name, set[Name]] = field(default_factory=lambda: collections.defaultdict(set))
    writes: dict[str, set[str]] = field(default_factory=lambda: collections.defaultdict(set))
    in_place: dict[str, set[str]] = field(default_factory=lambda: collections.defaultdict(set))
    kept_by: dict[str, str] = field(default_factory=dict)  # the method that tests and fills each
    # For each such method, the attributes by which it tells whether there is work to do.
    flags: dict[str, set[str]] = field(default_factory=lambda: collections.defaultdict(set))
    filled: set[str] = field(default_factory=set)  # those of `kept_by` that no property tests
    stores: list[_Store] = field(default_factory=list)
    with_effects: set[str] = field(default_factory=set)  # methods that act outside the object

    def behind(self, name: str) -> set[Name]:
        """All that an attribute is computed from, or that a method uses."""
        found, waiting = set[Name](), [name]
        while waiting:
            new = self.reads.get(waiting.pop(), set()) - found
            found |= new
            waiting += new
        return found

    def follows(self, name: str, others: set[str]) -> bool:
        """Whether an attribute is computed from one of these."""
        return bool(others) and not self.behind(name).isdisjoint({*others, _EVERYTHING})

    def at_first(self) -> dict[str, Any]:
        """The attributes that a constructor sets to `None`, a flag or an empty dict."""
        starting = {name for first in _CONSTRUCTORS for name in (first, *self.behind(first))}
        starting -= set(self.kept_by.values())
        blanks = (s for s in self.stores if s.method in starting and _is_blank(s.value))
        return {store.name: getattr(store.value, "value", {}) for store in blanks}

    def written_by(self, method: str) -> set[str]:
        return set().union(*(self.writes.get(name, ()) for name in {method, *self.behind(method)}))

    def can_repeat(self, method: str, kept: set[str]) -> bool:
        """Whether it only assigns attributes, and writes into none of those `kept`."""
        methods = {method, *self.behind(method)}
        return methods.isdisjoint(self.with_effects) and all(
            kept.isdisjoint(self.in_place.get(name, ())) for name in methods
        )


@per_class
def dependence_in(cls: type) -> Dependence:
    found, guards = Dependence(), list[_Guard]()
    for base in filter(lambda base: is_users(base.__module__), cls.__mro__):
        for name, member in vars(base).items():
            if (fn := getter_of(member)) is None:
                continue
            try:
                tree = source_of(fn).tree
            except SourceError:
                found.reads[name].add(_EVERYTHING)
                found.with_effects.add(name)
                continue
            if parameters := [*tree.args.posonlyargs, *tree.args.args]:
                method = _Method(found, name, parameters[0].id, base.__name__)
                method.survey(tree)
                guards += method.guards(tree)
            if isinstance(member, property):
                tested = (n.test for n in gast.walk(tree) if isinstance(n, gast.If))
                words = {
                    getattr(n, "attr", getattr(n, "value", None))
                    for t in tested
                    for n in gast.walk(t)
                }
                found.kept_by |= dict.fromkeys(found.writes[name] & words, name)
    declared = {name for name in getattr(cls, "__dataclass_fields__", ()) if name[0] != "_"}
    for guard in guards:
        _note_caches(found, guard, declared)
    return found


def _note_caches(found: Dependence, guard: _Guard, declared: set[str]) -> None:
    """A cache is filled under a test of itself or of a flag. Elsewhere it is only emptied."""
    inside = [s for s in found.stores if s.target in guard.nodes or s.method in guard.used]
    if not (flags := guard.tested & {store.name for store in inside}):
        return
    state = {s.name for s in found.stores if s not in inside and not _is_blank(s.value)}
    for store in inside:
        is_update = store.is_update or store.name in found.reads[store.name]
        state.update([store.name] * is_update)
    for store in (store for store in inside if store.name not in state | declared):
        if store.name not in found.kept_by:
            found.filled.add(store.name)
            found.kept_by[store.name] = store.method if guard.takes_more else guard.method
        found.flags[found.kept_by[store.name]] |= flags


def getter_of(member: Any) -> Any:
    """The function behind a method or a descriptor, or None."""
    is_descriptor = hasattr(type(member), "__get__") and type(member) is not types.FunctionType
    inside = getattr(member, "__dict__", {}).values() if is_descriptor else ()
    for fn in (getattr(member, "fget", None) if is_descriptor else member, *inside):
        if type(fn) is types.FunctionType or hasattr(fn, "cache_info"):
            return fn if type(fn := getattr(fn, "__wrapped__", fn)) is types.FunctionType else None
    return None


@dataclass
class _Method:
    found: Dependence
    name: str
    owner: str  # usually `self`
    class_name: str

    def stored_as(self, name: str) -> str:
        is_private = name.startswith("__") and not name.endswith("__")
        return f"_{self.class_name.lstrip('_')}{name}" if is_private else name

    def named_in(self, nodes: list[Node]) -> set[str]:
        """The owner's attributes and methods that these use."""
        found = set()
        for node in (node for root in nodes for node in gast.walk(root)):
            if isinstance(node, gast.Attribute) and self.is_owner(node.value):
                found.add(self.stored_as(node.attr))
            elif _called(node) in ("hasattr", "getattr"):
                found.update(v.value for v in node.args[1:2] if isinstance(v, gast.Constant))
        return found

    def guards(self, tree: Node) -> Iterator[_Guard]:
        """The statements that run only if something is missing, or a flag says so."""
        if self.name in _CONSTRUCTORS or not isinstance(tree.body, list):
            return
        branches = [(tree.body, tree.body)] if self.name == "__getattr__" else []
        for node in gast.walk(tree):
            if isinstance(node, gast.Try):
                branches.append((node.body, node.handlers))
            elif isinstance(node, gast.If) and not _orders_numbers(node.test):
                returns = isinstance(node.body[-1], gast.Return) and node in tree.body
                rest = tree.body[tree.body.index(node) + 1 :] if returns else []
                branches.append(([node.test], [*node.body, *node.orelse, *rest]))
        takes_more = len(tree.args.args) - len(tree.args.defaults) > 1
        for test, body in branches:
            nodes = {node for root in body for node in gast.walk(root)}
            yield _Guard(self.name, self.named_in(test), self.named_in(body), nodes, takes_more)

    def survey(self, tree: Node) -> None:
        body = tree.body if isinstance(tree.body, list) else [tree.body]
        self.found.reads[self.name] |= {name for part in body for name in self.read(part)}
        for node in gast.walk(tree):
            match node:
                case gast.Assign(targets=targets):
                    self.assigned(targets, node.value)
                case gast.AnnAssign(value=None):
                    pass
                case gast.AnnAssign() | gast.NamedExpr() | gast.AugAssign():
                    self.assigned([node.target], node.value, isinstance(node, gast.AugAssign))
                case gast.For() | gast.comprehension():
                    self.assigned([node.target], node.iter)
                case gast.FunctionDef() if node is not tree:
                    self.found.reads[self.name, node.name] |= set(self.read(node))
                case gast.Expr(value=gast.Call() as call):
                    self.called_for_effect(call)
                case gast.Global() | gast.Nonlocal():
                    self.found.with_effects.add(self.name)
                case gast.Name(id=word) | gast.Attribute(attr=word) if _DRAWS.search(word):
                    self.found.with_effects.add(self.name)

    def is_owner(self, node: Node) -> bool:
        is_super = isinstance(node, gast.Call) and getattr(node.func, "id", "") == "super"
        return is_super or getattr(node, "id", None) == self.owner

    def called_for_effect(self, call: Node) -> None:
        match call:
            case gast.Call(args=[owner, gast.Constant(value=name), value]) if self.is_owner(
                owner
            ) and "setattr" in _called(call):
                self.assigned([gast.Attribute(owner, name, gast.Store())], value)
            case gast.Call(func=gast.Attribute(value=owner)) if self.is_owner(owner):
                pass
            case gast.Call(func=gast.Attribute(value=owner, attr="append" | "extend" | "update")):
                self.assigned([gast.Subscript(owner, None, gast.Store())], call)
            case _:
                self.found.with_effects.add(self.name)

    def assigned(
        self, targets: list[Node], value: Node, is_update: bool = False, is_entry: bool = False
    ) -> None:
        for target in targets:
            if isinstance(target, gast.Tuple | gast.List):
                is_paired = isinstance(value, gast.Tuple) and len(value.elts) == len(target.elts)
                for k, part in enumerate(target.elts):
                    self.assigned([part], value.elts[k] if is_paired else value)
            elif isinstance(target, gast.Attribute) and self.is_owner(target.value):
                name = self.stored_as(target.attr)
                self.found.reads[name] |= set(self.read(value))
                self.found.writes[self.name].add(name)
                if is_update:
                    self.found.in_place[self.name].add(name)
                is_added_to = is_update and not is_entry
                self.found.stores.append(_Store(self.name, name, target, value, is_added_to))
                if isinstance(stored := _unconverted(value), gast.Name):  # one value, two names
                    self.found.reads[self.name, stored.id].add(name)
            elif isinstance(target, gast.Name):
                if is_update and (self.name, target.id) not in self.found.reads:
                    self.found.with_effects.add(self.name)  # it writes into a global
                self.found.reads[self.name, target.id] |= set(self.read(value))
            elif hasattr(target, "value"):
                is_keyed = isinstance(target, gast.Subscript) and not is_update
                self.assigned([target.value], value, not isinstance(target, gast.Starred), is_keyed)
            else:
                self.found.with_effects.add(self.name)

    def read(self, root: Node) -> Iterator[Name]:
        """An inner function reads the attributes when it is called, so those do not count."""
        waiting = [(root, False)]
        while waiting:
            node, is_later = waiting.pop()
            if isinstance(node, gast.Attribute) and self.is_owner(node.value):
                if not is_later and isinstance(node.ctx, gast.Load):
                    yield self.stored_as(node.attr)
            elif isinstance(node, gast.Name):
                if node.id != self.owner:
                    yield self.name, node.id
                elif not is_later:
                    yield _EVERYTHING
            elif "setattr" in _called(node):
                waiting += [(part, is_later) for part in node.args[-1:]]
            elif not _ONLY_THE_SHAPE.fullmatch(getattr(node, "attr", None) or _called(node)):
                is_later |= isinstance(node, gast.Lambda | gast.FunctionDef)
                waiting += [(part, is_later) for part in gast.iter_child_nodes(node)]


def _orders_numbers(test: Node) -> bool:
    orders = (gast.Lt, gast.LtE, gast.Gt, gast.GtE)
    return any(isinstance(node, orders) for node in gast.walk(test))


def _is_blank(node: Node) -> bool:
    if isinstance(node, gast.Constant):
        return not isinstance(node.value, float)
    if isinstance(node, gast.Dict):
        return not node.keys
    return _called(node) == "dict" and not node.args and not node.keywords


def _called(node: Node) -> str:
    """The last name of the function that `node` calls, if it is a call."""
    fn = node.func if isinstance(node, gast.Call) else None
    return getattr(fn, "attr", None) or getattr(fn, "id", "")


def _unconverted(node: Node) -> Node:
    while _called(node) in _KEEPS_THE_VALUE:
        is_method = _called(node) == "astype" or not node.args
        node = getattr(node.func, "value", None) if is_method else node.args[0]
    return node

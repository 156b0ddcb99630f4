"""A loop or a function's body as a typed program, whose effects are applied to the real objects."""

from __future__ import annotations

import functools
import types
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import gast

from adcompiler.analysis.activity import WORLD, Activity
from adcompiler.analysis.aliases import Aliases
from adcompiler.frontend.evaluate import statements
from adcompiler.frontend.inputs.gathering import is_library
from adcompiler.frontend.source import Source
from adcompiler.frontend.state import scopes
from adcompiler.frontend.state.forms import Group
from adcompiler.frontend.state.machine import Machine
from adcompiler.frontend.state.values import Missing, Scope, Value, is_array
from adcompiler.ir.nodes import NotTyped, Var, walk
from adcompiler.ir.types import is_inexact
from adcompiler.runtime import trees
from adcompiler.runtime.errors import Location
from adcompiler.typed import origins, program, results
from adcompiler.typed.boxing import Boxes, boxed
from adcompiler.typed.program import Declined, Program


@dataclass(frozen=True, eq=False)
class Outline:
    """Statements, seen as a function from the variables that they read to those that they set."""

    source: Source
    body: list[Any]
    names: frozenset[str]  # all the variables of the function around them
    reads: tuple[str, ...]
    results: tuple[str, ...]  # `scopes.RETURNED`, for a function's body
    assigned: frozenset[str]  # what a closure from outside would see change
    only_grown: frozenset[str]  # variables that occur only as in `name.append(...)`
    only_indexed: frozenset[str]  # those that occur only as in `name[i]` and `len(name)`

    @property
    def is_loop(self) -> bool:
        return self.results != (scopes.RETURNED,)

    @functools.cached_property
    def has_loop(self) -> bool:
        kinds = gast.For, gast.While, gast.comprehension
        return any(isinstance(node, kinds) for part in self.body for node in gast.walk(part))

    @functools.cached_property
    def has_fixed_loop(self) -> bool:
        """Whether it has one that can be a region only together with all of it."""
        nodes = [node for part in self.body for node in gast.walk(part)]
        loops = (node for node in nodes if isinstance(node, gast.For | gast.While))
        returns = any(isinstance(node, gast.Return) for loop in loops for node in gast.walk(loop))
        return returns or any(isinstance(node, gast.comprehension) for node in nodes)

    @functools.cached_property
    def computes(self) -> bool:
        """Whether it has more than a little arithmetic of its own."""
        nodes = (node for part in self.body for node in gast.walk(part))
        return sum(isinstance(node, gast.BinOp | gast.AugAssign) for node in nodes) > 2

    @functools.cached_property
    def where(self) -> Location:
        return Location(
            self.source.file, (self.body[0] if self.is_loop else self.source.tree).lineno
        )


class Piece:
    """An outline with its globals: what the front end evaluates in place of a function."""

    is_region = True

    def __init__(self, outline: Outline, namespace: dict[str, Any]) -> None:
        self.outline = outline
        self.home = types.FunctionType((lambda: None).__code__, namespace)

    def __call__(self, /, **variables: Value) -> Value:
        raise NotImplementedError("a piece is only ever traced")

    def _in_typed_code(self, m: Machine, /, **variables: Value) -> Value:
        outline = self.outline
        frame = m.new(object, {scopes.LEAVING: scopes.RUNNING, scopes.RETURNED: Missing.UNREAD})
        m.scope = Scope(frame, outline.names, None, self.home, outline.source, False)
        m.file, m.node = outline.source.file, outline.body[0]
        for name, value in variables.items():
            scopes.store(m, name, value)
        statements.run(m, outline.body)
        m.node = outline.body[0]
        return tuple(m.read(frame, name) for name in outline.results)

    def finish(self, m: Machine, value: Value) -> Region:
        for fn in m.inputs.functions():
            captured, home = set(fn.__code__.co_freevars), fn.__globals__.get("__name__")
            if trees.is_foreign(home):  # it is never inlined
                continue
            # It would read the variable of the real frame, or a value taken as constant.
            if captured and (self.outline.assigned & captured or is_library(home)):
                m.refuse(f"`{fn.__name__}`, which has captured something that may change")
        name = getattr(self.outline.source.tree, "name", "function")
        return _finish(m, value, f"{name}_loop" if self.outline.is_loop else name)


@dataclass(eq=False)
class Region:
    """The outputs of `program` are the leaves of its form, then tags, then arrays to write back."""

    program: Program
    boxes: Boxes
    changes: list[tuple[int, Any]]  # the container and field that each last part of the form is for
    tagged: list[int]  # the outputs that have a tag
    reads: list[int]  # the float inputs that a derivative can pass through
    used: set[int]  # the inputs that it looks at
    lists: dict[int, int]  # the container behind each input that is a long list
    read_ahead: list[int]  # the inputs that `gather` may compute with, which must not be varied
    whole: list[int]  # the inputs that Python looks into, which must hold nothing varied
    has_copies: bool  # whether `gather` copies some input out of a library's object
    _sends: dict[tuple[int, ...], bool] = field(default_factory=dict)
    _varied: dict[tuple[int, ...], list[bool]] = field(default_factory=dict)

    @functools.cached_property
    def has_while(self) -> bool:
        return any(op.name == "while" for op in walk(self.program.function))

    @property
    def specialisations(self) -> Any:
        return self._varied.keys()

    def varied(self, wrt: tuple[int, ...]) -> list[bool]:
        """Which outputs depend on these inputs."""
        if wrt not in self._varied:
            function = self.program.function
            activity = Activity(function, [function.params[k] for k in wrt], [])
            self._varied[wrt] = list(map(activity.is_varied, function.yields))
        return self._varied[wrt]

    def sends(self, wrt: tuple[int, ...]) -> bool:
        """Whether it hands a varied value to a file or an object. The record must see that."""
        if not self.program.calls.logs:
            return False
        if wrt not in self._sends:
            function = self.program.function
            self._sends[wrt] = Activity(function, [function.params[k] for k in wrt], []).is_varied(
                WORLD
            )
        return self._sends[wrt]

    def with_arguments(self, outputs: Sequence[Any], leaves: Sequence[Any]) -> dict[int, Any]:
        """The outputs that are in truth arguments. Declines if any shares memory in another way."""
        end = len(outputs) - len(self.program.written_back)
        sources = origins.arguments_among(outputs[end - len(self.tagged) : end], len(leaves))
        if sources is None:
            raise Declined("a result is a view of an argument, or shares memory with another")
        return {k: leaves[j] for k, j in zip(self.tagged, sources, strict=True) if j is not None}

    def apply(self, outputs: Sequence[Any], gathered: Any) -> tuple[Any, list[Any]]:
        """Carry out the effects. Returns the results, and each new float with its place."""
        self.program.write_back(outputs, gathered[0])
        numbers = [y[0] if k in self.boxes.outputs else y for k, y in enumerate(outputs)]
        build = results.Unflattener(numbers, gathered)
        value, *contents = build(self.program.form)
        for (k, key), content in zip(self.changes, contents, strict=True):
            _store(gathered[1][k], key, content)
        return value, [
            ((k, 0 if k in self.boxes.outputs else row), y) for (k, row), y in build.found
        ]


def _store(container: Any, key: Any, content: Any) -> None:
    if type(container) is list:
        container[:] = content
    elif type(container) is dict:
        container.clear()
        container.update(content)
    elif content is not Missing.UNBOUND:
        object.__setattr__(container, key, content)


def _finish(m: Machine, value: Value, name: str) -> Region:
    inputs, flatten = m.inputs, results.Flattener(m, keeps_identity=True)
    positions = {ref: k for k, ref in enumerate(inputs.objects)}
    changes = program.changed_fields(m)
    for local in inputs.looked_into:
        inputs.object_leaf(local)
    parts = tuple(map(flatten, [value, *(m.read(ref, key) for ref, key in changes)]))
    function = inputs.finished(m, flatten.outputs)
    function, boxes = boxed(function)

    if m.acts:
        raise NotTyped("a call that may change what the loop reads", m.acts[0])
    arrays = {k: y for k, y in enumerate(function.yields) if is_array(y) and k not in boxes.outputs}
    origins.require_own_items(function, flatten.columns, list(arrays.values()))
    aliases, tag = Aliases(function), origins.Tagger(function)
    doubtful = aliases.all_sites(
        a for op in walk(function) if op.name == "unwritten" for a in op.args
    )
    made = aliases.all_sites(arrays.values()).union(*aliases.contents.values())
    if made & doubtful.union(inputs.unwritten):
        m.refuse("a result that may or may not be a view of another array")
    tagged = [
        k
        for k, y in arrays.items()
        if aliases.sites(y)
        & aliases.all_sites([*function.params, *(z for j, z in arrays.items() if j != k)])
    ]
    function.yields += [tag(arrays[k]) for k in tagged]

    form = Group(tuple, tuple(range(len(parts))), parts)
    traced = program.assembled(m, function, form, name, keeps_arguments=False)
    function = traced.function
    activity = Activity(function, [], function.yields)
    blocks = [function, *(block for op in walk(function) for block in op.blocks)]
    atoms = [a for op in walk(function) for a in op.args] + [y for b in blocks for y in b.yields]
    mentioned = {atom for atom in atoms if isinstance(atom, Var)}
    containers = {local: k for k, (_, local) in enumerate(inputs.objects.values())}
    computed_from = inputs.entangled if inputs.computes else ()
    return Region(
        traced,
        boxes,
        [(positions[ref], key) for ref, key in changes],
        tagged,
        [
            k
            for k, param in enumerate(function.params)
            if is_inexact(param.type) and (activity.is_useful(param) or k in traced.written)
        ],
        {k for k, param in enumerate(function.params) if param in mentioned},
        {k: containers[leaf.local] for k, leaf in enumerate(inputs.leaves) if leaf.is_list},
        [k for k, leaf in enumerate(inputs.leaves) if leaf.path.root in computed_from],
        [k for k, leaf in enumerate(inputs.leaves) if leaf.local in inputs.looked_into],
        bool(inputs.copied),
    )

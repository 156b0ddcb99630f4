"""A program for one call, with the way to its inputs and the conditions under which it holds.

The front end writes both into `gather`. Here its rows become expressions that a person can read.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import io
import re
import types
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from adcompiler.driver.arguments import bind
from adcompiler.export import unread
from adcompiler.export.spelling import is_literal, is_name
from adcompiler.frontend.inputs.gathering import Path
from adcompiler.frontend.inputs.reading import Inputs
from adcompiler.frontend.python.ahead import attempted
from adcompiler.frontend.state.machine import Target
from adcompiler.frontend.trace import Tracer
from adcompiler.ir.nodes import Block, NotTyped, reads
from adcompiler.ir.types import OBJECT, is_inexact
from adcompiler.runtime import trees, versions
from adcompiler.typed import program
from adcompiler.typed.program import Program, faults_as_refusals

if TYPE_CHECKING:
    from adcompiler.api.derivative import Derivative

# The names that conditions and wrappers use, which a parameter must leave free.
RESERVED = {"np", "saved", "tangent", "type", "len", "tuple", "min", "max", "abs", "set", "map"}
RESERVED |= {"id", "float", "int", "str", "list", "dict", "isinstance", "vars"}

# What is said again by the type of the leaf.
_ABOUT_TYPE = re.compile(r"type\(v\d+\) is |v\d+\.(dtype|ndim|flags)|\(v\d+\.bit_length")


@dataclass(frozen=True, eq=False)
class Parameter:
    key: int | str  # its position, or its keyword
    name: str
    value: Any
    default: Any  # `inspect.Parameter.empty`, unless it can be written as a literal
    keyword: str  # the name that the user gave it, which may be reserved here


@dataclass(frozen=True)
class Local:
    """Something that the function reads from outside."""

    expression: ast.expr  # of parameters, constants and other locals
    value: Any
    origin: Literal["argument", "global", "library"]
    is_computed: bool  # by a call, and not just fetched
    name: str  # that the user might give it
    is_setting: bool  # a function or class that the user chose, as in `activation = np.tanh`


@dataclass(frozen=True)
class Signature:
    program: Program
    parameters: list[Parameter]
    wrt: dict[Parameter, list[int]]  # each with the positions of its leaves among the inputs
    objects: list[str]  # the locals that are lists, dicts and records
    ragged: list[str]  # and those that are lists of lists, whose rows have no locals
    locals: dict[str, Local]
    constants: dict[str, Any]
    guards: list[ast.expr]

    @property
    def wrt_leaves(self) -> tuple[int, ...]:
        return tuple(k for leaves in self.wrt.values() for k in leaves)

    @property
    def leaves(self) -> list[Local]:
        return [self.locals[leaf.local] for leaf in self.program.inputs]

    def is_leaf(self, parameter: Parameter) -> bool:
        """Whether it is one number or array."""
        return isinstance(parameter.value, int | float | complex | np.generic | np.ndarray)

    def conditions(self, frozen: bool) -> Iterator[ast.expr]:
        """What must hold beside the types of the leaves. The user's code is taken as it is now."""
        typed = {x.local for x in self.program.inputs if not x.is_list and x.var.type != OBJECT}
        for guard in self.guards:
            text, names = ast.unparse(guard), _names(guard) & self.locals.keys()
            about = [self.locals[name] for name in names]
            if names <= typed and _ABOUT_TYPE.match(text):
                continue
            if all(isinstance(x.value, io.IOBase) for x in about):
                continue  # a stream is often replaced by one of another class
            if all(type(x.value) is types.FunctionType for x in about) and len(about) == 1:
                matters = _can_change(about[0], frozen) and "__code__" in text
            else:
                matters = any(_can_change(local, frozen) for local in about)
            if matters:
                yield guard
        ids = [f"id({name})" for name in self.objects if _can_change(self.locals[name], frozen)]
        if len(ids) > 1:
            yield ast.parse(f"len({{{', '.join(ids)}}}) == {len(ids)}", mode="eval").body
        for rows in (x for x in self.ragged if ids and _can_change(self.locals[x], frozen)):
            text = f"set(map(id, {rows})).isdisjoint([{', '.join(ids)}])"
            yield ast.parse(text, mode="eval").body

    def is_about_settings(self, guard: ast.expr) -> bool:
        return all(self.locals[name].is_setting for name in _names(guard) & self.locals.keys())

    def without_unused_globals(self) -> Signature:
        """A dict or object is loaded whole, but only what is used of it should be frozen."""
        old, function = self.program, self.program.function
        used = set(reads(function))
        kept = [
            k
            for k, local in enumerate(self.leaves)
            if local.origin == "argument" or function.params[k] in used or k in old.written
        ]

        def moved(positions: list[int]) -> list[int]:
            return [kept.index(k) for k in positions if k in kept]

        new = replace(
            old,
            function=Block([function.params[k] for k in kept], function.ops, function.yields),
            inputs=[old.inputs[k] for k in kept],
            written_back=moved(old.written_back),
            written=moved(old.written),
            alone=moved(old.alone),
        )
        return replace(self, program=new, wrt={p: moved(leaves) for p, leaves in self.wrt.items()})

    def require_no_python(self) -> None:
        """Some inputs and conditions come from calls that Python makes on the arguments."""
        for leaf, local in zip(self.program.inputs, self.leaves, strict=True):
            if leaf.var.type == OBJECT:
                raise NotTyped(f"`{leaf.path.name}`, which only Python can use")
            if local.origin == "argument" and not leaf.path.is_argument:
                raise NotTyped(f"`{leaf.path.name}`, which Python works out before each call")
        if any(x.is_computed and x.origin == "argument" for x in self.locals.values()):
            raise NotTyped("a call that Python makes on an argument, before the rest")


def _can_change(local: Local, frozen: bool) -> bool:
    if local.origin != "global":
        return local.origin == "argument"
    return not frozen and (local.is_setting or not _is_code(local.value))


def _is_code(value: Any) -> bool:
    if hasattr(value, "__get__") or isinstance(value, types.ModuleType):
        return True
    return callable(value) and trees.children(value) is None


def _is_setting(value: Any, path: Path) -> bool:
    """Under its own name, or as a default or in a closure, a function is part of the code."""
    if path.is_argument or not callable(value) or not _is_code(value):
        return False
    if path.keys:
        return True
    is_named = isinstance(path.root.owner, dict | type | types.ModuleType)
    is_own = getattr(value, "__name__", path.name) == path.name or vars(np).get(path.name) is value
    return is_named and not is_own


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def parameters_of(
    derivative: Derivative, args: Any, kwargs: Any
) -> tuple[list[Parameter], list[Parameter]]:
    """Those of a call that spells out its plain defaults, and those in `wrt`."""
    fn, declared = derivative.primal, {}
    kwargs = {key: value for key, value in kwargs.items() if key not in derivative.keywords}
    arguments = bind(fn, derivative.wrt, tuple(args), kwargs)
    args, kwargs = arguments.with_chosen(derivative.inputs_of(arguments))
    with contextlib.suppress(ValueError):  # it has no signature
        signature = versions.signature(fn)
        declared, bound = dict(signature.parameters), signature.bind(*args, **kwargs)
        for name, p in declared.items():
            if is_literal(p.default):
                bound.arguments.setdefault(name, p.default)
        args, kwargs = list(bound.args), bound.kwargs
    positional = [p for p in declared.values() if p.kind < p.VAR_POSITIONAL]
    found: dict[int | str, Parameter] = {}
    for key, value in (dict(enumerate(args)) | kwargs).items():
        given = declared.get(key) if isinstance(key, str) else dict(enumerate(positional)).get(key)
        name = own = given.name if given else key if is_name(key) else f"arg{len(found)}"
        while name in RESERVED or any(name == other.name for other in found.values()):
            name = f"{name}_"
        has_default = given is not None and is_literal(given.default)
        default = given.default if given and has_default else inspect.Parameter.empty
        found[key] = Parameter(key, str(name), value, default, str(own))
    keys = bind(fn, derivative.wrt, tuple(args), kwargs).keys
    return list(found.values()), [found[key] for key in keys]


def traced(
    derivative: Derivative, args: Any, kwargs: Any, native: bool, delegates: bool = False
) -> Signature:
    """For arrays of any size. Raises `NotTyped`."""
    parameters, wrt = parameters_of(derivative, args, kwargs)
    args = [p.value for p in parameters if isinstance(p.key, int)]
    kwargs = {p.key: p.value for p in parameters if isinstance(p.key, str)}
    target = Target(native=native, tiny=0, repeats=False, delegates=delegates)
    name = derivative.compiler.name

    def trace(hidden: list[str]) -> tuple[Program, Any]:
        reader = functools.partial(unread.Hiding, hidden)
        tracer = Tracer(target, varied=[p.key for p in wrt], reader=reader)
        with faults_as_refusals():
            return tracer.run(
                derivative.primal,
                args,
                kwargs,
                lambda m, y: (program.finish(m, derivative.typed_result(m, y), name), m.inputs),
            )

    def read_of(hidden: list[str]) -> set[str] | None:
        with contextlib.suppress(NotTyped):
            other, reader = trace(hidden)
            return reader.read() if other.calls.exits == found.calls.exits else None
        return None

    found, inputs = trace([])
    if hidden := unread.among(list(dict.fromkeys(inputs.strings.values())), read_of):
        found, inputs = trace(hidden)
    if not found.entangled.isdisjoint(p.key for p in wrt):
        raise NotTyped("an argument that is reached in two ways, or holds unusual objects")
    if inputs.last_rows:
        raise NotTyped("random numbers, or memory from outside the call")
    floats = {k: leaf.path for k, leaf in enumerate(found.inputs) if is_inexact(leaf.var.type)}
    leaves = {p: [k for k, path in floats.items() if path.root == p.key] for p in wrt}
    objects = [local for _, local in inputs.objects.values()]
    scope = {"fn": derivative.primal, "args": args, "kwargs": kwargs}
    ragged = list(dict.fromkeys(inputs.ragged.values()))
    parsed = _parsed(inputs, scope, parameters)
    return Signature(found, parameters, leaves, objects, ragged, *parsed)


def _parsed(
    inputs: Inputs, call: dict[str, Any], parameters: list[Parameter]
) -> tuple[dict[str, Local], dict[str, Any], list[ast.expr]]:
    constants = inputs.constants | {"fn": call["fn"]}
    scope, by_key = constants | call, {p.key: p for p in parameters}
    found: dict[str, Local] = {}
    guards: list[ast.expr] = []
    for row in inputs.rows:
        node: Any = ast.parse(row).body[0]
        if isinstance(node, ast.If):
            test: Any = node.test
            is_several = isinstance(getattr(test.operand, "op", None), ast.And)
            guards += test.operand.values if is_several else [test.operand]
            continue
        exec(row, scope)
        name, expression, names = node.targets[0].id, node.value, _names(node.value)
        origins: set[Any] = {found[other].origin for other in names & found.keys()}
        is_computed = constants.get(ast.unparse(getattr(expression, "func", node))) is attempted
        if names & {"args", "kwargs"}:
            parameter = by_key[eval(ast.unparse(expression.slice), scope)]
            # As a constant, no name of the user's can be mistaken for a local.
            constants[f"p{name}"] = parameter
            expression, origins = ast.Name(f"p{name}"), {"argument"}
        elif is_computed:
            expression = expression.args[0].body
            # A library's constants stay as they are, but not a mapping such as `os.environ`.
            if any(isinstance(constants.get(x), MutableMapping) for x in names):
                origins.add("global")
            origins = origins or {"library"}
        elif isinstance(expression, ast.Name) and expression.id not in {"fn", *found}:
            origins = {"library"}
        origin: Any = min(origins, default="global")
        value, path = scope[name], inputs.paths[name]
        is_setting = origin == "global" and _is_setting(value, path)
        found[name] = Local(expression, value, origin, is_computed, path.name, is_setting)
    return found, constants, guards

"""Has Python work out, ahead, a helper or an expression of the user's that reads only constants.

The code may name only functions that compute, and it runs on copies of its data. If it changes a
copy, its result is not used. So it can do nothing that would show, however often it runs.
"""

from __future__ import annotations

import ast
import builtins
import dataclasses
import dis
import enum
import functools
import io
import itertools
import pickle
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import gast

from adcompiler.frontend.inputs.gathering import lookup
from adcompiler.frontend.python import ahead, natures
from adcompiler.frontend.source import nested_codes
from adcompiler.frontend.state import scopes
from adcompiler.frontend.state.machine import Machine, Raises
from adcompiler.frontend.state.values import Missing, Value, is_array, is_constant
from adcompiler.ir.nodes import NotTyped
from adcompiler.rules import registry
from adcompiler.runtime import trees

_REACHES_OUT = frozenset({"STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME", "LOAD_BUILD_CLASS"})
_READS_AN_ATTRIBUTE = frozenset({"LOAD_ATTR", "LOAD_METHOD"})
_IS = "is"  # ends a chain of attributes whose identity is tested


class NotQuiet(Exception):
    pass


@functools.lru_cache(maxsize=1024)
def _names_read(code: types.CodeType) -> list[list[str]] | None:
    """Each global with the attributes read from it at once. None if the code can reach out."""
    found: list[list[str]] = []
    for part in nested_codes(code):
        chain: list[str] | None = None
        for last, step in itertools.pairwise(dis.get_instructions(part)):
            if step.opname in _REACHES_OUT:
                return None
            if step.opname == "IS_OP" and last.opname != "LOAD_CONST":
                if chain is None:  # copies do not show which objects were one
                    return None
                chain.append(_IS)
                chain = None
            elif step.opname == "LOAD_GLOBAL":
                found.append(chain := [step.argval])
            elif step.opname in _READS_AN_ATTRIBUTE and chain is not None:
                chain.append(step.argval)
            elif step.opname in _READS_AN_ATTRIBUTE and natures.reaches_out(step.argval):
                return None
            elif step.opname != "EXTENDED_ARG":
                chain = None
    return found


def _has_only_fields(cls: type) -> bool:
    if not dataclasses.is_dataclass(cls) and not issubclass(cls, tuple | enum.Enum):
        return False
    own = (base for base in cls.__mro__ if not trees.is_foreign(base.__module__))
    members = (getattr(x, "fget", x) for base in own for x in vars(base).values())
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return not any(
        getattr(getattr(x, "__code__", None), "co_filename", "") == file for x in members
    )


class _Packer(pickle.Pickler):
    """Takes data alone, so that no object brings code along."""

    classes: list[type]  # the user's that it has met, which it takes by name

    def reducer_override(self, value: Any) -> Any:
        cls = type(value)
        if isinstance(value, type) and not trees.is_foreign(value.__module__):
            self.classes += [value] * (value not in self.classes)
        is_code = isinstance(value, type | types.FunctionType | types.BuiltinFunctionType)
        if is_code and (trees.is_foreign(natures.module_of(value)) or isinstance(value, type)):
            return NotImplemented  # a part of the recipe for some other object
        if is_code or not (natures.is_data(cls) or _has_only_fields(cls)):
            raise NotImplementedError(cls.__name__)
        return NotImplemented


def _containers(data: Any) -> dict[int, Any]:
    """The lists and dicts inside it, by `id`."""
    (pickler := pickle.Pickler(io.BytesIO())).dump(data)
    memo: Any = pickler.memo
    return {key: x for key, (_, x) in memo.copy().items() if type(x) in (list, dict)}


def _shares(result: Any, given: Any) -> bool:
    try:
        return bool(held := _containers(given)) and not held.keys().isdisjoint(_containers(result))
    except Exception:  # it cannot be looked into
        return True


class Isolated:
    """Some code, with all that it names. `gather` calls this with its data, then its arguments."""

    def __init__(self, m: Machine, name: str) -> None:
        self.__name__ = name
        self.m: Any = m
        self.scopes: list[dict[str, Any]] = []  # what each function's names stand for
        self.codes: list[tuple[types.CodeType, Any, Any]] = []  # with their defaults
        self.functions: dict[Any, int] = {}
        self.places: list[tuple[int, str]] = []  # of the data
        self.data: list[Value] = []
        self.classes: list[type] = []  # that the code names
        self.words: set[str] = set()  # the globals and attributes that the code names
        self.keeps_arguments: bool | None = None  # whether the result holds their lists or dicts
        self._last: tuple[bytes, Any] | None = None

    def add(self, code: types.CodeType, read: Callable[[str], Value], *defaults: Any) -> None:
        if (chains := _names_read(code)) is None or code.co_freevars:
            raise NotQuiet
        k, scope = len(self.codes), dict[str, Any]()
        self.codes.append((code, *(defaults or (None, None))))  # type: ignore[arg-type]
        self.scopes.append(scope)
        self.words.update(word for part in nested_codes(code) for word in part.co_names)
        for name, *attributes in chains:
            value = read(name)
            if attributes[-1:] == [_IS] and not isinstance(value, type | enum.Enum):
                raise NotQuiet
            if is_constant(value) and (callable(value) or isinstance(value, types.ModuleType)):
                scope[name] = self._code(value, attributes)
            elif any(map(natures.reaches_out, attributes)) or value is Missing.UNBOUND:
                raise NotQuiet
            elif (k, name) not in self.places:
                self.places.append((k, name))
                self.data.append(value)

    def add_function(self, fn: types.FunctionType) -> _Function:
        if fn not in self.functions:
            self.functions[fn] = len(self.codes)
            code, inputs = fn.__code__, self.m.inputs
            defaults = (*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values())
            if not all(isinstance(x, int | float | str | None) for x in defaults):
                raise NotQuiet
            both = fn.__defaults__, fn.__kwdefaults__ and dict(fn.__kwdefaults__)
            held = inputs.local_of(fn)
            inputs.guard(f"({held}.__defaults__, {held}.__kwdefaults__) == {inputs.named(both)}")
            self.add(code, functools.partial(scopes.outer, self.m, fn), *both)
        return _Function(self.functions[fn])

    def _code(self, value: Any, attributes: list[str]) -> Any:
        if type(value) is types.FunctionType and not trees.is_foreign(value.__module__):
            if attributes or registry.rule_of(value):
                raise NotQuiet
            return self.add_function(value)
        end, rest = value, list(attributes)
        while isinstance(end, types.ModuleType) and rest and trees.is_foreign(end.__name__):
            end = getattr(end, rest.pop(0), None)
        is_class = isinstance(end, type) and (_has_only_fields(end) or issubclass(end, Exception))
        is_fine = (
            is_class or natures.only_computes(end) if callable(end) else natures.is_data(type(end))
        )
        if not is_fine or any(map(natures.reaches_out, rest)):
            raise NotQuiet
        self.classes += [end] * (is_class and not trees.is_foreign(end.__module__))
        return value

    def _packed(self, data: Any) -> bytes:
        """The data, and after it what the code may read from the user's classes."""
        packer = _Packer(stream := io.BytesIO())
        packer.classes = list(self.classes)
        packer.dump(data)
        for cls in packer.classes:  # which grows meanwhile
            members = (lookup(cls, name) for name in self.words)
            packer.dump(
                [None if x is Missing.UNBOUND or hasattr(x, "__get__") else x for x in members]
            )
        return stream.getvalue()

    def __call__(self, /, *given: Any, **kwargs: Any) -> Any:
        before = self._packed((given, kwargs))
        if (last := self._last) is not None and last[0] == before:
            return last[1]
        copies = given, kwargs = pickle.loads(before)
        untouched = self._packed(copies)
        scopes = [{"__builtins__": builtins} | scope for scope in self.scopes]
        functions = []
        for (code, defaults, keyword_defaults), scope in zip(self.codes, scopes, strict=True):
            functions.append(types.FunctionType(code, scope, None, defaults))
            functions[-1].__kwdefaults__ = keyword_defaults
        for scope in scopes:
            scope |= {name: functions[x.k] for name, x in scope.items() if type(x) is _Function}
        for (k, name), value in zip(self.places, given, strict=False):
            scopes[k][name] = value
        try:
            result = functions[0](*given[len(self.places) :], **kwargs)
            if ahead.iterator_in(result) is not None or callable(result):
                raise NotImplementedError("it may yet run the user's code")
        except Exception as error:
            raise NotImplementedError from error
        if self._packed(copies) != untouched:
            raise NotImplementedError("it changes its data")
        if self.keeps_arguments is None:
            self.keeps_arguments = _shares(result, (given, kwargs))
        elif not self.keeps_arguments and _shares(result, (given, kwargs)):
            raise NotImplementedError("its result holds an argument")
        self._last = before, result
        return result


@dataclasses.dataclass(frozen=True)
class _Function:
    k: int


def _evaluated(m: Machine, name: str, survey: Callable[[Isolated], Any], *call: Any) -> Value:
    if m.scope_is_library or m.is_building_a_rule or not m.target.repeats:
        return Missing.UNBOUND
    code, mark = Isolated(m, name), m.mark()
    try:
        survey(code)
        args, code.m, code.data = (*code.data, *call[0]), None, []
        if "base" in code.words and any(map(is_array, (*args, *call[1].values()))):
            raise NotQuiet  # that of a copy is another
        # Each pass over a loop comes here again, and one evaluation serves them all.
        named = tuple(x if type(x) is _Function else id(x) for s in code.scopes for x in s.values())
        key = code.codes[0][0], tuple(code.places), tuple(code.functions), named
        return ahead.called(m, m.inputs.once(key, lambda: code), args, call[1])
    except (NotQuiet, NotTyped, Raises):
        m.undo(mark)
        return Missing.UNBOUND


def called(m: Machine, fn: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
    """The result of one of the user's functions, or `Missing.UNBOUND`."""
    if type(fn) is not types.FunctionType or trees.is_foreign(fn.__module__):
        return Missing.UNBOUND
    if registry.rule_of(fn) or str(fn.__module__).startswith("adcompiler"):
        return Missing.UNBOUND
    return _evaluated(m, fn.__name__, lambda code: code.add_function(fn), args, kwargs)


def expression(m: Machine, node: Any) -> Value:
    """The value of an expression of the user's, or `Missing.UNBOUND`."""
    if m.scope_is_library or (code := _compiled(node)) is None:
        return Missing.UNBOUND
    read = functools.partial(scopes.load, m)
    return _evaluated(m, "constant", lambda isolated: isolated.add(code, read), (), {})


def _compiled(node: Any) -> types.CodeType | None:
    """As a function of no arguments, all of whose names are global."""
    if not hasattr(node, "code"):
        kinds = gast.NamedExpr, gast.Yield, gast.YieldFrom, gast.Await
        node.code = None
        if not any(isinstance(part, kinds) for part in gast.walk(node)):
            text = f"lambda: ({ast.unparse(gast.gast_to_ast(node))})"
            node.code = eval(compile(text, "<constant>", "eval")).__code__
    return node.code

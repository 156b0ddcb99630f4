"""All that is asked of Numba about the user's functions. Much of it is private to Numba."""

from __future__ import annotations

import ast
import collections
import contextlib
import functools
import re
import sys
import types
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adcompiler.frontend.jitted.path import Kind
from adcompiler.runtime.trees import is_foreign

LARGEST_COPIED = 10**6  # bytes; Numba reads a larger global array where it lies


def _numba() -> Any:
    return sys.modules["numba"]


def _is_a(value: Any, module: str, name: str) -> bool:
    return issubclass(type(value), getattr(sys.modules.get(module), name, ()))


def is_dispatcher(value: Any) -> bool:
    return _is_a(value, "numba.core.dispatcher", "Dispatcher")


def is_ufunc(value: Any) -> bool:
    return _is_a(value, "numba.np.ufunc.dufunc", "DUFunc")


def is_gufunc(value: Any) -> bool:
    return _is_a(value, "numba.np.ufunc.gufunc", "GUFunc")


def is_compiled(value: Any) -> bool:
    return is_dispatcher(value) or is_ufunc(value) or is_gufunc(value)


def dispatcher_of(fn: Any) -> Any:
    """What has the `py_func`, `locals`, `targetoptions` and `overloads` of any of the three."""
    return fn if is_dispatcher(fn) else fn._dispatcher


def has_fixed_signatures(fn: Any) -> bool:
    return not fn._can_compile if is_dispatcher(fn) else bool(fn._frozen)


def compilations(dispatcher: Any) -> list[Any]:
    return list(dispatcher.overloads.values())


def parameters(dispatcher: Any) -> Any:
    """The function's signature, with the defaults that it had when it was decorated."""
    return dispatcher._compiler.pysig


def has_default(compilation: Any, value: Any) -> bool:
    """Whether it serves calls that leave out an argument with this default."""
    omitted = (t for t in compilation.signature.args if isinstance(t, _numba().types.Omitted))
    return any(given.value is value for given in omitted)


def core_axes(gufunc: Any) -> tuple[list[tuple[str, ...]], list[tuple[str, ...]]]:
    """The names of the axes of each input, and of each output."""
    return gufunc.gufunc_builder.sin, gufunc.gufunc_builder.sout


@contextlib.contextmanager
def _typing() -> Iterator[Any]:
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.registry import cpu_target

    with global_compiler_lock, warnings.catch_warnings(action="ignore"):
        cpu_target.typing_context.refresh()
        cpu_target.target_context.refresh()
        yield cpu_target.typing_context


# Types


def type_of(value: Any) -> Any:
    try:
        return _numba().typeof(value)
    except (ValueError, TypeError, _numba().NumbaError):
        return None


def type_from(kind: Kind, layout: str = "A") -> Any:
    entry = _numba().from_dtype(kind.dtype)
    return entry if kind.ndim is None else _numba().types.Array(entry, kind.ndim, layout)


def tuple_type(parts: Sequence[Any], cls: type = tuple) -> Any:
    return None if None in parts else _numba().types.BaseTuple.from_types(tuple(parts), cls)


def list_type(entry: Kind) -> Any:
    return _numba().types.List(type_from(entry))


def kind_from(given: Any) -> Any:
    """The `Kind` of a Numba type, a tuple of them for a tuple, or None."""
    if not _is_a(given, "numba.core.types", "Type"):
        return None
    types_ = _numba().types
    given = types_.unliteral(given.type if isinstance(given, types_.Optional) else given)
    if isinstance(given, types_.BaseTuple):
        return tuple(map(kind_from, given))
    entry = given.dtype if isinstance(given, types_.Array) else given
    if not isinstance(entry, types_.Number | types_.Boolean):
        return None
    return Kind(np.dtype(entry.name), None if entry is given else given.ndim)


def plain(given: Any, keeps_layout: bool = False) -> Any:
    """A type without what is incidental to a call: literal values, defaults and layouts."""
    types_ = _numba().types
    given = type_of(given.value) if isinstance(given, types_.Omitted) else types_.unliteral(given)
    if isinstance(given, types_.Array) and not keeps_layout:
        return types_.Array(given.dtype, given.ndim, "A")
    if isinstance(given, types_.List):
        return types_.List(given.dtype)
    if isinstance(given, types_.BaseTuple):
        return tuple_type([plain(part, keeps_layout) for part in given])
    return given


@functools.cache
def signature(fn: Any, kinds: tuple[Kind, ...]) -> tuple[tuple[Kind, ...], Kind] | None:
    """The types to which Numba converts the operands of an operator or builtin, and its result."""
    with _typing() as context, contextlib.suppress(ValueError, _numba().NumbaError):
        given = tuple(map(type_from, kinds))
        found = context.resolve_function_type(context.resolve_value_type(fn), given, {})
        if found is not None and isinstance(result := kind_from(found.return_type), Kind):
            return tuple(map(kind_from, found.args)), result
    return None


@functools.cache
def unified(dtypes: frozenset[np.dtype[Any]]) -> np.dtype[Any]:
    with _typing() as context:
        return kind_from(context.unify_types(*(type_from(Kind(d)) for d in dtypes))).dtype


@functools.cache
def closest(options: tuple[tuple[Any, ...], ...], given: tuple[Any, ...]) -> int | None:
    """Which of these declared argument types Numba converts the `given` ones to."""
    declared = [_numba().types.none(*map(plain, option)) for option in options]
    with _typing() as context:
        found = context.resolve_overload("", declared, tuple(map(plain, given)), {})
    return None if found is None else declared.index(found)


@functools.cache
def probe() -> Any:
    """`probe(number, flag, value)` has the type of `value`. It is never run."""
    from numba.extending import intrinsic

    @intrinsic(prefer_literal=True)
    def probe(context: Any, number: Any, flag: Any, value: Any) -> Any:
        return value(number, flag, value), None

    return probe


def _probed(state: Any) -> Iterator[tuple[int, bool, Any]]:
    ours = state.typingctx.resolve_value_type(probe())
    for call in state.calltypes:
        if getattr(call, "op", None) == "call" and state.typemap[call.func.name] == ours:
            number, flag, value = (state.typemap[arg.name] for arg in call.args)
            yield number.literal_value, flag.literal_value, value


def inferred(fn: types.FunctionType, given: Sequence[Any], local_types: Any) -> Any:
    """What each `probe` in `fn` is handed, and the type of the result; or Numba's error."""
    from numba.core import compiler, compiler_machinery, typed_passes

    class Typed(BaseException):  # Numba would take an `Exception` for a failure
        pass

    class Inference(compiler.CompilerBase):
        def define_pipelines(self) -> list[Any]:
            passes = compiler.DefaultPassBuilder.define_untyped_pipeline(self.state)
            passes.run(self.state)
            typing = compiler_machinery.PassManager("typing")
            typing.add_pass(typed_passes.NopythonTypeInference)
            typing.finalize()
            typing.run(self.state)
            raise Typed(list(_probed(self.state)), self.state.return_type)

    try:
        with warnings.catch_warnings(action="ignore"):
            _numba().njit(fn, locals=local_types, pipeline_class=Inference).compile(tuple(given))
    except Typed as typed:
        return typed.args
    except _numba().NumbaError as error:
        return error


# Overloads


def implementation(fn: Any, given: Sequence[Any], named: dict[str, Any]) -> Any:
    """What the user's `@overload` or `@register_jitable` has Numba call in place of `fn`."""
    for template in _templates(fn):
        for (_, args, keywords, *_), (dispatcher, _) in list(template._impl_cache.items()):
            ours, theirs = (*given, *named.values()), (*args, *dict(keywords).values())
            if dispatcher and list(map(plain, ours)) == list(map(plain, theirs)):
                return dispatcher
        if isinstance(found := template._overload_func(*given, **named), types.FunctionType):
            return found
    return None


def is_overloaded(fn: Any) -> bool:
    return bool(_templates(fn))


def _templates(fn: Any) -> list[Any]:
    registered = sys.modules["numba.core.typing.templates"].builtin_registry.globals
    return _users_templates(len(registered)).get(id(fn), [])


@functools.lru_cache(maxsize=1)
def _users_templates(count: int) -> dict[int, list[Any]]:
    """By the id of the function that each overloads, which Numba keeps alive."""
    found: dict[int, list[Any]] = collections.defaultdict(list)
    for fn, kind in sys.modules["numba.core.typing.templates"].builtin_registry.globals[:count]:
        for template in getattr(kind, "templates", ()):
            if chooser := getattr(template, "_overload_func", None):
                homes = (getattr(f, "__module__", None) or "builtins" for f in (fn, chooser))
                found[id(fn)] += [template] * (not all(map(is_foreign, homes)))
    return found


# What a compilation froze


def globals_in(compilation: Any) -> dict[tuple[str, str], Any] | None:
    """The objects that it read, by file and name. None if it was loaded from Numba's cache."""
    from numba.core import ir

    if isinstance(compilation.type_annotation, str):
        return None
    found, blocks = {}, list(compilation.type_annotation.blocks.values())
    while blocks:
        for statement in blocks.pop().body:
            if hasattr(statement, "loop_body"):  # of a parallel loop
                blocks += [statement.init_block, *statement.loop_body.values()]
            elif isinstance(read := getattr(statement, "value", None), ir.Global | ir.FreeVar):
                found[read.loc.filename, read.name] = read.value
    return found


def lists_global(compilation: Any, name: str, value: Any) -> bool:
    """Whether the listing that Numba's cache keeps has this value under this name."""
    return any(f"{how}({name}: {value})" in compilation.type_annotation for how in _READS)


_READS = "global", "freevar"
_ESCAPES = [chr(c) if 32 <= c < 127 and c != 34 else f"\\{c:02X}" for c in range(256)]
_ESCAPES[92] = "\\\\"
_NUMBER = re.compile(r'(?<![\w.%@!#$"-])(?:0x[0-9A-F]+|-?\d+(?:\.\d+e[+-]\d+)?|true|false)\b')


def machine_code(compilation: Any) -> str:
    return str(compilation.library._get_module_for_linking())


def holds_copy(code: str, array: np.ndarray[Any, Any]) -> bool:
    return f'c"{"".join([_ESCAPES[c] for c in array.tobytes("A")])}"' in code


def constants_in(code: str) -> list[Any]:
    """The tables, and the numbers of each function. Names differ between two compilations."""
    functions: list[list[Any]] = []
    for line in code.splitlines():
        if line.startswith("@.const.array.data"):
            functions.append([line.partition("=")[2]])
        elif line.startswith("define "):
            functions.append([])
        elif line.startswith("  ") and not re.search("inttoptr|picklebuf", line):
            functions[-1] += _NUMBER.findall(line)
    return sorted(functions)


def compiled_afresh(dispatcher: Any, fn: types.FunctionType, compilation: Any) -> Any:
    """`fn` compiled as `dispatcher` was, or None if that fails."""
    options = {k: v for k, v in dispatcher.targetoptions.items() if k != "cache"}
    try:
        with warnings.catch_warnings(action="ignore"):
            fresh = type(dispatcher)(fn, locals=dispatcher.locals, targetoptions=options)
            fresh.compile(compilation.signature)
    except _numba().NumbaError:
        return None
    return compilations(fresh)[0]


def sorting_order(keys: list[Any], reverse: bool) -> list[int]:
    """That in which Numba sorts items with these keys."""
    from numba.typed import List

    return _sorter()(List(keys), reverse)


@functools.cache
def _sorter() -> Any:
    def order(keys: list[Any], reverse: bool) -> list[int]:
        pairs = sorted(enumerate(keys), key=lambda pair: pair[1], reverse=reverse)
        return [pair[0] for pair in pairs]

    return _numba().njit(order)


@functools.cache
def caller_of(fn: Any, count: int, names: tuple[str, ...]) -> Any:
    """A Numba function that calls `fn`. Its last `len(names)` arguments are passed by keyword."""
    given = [f"a{k}" for k in range(count + len(names))]
    passed = [*given[:count], *map("{}={}".format, names, given[count:])]
    tree = ast.parse(f"lambda {', '.join(given)}: fn({', '.join(passed)})", mode="eval")
    return _numba().njit(eval(compile(tree, "<numba>", "eval"), {"fn": fn, "__name__": "numba"}))

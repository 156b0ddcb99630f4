"""Finds a function's source, and proves that it is the source of the code that is running."""

from __future__ import annotations
import __future__

import ast
import dis
import functools
import inspect
import linecache
import types
import warnings
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gast

from adcompiler.runtime import versions
from adcompiler.runtime.errors import Location, Obstacle, SourceError
from adcompiler.runtime.recursion import deep_recursion

Lines = tuple[str, ...]


@dataclass(frozen=True)
class Source:
    """A function as written. The tree is shared: never edit it."""

    tree: Any  # a gast FunctionDef or Lambda, with the file's own line numbers
    file: str
    lines: Lines
    class_name: str | None = None  # the innermost class around it, which mangles private names


@dataclass(frozen=True)
class _Candidate:
    node: ast.FunctionDef | ast.Lambda
    code: types.CodeType
    class_name: str | None


# By identity: code objects from different files can be equal.
_sources: dict[int, Source] = {}
_shipped: dict[str, list[Lines]] = {}
# Functions inside a rewritten one, by file, name and first line, each under the code that it is in.
_variants: dict[tuple[str, str, int], dict[int, list[tuple[_Candidate, Source]]]] = {}
_NAMELESS = "<dynamic-code>"  # the file of a function that cloudpickle has carried


def source_of(fn: types.FunctionType) -> Source:
    code = fn.__code__
    if (source := _sources.get(id(code))) is None:
        with deep_recursion:
            source = _sources[id(code)] = _find(fn)
        weakref.finalize(code, _sources.pop, id(code), None)
    return source


def remember(file: str, lines: Lines) -> None:
    """Accept `lines` as one possible text of `file`, which this machine may not have."""
    if lines not in _shipped.setdefault(file, []):
        _shipped[file].append(lines)
    if not linecache.getlines(file):
        linecache.cache[file] = (sum(map(len, lines)), None, list(lines), file)


def accept_variant(original: types.CodeType, module: ast.Module, source: Source) -> None:
    """Accept the functions of `module`, a rewritten form of `original` with the same positions."""
    nodes = list(_definitions(module))[1:]  # the first only gives the others their closure
    for (node, _), code in zip(nodes, _compiled(module, [n for n, _ in nodes], 0), strict=True):
        if code is not None:
            known = _variants.setdefault((source.file, code.co_name, _first(node).lineno), {})
            known.setdefault(id(original), []).append((_Candidate(node, code, None), source))
            weakref.finalize(original, known.pop, id(original), None)


def _find(fn: types.FunctionType) -> Source:
    code = fn.__code__
    flags = code.co_flags & __future__.annotations.compiler_flag
    variants = _variants.get((code.co_filename, code.co_name, code.co_firstlineno), {})
    for candidate, source in [pair for pairs in list(variants.values()) for pair in pairs]:
        if _is_compiled_from(code, candidate):
            return Source(gast.ast_to_gast(candidate.node), source.file, source.lines)
    has_text = False
    for file, lines in _texts(fn):
        has_text |= bool(lines) and file == code.co_filename
        for candidate in _candidates(lines, flags, code):
            if _is_compiled_from(code, candidate):
                return Source(gast.ast_to_gast(candidate.node), file, lines, candidate.class_name)
    file = code.co_filename
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        cause, help = "it is an `async` function.", "move the calculation into a plain function."
    elif has_text:
        cause = f"{file} has changed since it was imported, or an import hook rewrote it."
        help = "reload the module, or restart Python."
    else:
        cause = "it was made by `eval` or `exec`, typed at a prompt, or its file is gone."
        help = "define it in a file or a notebook cell, or give it a rule with `pullback_of`."
    what = f"cannot find the source of `{fn.__name__}`"
    raise SourceError(Obstacle(what, Location(file, code.co_firstlineno), cause, help))


def _texts(fn: types.FunctionType) -> Iterator[tuple[str, Lines]]:
    file = fn.__code__.co_filename
    # With the globals, linecache would offer the module's own text for code made by `eval`.
    yield file, tuple(linecache.getlines(file, None if file.startswith("<") else fn.__globals__))
    for origin, texts in list(_shipped.items()):
        if file in (origin, _NAMELESS):
            yield from ((origin, lines) for lines in texts)
    if file.startswith("<frozen "):
        yield file, tuple(linecache.getlines(fn.__globals__.get("__file__", "")))
    linecache.checkcache(file)
    yield file, tuple(linecache.getlines(file))
    yield file, tuple(versions.lines_typed_at_prompt(fn.__code__))


def _candidates(lines: Lines, flags: int, code: types.CodeType) -> Iterator[_Candidate]:
    line = code.co_firstlineno
    for statement in _statements(lines):
        if _first(statement).lineno <= line <= statement.end_lineno:
            yield from _functions(lines, statement, flags).get((code.co_name, line), ())


@functools.lru_cache(maxsize=64)
def _statements(lines: Lines) -> list[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse("".join(lines)).body
    except (SyntaxError, ValueError):
        return []


@functools.lru_cache(maxsize=512)
def _functions(lines: Lines, statement: Any, flags: int) -> dict[tuple[str, int], list[_Candidate]]:
    """Each function in a statement of a file, freshly compiled, under its name and first line."""
    imports = [s for s in _statements(lines) if isinstance(s, ast.Import | ast.ImportFrom)]
    module = ast.Module([*imports, statement], [])  # they change how a call is compiled
    nodes = list(_definitions(ast.Module([statement], [])))
    try:
        with warnings.catch_warnings(action="ignore"):
            codes = _compiled(module, [node for node, _ in nodes], flags)
    except (SyntaxError, ValueError):
        return {}
    found: dict[tuple[str, int], list[_Candidate]] = {}
    for (node, class_name), code in zip(nodes, codes, strict=True):
        if code is not None:
            key = code.co_name, _first(node).lineno
            found.setdefault(key, []).append(_Candidate(node, code, class_name))
    return found


def _definitions(module: ast.Module) -> Iterator[tuple[Any, str | None]]:
    waiting: list[tuple[ast.AST, str | None]] = [(module, None)]
    while waiting:
        node, class_name = waiting.pop()
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            yield node, class_name
        for child in ast.iter_child_nodes(node):
            if isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt):
                waiting.append((child, node.name))
            else:
                waiting.append((child, class_name))


def _first(node: Any) -> Any:
    return (getattr(node, "decorator_list", None) or [node])[0]


def _compiled(module: ast.Module, nodes: list[Any], flags: int) -> list[types.CodeType | None]:
    """The code of each node. Lambdas can share a line, so each is lent a line of its own."""
    lambdas = [(n, n.lineno, n.end_lineno) for n in nodes if isinstance(n, ast.Lambda)]
    for k, (node, *_) in enumerate(lambdas):
        node.lineno, node.end_lineno = 10**8 + k, 10**8 + k + 1
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    top = compile(module, "<source>", "exec", flags, dont_inherit=True)
    by_line = {(code.co_name, code.co_firstlineno): code for code in nested_codes(top)}
    codes = [by_line.get((getattr(n, "name", "<lambda>"), _first(n).lineno)) for n in nodes]
    for node, line, end_line in lambdas:
        node.lineno, node.end_lineno = line, end_line
    return codes


def nested_codes(code: types.CodeType) -> Iterator[types.CodeType]:
    """`code`, and all the code that is defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_codes(constant)


def _is_compiled_from(running: types.CodeType, candidate: _Candidate) -> bool:
    if running == candidate.code or _meaning(running) == _meaning(candidate.code):
        return True
    if not any("@pytest_ar" in code.co_names for code in nested_codes(running)):
        return False
    # pytest has rewritten the assertions: all other lines must still do the same work.
    asserts = [node for node in ast.walk(candidate.node) if isinstance(node, ast.Assert)]
    skipped = {line for node in asserts for line in range(node.lineno, (node.end_lineno or 0) + 1)}
    return _work(running, skipped) == _work(candidate.code, skipped)


# How a call is set up depends on which imports were compiled along with the function.
_INCIDENTAL = {"NOP", "EXTENDED_ARG", "PUSH_NULL", "PRECALL", "RESUME"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


def _meaning(code: types.CodeType) -> list[Any]:
    """The instructions, free of positions and of the order in which tables were filled."""
    kept: list[dis.Instruction] = []
    place = {}
    for step in dis.get_instructions(code):
        place[step.offset] = len(kept)
        if step.opname not in _INCIDENTAL:
            kept.append(step)
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    steps = [(s.opname, place[s.argval]) if s.opcode in _JUMPS else _operation(s) for s in kept]
    return [counts, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], *steps]


def _operation(step: dis.Instruction) -> tuple[str, Any]:
    name, operand = step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), step.argval
    if isinstance(operand, types.CodeType):
        # A class body holds its qualified name and line; its methods are checked when called.
        is_function = operand.co_flags & inspect.CO_OPTIMIZED
        return name, _meaning(operand) if is_function else operand.co_name
    if isinstance(operand, frozenset):
        return name, sorted(map(repr, operand))
    return name, repr(operand)


def _work(code: types.CodeType, skipped: set[int]) -> set[tuple[Any, ...]]:
    """Which constant, name or operator is used at which place, outside the `skipped` lines."""
    return {
        (step.positions, _operation(step)[1])
        for inner in nested_codes(code)
        for step in dis.get_instructions(inner)
        if step.positions and step.positions.lineno not in skipped
        if step.opname.startswith(("LOAD_", "BINARY_", "COMPARE_", "UNARY_"))
        if not step.opname.startswith(("LOAD_FAST", "LOAD_CLOSURE"))  # fused differently
        if step.argval is not None and not isinstance(step.argval, types.CodeType)
    }

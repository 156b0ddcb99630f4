"""Arguments for a target: from `--args`, else from annotations and defaults, else from use."""

from __future__ import annotations

import inspect
import math
import re
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gast
import numpy as np

from adcompiler.cli.targets import Target, users_errors
from adcompiler.driver.arguments import Parameter
from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.frontend.source import source_of
from adcompiler.runtime import versions
from adcompiler.runtime.errors import ArgumentError, SourceError

LENGTH, COUNT = 8, 3  # of an assumed array's axes, and an assumed integer
MOST_ENTRIES = 2**24
_MAKERS = {"range", "prange", "zeros", "ones", "empty", "eye", "malloc", "calloc"}
_WALKERS = {"len", "enumerate", "zip", "reversed"}
_OF_ARRAYS = {"shape", "size", "T", "copy", "sum", "mean", "dot", "reshape", "ravel"}


@dataclass(frozen=True)
class Sample:
    args: list[Any]
    kwargs: dict[str, Any]
    origins: dict[str, str]  # for each parameter, where its type comes from
    is_invented: bool = False


@dataclass
class Use:
    """What a function does with one parameter."""

    rank: int = 0
    counts: bool = False
    longest: int = LENGTH
    exact: int | None = None  # its length, if it is unpacked


def chosen(target: Target, text: str | None) -> Sample:
    try:
        signature = versions.signature(target.function)
    except (TypeError, ValueError):
        if text is None:
            raise ArgumentError(f"`{target.name}` has no signature: pass --args") from None
        return Sample(*_evaluated(target, text), {})
    if text is not None:
        args, kwargs = _evaluated(target, text)
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise ArgumentError(f"--args do not fit `{target.name}{signature}`: {error}") from None
        return Sample(args, kwargs, dict.fromkeys(given, "--args"))
    sample = Sample([], {}, {}, is_invented=True)
    for name, p in signature.parameters.items():
        if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            value, sample.origins[name] = _invented(target, p)
            if p.kind is p.KEYWORD_ONLY:
                sample.kwargs[name] = value
            else:
                sample.args.append(value)
    return sample


def _evaluated(target: Target, text: str) -> tuple[list[Any], dict[str, Any]]:
    help = "write them as in a call, such as --args 'np.ones(3), 5'."
    with users_errors("cannot evaluate --args", help):
        call = f"(lambda *args, **kwargs: (list(args), kwargs))({text}\n)"
        return eval(compile(call, "--args", "eval"), {"np": np, **vars(target.module)})


def _invented(target: Target, p: Parameter) -> tuple[Any, str]:
    use = Use()
    _follow(inspect.unwrap(target.function), p.name, use, set())
    hint = p.annotation
    text = hint.__name__ if type(hint) is type else str(hint)
    if hint is p.empty or text in ("Any", "typing.Any"):
        return _array(use) if use.rank else COUNT if use.counts else 0.5, "its use"
    if re.search("array|^(typing.|collections.abc.)?(list|sequence)", text, re.IGNORECASE):
        dtype = re.search(r"\b(float32|int\d*|bool)\b", re.sub(r"tuple\[.*?\]", "", text))
        return _array(use, dtype[1] if dtype else float), "its annotation"
    scalars: dict[str, Any] = {"float": 0.5, "int": COUNT, "complex": 0.5 + 0.25j}
    scalars |= {"float64": np.float64(0.5), "float32": np.float32(0.5), "int64": np.int64(COUNT)}
    if (value := scalars.get(text.rpartition(".")[2])) is None:
        raise ArgumentError(f"cannot make up a value for `{p.name}: {text}`: pass --args")
    return value, "its annotation"


def _array(use: Use, dtype: Any = float) -> np.ndarray:
    shape = (use.exact or use.longest, *[use.longest] * (use.rank - 1))
    if math.prod(shape) > MOST_ENTRIES:
        raise ValueError(f"an array of shape {shape} is too large")
    return np.linspace(0.25, 0.75, np.prod(shape)).reshape(shape).astype(dtype)


def _follow(fn: Any, name: str, use: Use, seen: set[Any]) -> None:
    """Add what `fn`, and the functions that it hands the parameter to, do with it."""
    fn = getattr(fn, "py_func", getattr(fn, "__func__", fn))
    if type(fn) is not types.FunctionType or not is_users(fn.__module__) or (fn, name) in seen:
        return
    seen.add((fn, name))
    try:
        nodes = list(gast.walk(source_of(fn).tree))
    except SourceError:
        return  # reported when it is differentiated
    for node in nodes:
        _note(node, name, use)
        if isinstance(node, gast.Call) and isinstance(node.func, gast.Name):
            callee = fn.__globals__.get(node.func.id)
            code = getattr(getattr(callee, "py_func", callee), "__code__", None)
            passed = [*zip(code.co_varnames if code else (), node.args, strict=False)]
            for parameter, argument in passed + [(k.arg, k.value) for k in node.keywords]:
                if _is(argument, name):
                    _follow(callee, parameter, use, seen)


def _is(node: Any, name: str) -> bool:
    return isinstance(node, gast.Name) and node.id == name


def _is_shape(node: Any, name: str) -> bool:
    return isinstance(node, gast.Attribute) and node.attr == "shape" and _is(node.value, name)


def _terms(node: Any) -> Iterator[Any]:
    """The parts of an expression that must be integers if it is one."""
    yield node
    is_sum = isinstance(node, gast.BinOp) and not isinstance(node.op, gast.Div)
    if is_sum or isinstance(node, gast.UnaryOp | gast.Tuple | gast.Slice):
        for child in gast.iter_child_nodes(node):
            yield from _terms(child)


def _note(node: Any, name: str, use: Use) -> None:
    rank, integers = 0, []
    index: list[Any]
    if isinstance(node, gast.Subscript):
        base, index, integers = node, [], [node.slice]
        while isinstance(base, gast.Subscript):
            index += base.slice.elts if isinstance(base.slice, gast.Tuple) else [base.slice]
            base = base.value
            if isinstance(base, gast.Subscript) and isinstance(base.slice, gast.Slice):
                return  # `x[1:][i]` has one axis
        values = [getattr(i, "value", 0) if isinstance(i, gast.Constant) else 0 for i in index]
        largest = max([v for v in values if type(v) is int], default=0)
        if _is(base, name):
            rank = max(sum(type(v) is int for v in values), 1)
            use.longest = max(use.longest, min(largest + 1, 1000))
        elif _is_shape(base, name):
            rank = largest + 1
    elif isinstance(node, gast.Call):
        callee = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        rank = callee in _WALKERS and any(_is(arg, name) for arg in node.args)
        integers = node.args[: 3 if callee in ("range", "prange") else callee in _MAKERS]
    elif isinstance(node, gast.Assign) and isinstance(node.targets[0], gast.Tuple | gast.List):
        if _is_shape(node.value, name):
            rank = len(node.targets[0].elts)
        elif _is(node.value, name):
            rank, use.exact = 1, len(node.targets[0].elts)
    elif isinstance(node, gast.For | gast.comprehension):
        rank = _is(node.iter, name)
    elif isinstance(node, gast.Attribute):
        rank = node.attr in _OF_ARRAYS and _is(node.value, name)
    elif isinstance(node, gast.BinOp) and isinstance(node.op, gast.MatMult):
        rank = _is(node.left, name) or _is(node.right, name)
    use.rank = max(use.rank, int(rank))
    use.counts |= any(_is(term, name) for part in integers for term in _terms(part))

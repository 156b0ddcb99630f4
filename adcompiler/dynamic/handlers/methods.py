"""The methods of arrays and numbers, mostly by the NumPy function of the same name."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import Reason, here
from adcompiler.dynamic.record.reach import has_varied_entries, holds
from adcompiler.dynamic.record.substitutes import all_as_is, handles, handles_each
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import calls, indexing, opaque, rearranging, subclasses, values
from adcompiler.rules.methods import LIKE_THE_FUNCTION, REARRANGING
from adcompiler.runtime.errors import NonDifferentiableError

_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")

_EXACT_RATIO = Reason(
    "cannot differentiate through `as_integer_ratio`",
    "it turns a varied float into integers that stand for it exactly.",
    "keep it a float.",
)


def _methods(*names: str, of: tuple[type, ...] = (np.ndarray, np.generic)) -> list[Any]:
    return [vars(cls)[name] for cls in of for name in names if name in vars(cls)]


all_as_is(np.ndarray.__array_finalize__)
all_as_is(*_methods(*(f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge"))))
all_as_is(np.ndarray.setflags, np.ndarray.__len__, float.is_integer, np.float64.is_integer)


@handles_each(*_methods(*LIKE_THE_FUNCTION))
def _like_the_function(method: Any, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not holds(current(), (array, *args, *kwargs.values())):
        return method(array, *args, **kwargs)
    if subclasses.has_hooks(type(array)):
        return subclasses.method(method, array, args, kwargs)
    if method.__name__ == "clip":
        bounds = dict(zip(("min", "max", "out"), args, strict=False)) | kwargs
        args, kwargs = (bounds.pop("min", None), bounds.pop("max", None)), bounds
    return calls.callee(getattr(np, method.__name__))(array, *args, **kwargs)


@handles_each(*_methods(*REARRANGING))
def _rearranging(method: Any, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    out = args[2] if len(args) > 2 and method.__name__ in ("take", "compress") else None
    if not has_varied_entries(current(), (array, out, *kwargs.values())):
        return subclasses.finalized(method(array, *args, **kwargs), (array,))
    if kwargs.get("out", out) is not None:
        return opaque.run(method, (array, *args), kwargs)
    if subclasses.has_hooks(type(array)):
        return subclasses.on_entries(method, (array, *args), kwargs)
    return rearranging.apply(method, (0,), (array, *args), kwargs)


@handles_each(*_methods("item"))
def _item(method: Any, array: Any, *where: Any) -> Any:
    out = method(array, *where)
    if values.kind_of(array) == "O" or not has_varied_entries(current(), (array,)):
        return out
    if type(out) not in (float, complex):
        return opaque.call(method, array, *where)
    if isinstance(array, np.ndarray):
        index: Any = (where[0] if len(where) == 1 else where) if where else 0
        if type(index) is not tuple or len(index) != array.ndim:
            flat = sum(index) if type(index) is tuple else operator.index(index)
            index = np.unravel_index(flat % array.size, array.shape)
        array = indexing.item(np.asarray(array), index)
    return calls.call(type(out), array)


@handles_each(*_methods("tolist"))
def _to_list(method: Any, array: Any) -> Any:
    if values.kind_of(array) == "O" or not has_varied_entries(current(), (array,)):
        return method(array)
    if values.kind_of(array) not in "fc":
        return opaque.call(method, array)
    return _nested_lists(values.as_array(array))


def _nested_lists(array: Any) -> Any:
    if array.ndim > 1:
        return [_nested_lists(row) for row in array]
    convert = calls.callee(complex if array.dtype.kind == "c" else float)
    if not array.ndim:
        return convert(indexing.item(array, ()))
    return [convert(indexing.item(array, k)) for k in range(len(array))]


@handles(np.generic.view)
def _view_of_number(number: Any, /, *args: Any, **kwargs: Any) -> Any:
    out = number.view(*args, **kwargs)
    if not holds(current(), (number,)):
        return out
    if type(out) is not type(number) and not (
        isinstance(out, np.ndarray) and out.dtype == number.dtype
    ):
        return opaque.call(np.generic.view, number, *args, **kwargs)
    return values.converted(lambda _: values.detached(out), number)


@handles(np.ndarray.fill)
def _fill(array: Any, value: Any) -> None:
    if holds(current(), (array, value)) and array.dtype.kind != "O":
        indexing.store(value, np.asarray(array), ...)
    else:
        array.fill(value)


@handles_each(np.ndarray.sort, np.ndarray.partition)
def _sort(method: Any, array: Any, /, *args: Any, **kwargs: Any) -> None:
    if not has_varied_entries(current(), (array,)) or array.dtype.kind == "O":
        method(array, *args, **kwargs)
    else:
        plain = np.asarray(array)  # for a subclass, NumPy's function would call this method
        indexing.store(calls.call(getattr(np, method.__name__), plain, *args, **kwargs), plain, ...)


@handles_each(*_methods("__deepcopy__"))
def _deep_copy(method: Any, array: Any, memo: Any) -> Any:
    if values.kind_of(array) == "O":
        return opaque.call(method, array, memo)
    return subclasses.finalized(values.converted(method, array, memo), (array,))


@handles_each(*_methods("__copy__", of=(np.generic,)))
def _copy_of_number(method: Any, number: Any) -> Any:
    return (
        values.converted(method, number) if isinstance(number, np.void) else values.copied(number)
    )


@handles_each(float.as_integer_ratio, np.float64.as_integer_ratio, np.float32.as_integer_ratio)
def _ratio(method: Any, number: Any) -> Any:
    if holds(current(), (number,)):  # small integers cannot be tainted, so we cannot wait
        raise NonDifferentiableError(_EXACT_RATIO.at(here()))
    return method(number)


def _by_operator(method: Any, op: Any, is_reflected: bool) -> None:
    @handles(method)
    def handler(*operands: Any) -> Any:
        if any(map(subclasses.is_subclassed, operands)) and method.__objclass__ is not float:
            if not is_reflected and subclasses.defers(operands[0], operands[-1]):
                return NotImplemented
            return subclasses.by_ufunc(op, *(operands[::-1] if is_reflected else operands))
        if not all(np.isscalar(v) or type(v) is np.ndarray for v in operands):
            return opaque.call(method, *operands)
        if method.__objclass__ is float and not isinstance(operands[-1], float | int):
            return NotImplemented
        return calls.call(op, *(operands[::-1] if is_reflected else operands))


for _name in (*_OPERATORS, *(f"i{name}" for name in _OPERATORS), "neg", "abs"):
    for _prefix in ("", "r"):
        for _method in _methods(f"__{_prefix}{_name}__", of=(np.ndarray, np.float64, float)):
            _by_operator(_method, getattr(operator, _name), _prefix == "r")


handles(np.ndarray.__getitem__)(subclasses.item)


@handles(np.ndarray.__setitem__)
def _set_item(array: Any, index: Any, value: Any) -> None:
    indexing.store(value, np.asarray(array), index)

"""Attributes, read and written. Properties and other hooks run rewritten."""

from __future__ import annotations

import collections
import functools
import types
import weakref
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import Reason
from adcompiler.dynamic.record.reach import CONTAINERS, NUMBERS, behind_proxy, holds
from adcompiler.dynamic.record.steps import Entrywise
from adcompiler.dynamic.record.substitutes import Function, handles, handles_each
from adcompiler.dynamic.record.tape import IDLE, current
from adcompiler.dynamic.semantics import (
    calls,
    helpers_of_numpy,
    indexing,
    iteration,
    opaque,
    pandas_objects,
    subclasses,
    values,
)
from adcompiler.dynamic.semantics.protocols import is_seen, lookup
from adcompiler.runtime import trees

_ADDRESSES = {"ctypes", "data", "__array_interface__", "__array_struct__"}
_WITHOUT_A_DICT = frozenset({np.ndarray, list, dict, set, tuple, str, collections.deque})
_COMPUTE_NOTHING = NUMBERS | {types.FunctionType, staticmethod, classmethod, str, list, tuple, dict}
_DESCRIPTIONS = {"shape", "ndim", "size", "dtype", "__class__"}

_RAW_MEMORY = Reason(
    "cannot differentiate through this array's address",
    "its memory is handed to code that cannot be seen into.",
)


def attribute(owner: Any, name: str) -> Any:
    cls = type(owner)
    if cls is types.ModuleType:
        return getattr(owner, name)
    tape = current()
    try:
        read = tape.readers[cls][name]
    except KeyError:
        read = getattr if tape is IDLE else _reader(cls, name)
        if tape is not IDLE:
            tape.readers.setdefault(cls, {})[name] = read
    return read(owner, name)


def method(owner: Any, name: str) -> Any:
    """What to call for `owner.name(...)`."""
    cls = type(owner)
    if cls is list and name == "append":
        return owner.append
    if (
        cls in _WITHOUT_A_DICT
        and type(unbound := getattr(cls, name, None)) is types.MethodDescriptorType
    ):
        return types.MethodType(calls.callee(unbound), owner)
    return calls.callee(getattr(owner, name) if cls is types.ModuleType else attribute(owner, name))


def _reader(cls: Any, name: str) -> Function:
    if issubclass(cls, np.ndarray) and lookup(cls, name) is lookup(np.ndarray, name) is not None:
        if name in _ADDRESSES:
            return _address
        return _of_finalized if subclasses.has_own_finalizer(cls) else getattr
    if cls is np.record and not hasattr(cls, name):
        return _of_record
    if cls in weakref.ProxyTypes:
        return lambda proxy, name: attribute(behind_proxy(proxy), name)
    if cls in NUMBERS and name == "flat" and hasattr(cls, name):
        return lambda number, _: values.as_array(number).flat
    if cls in NUMBERS:
        return _part_of_number if name in ("real", "imag", "T") else getattr
    if cls is np.nditer and name == "value":
        return iteration.current_items
    if cls is super:
        return _through_super
    if issubclass(cls, type):
        return _of_class
    if trees.is_labelled_class(cls):
        return _without_hooks if _is_users_code(lookup(cls, name)) else pandas_objects.attribute
    if is_seen(lookup(cls, "__getattribute__")) or is_seen(lookup(cls, "__getattr__")):
        return _through_hooks
    if type(descriptor := lookup(cls, name)) is property and is_seen(descriptor.fget):
        return lambda owner, _: calls.callee(descriptor.fget)(owner)
    if _computes(descriptor):
        return _without_hooks
    is_transparent = trees.is_record(cls) or issubclass(
        cls, (*CONTAINERS, BaseException, np.ndarray)
    )
    return getattr if is_transparent or name in _DESCRIPTIONS else _of_foreign


def _of_finalized(array: Any, name: str) -> Any:
    part = getattr(array, name)
    return part if name == "base" else subclasses.finalized(part, (array,))


def _of_record(record: Any, name: str) -> Any:
    getattr(record, name)  # which raises if there is no such field
    return indexing.item(record, name)


def _computes(descriptor: Any) -> bool:
    if isinstance(descriptor, property | functools.cached_property):
        return True
    return isinstance(lookup(type(descriptor), "__get__"), types.FunctionType)


def _is_users_code(descriptor: Any) -> bool:
    getters = (getattr(descriptor, name, None) for name in ("fget", "func"))
    getter = next(filter(None, getters), lookup(type(descriptor), "__get__"))
    return _computes(descriptor) and is_seen(getter)


def _through_hooks(owner: Any, name: str) -> Any:
    cls = type(owner)
    try:
        return calls.callee(lookup(cls, "__getattribute__"))(owner, name)
    except AttributeError:
        if (fallback := lookup(cls, "__getattr__")) is None:
            raise
    return calls.callee(fallback)(owner, name)


@handles(*(cls.__getattribute__ for cls in (object, dict, list, tuple, types.SimpleNamespace)))
def _without_hooks(owner: Any, name: str) -> Any:
    descriptor = lookup(type(owner), name)
    if not _computes(descriptor):
        return object.__getattribute__(owner, name)
    if not hasattr(type(descriptor), "__set__") and name in getattr(owner, "__dict__", ()):
        return vars(owner)[name]
    return _described(descriptor, owner, name)


def _described(descriptor: Any, owner: Any, name: str) -> Any:
    if type(descriptor).__get__ is property.__get__ and descriptor.fget is not None:
        is_followed = is_seen(descriptor.fget) or helpers_of_numpy.has_python_body(descriptor.fget)
        module = type(owner).__module__
        if is_followed or module == "inspect" or not trees.is_foreign(module):
            return calls.callee(descriptor.fget)(owner)
        return opaque.run(getattr, (owner, name), {}, _unknown(name), only_reads=True)
    if type(descriptor) is functools.cached_property:
        return vars(owner).setdefault(name, calls.callee(descriptor.func)(owner))
    return calls.callee(type(descriptor).__get__)(descriptor, owner, type(owner))


def call_described(descriptor: Any, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a special method that its class gives by a descriptor, such as a property."""
    return calls.call(_described(descriptor, owner, "__call__"), *args, **kwargs)


def _through_super(proxy: Any, name: str) -> Any:
    ancestors = proxy.__self_class__.__mro__
    for base in ancestors[ancestors.index(proxy.__thisclass__) + 1 :]:
        if name in vars(base):
            if _computes(vars(base)[name]) and not isinstance(proxy.__self__, type):
                return _described(vars(base)[name], proxy.__self__, name)
            break
    return getattr(proxy, name)


def _of_class(cls: Any, name: str) -> Any:
    if type(cls) is type and type(vars(cls).get(name)) in _COMPUTE_NOTHING:
        return getattr(cls, name)
    if isinstance(of_metaclass := lookup(type(cls), name), property):
        return _described(of_metaclass, cls, name)
    if is_seen(get := lookup(type(descriptor := lookup(cls, name)), "__get__")):
        return calls.callee(get)(descriptor, None, cls)
    return getattr(cls, name)


def _unknown(name: str) -> Reason:
    cause = "it is part of a library's object that was made from varied values."
    return Reason(f"cannot differentiate the attribute `{name}`", cause)


def _of_foreign(owner: Any, name: str) -> Any:
    is_method = callable(lookup(type(owner), name))
    if is_method or (id(owner) not in current().table and not hasattr(type(owner), "__getattr__")):
        return getattr(owner, name)
    value = opaque.run(getattr, (owner, name), {}, _unknown(name), only_reads=True)
    is_tainted = id(owner) in current().table and not callable(value)
    return opaque.tainted(value, (owner,), None) if is_tainted else value


def _address(array: Any, name: str) -> Any:
    tape, value = current(), getattr(array, name)
    tape.exposed.append(array)
    if holds(tape, (array,)):
        tape.obstruct([tape.mark(value)], [tape.ref(array)], _RAW_MEMORY)
    return value


def _part_of_number(number: Any, name: str) -> Any:
    tape, part = current(), getattr(number, name)
    if part is number or (source := tape.table.get(id(number))) is None:
        return part
    if name != "imag" or isinstance(number, complex | np.complexfloating):
        # The imaginary part of z is the real part of -1j * z.
        tape.steps.append(Entrywise(tape.mark(part), ((source, -1j if name == "imag" else 1.0),)))
    return part


def assign(value: Any, owner: Any, name: str) -> None:
    """`owner.name = value`, with the operands in the order in which Python evaluates them."""
    cls, tape = type(owner), current()
    try:
        write = tape.writers[cls][name]
    except KeyError:
        write = setattr if tape is IDLE else writer(cls, name)
        if tape is not IDLE:
            tape.writers.setdefault(cls, {})[name] = write
    write(owner, name, value)


def writer(cls: type, name: str) -> Function:
    if issubclass(cls, np.ndarray) and lookup(cls, name) is lookup(np.ndarray, name) is not None:
        return _set_on_array
    if cls is np.record and not hasattr(cls, name):
        return _set_on_record
    if issubclass(cls, type):
        return _set_on_class
    if cls is types.FunctionType and name in ("__code__", "__defaults__", "__kwdefaults__"):
        return _set_on_function
    if cls in weakref.ProxyTypes:
        return lambda proxy, name, value: assign(value, behind_proxy(proxy), name)
    if trees.is_labelled_class(cls) and not hasattr(cls, name):
        if not is_seen(lookup(cls, "__setattr__")):
            return _set_on_table
    if isinstance(
        hook := lookup(cls, "__setattr__"), types.FunctionType | types.MethodDescriptorType
    ):
        return calls.callee(hook)
    descriptor = lookup(cls, name)
    if isinstance(descriptor, property) or is_seen(lookup(type(descriptor), "__set__")):
        return _set_without_hooks
    if isinstance(descriptor, types.GetSetDescriptorType) and not name.startswith("__"):
        return _set_on_foreign
    return setattr


@handles(object.__setattr__, types.SimpleNamespace.__setattr__)
def _set_without_hooks(owner: Any, name: str, value: Any) -> None:
    descriptor = lookup(type(owner), name)
    if is_seen(put := lookup(type(descriptor), "__set__")):
        calls.callee(put)(descriptor, owner, value)
    elif isinstance(descriptor, property) and descriptor.fset is not None:
        calls.callee(descriptor.fset)(owner, value)
    else:
        object.__setattr__(owner, name, value)


@handles(delattr)
def _delete(owner: Any, name: str) -> None:
    if is_seen(hook := lookup(type(owner), "__delattr__")):
        calls.callee(hook)(owner, name)
    elif (drop := lookup(type(descriptor := lookup(type(owner), name)), "__delete__")) is not None:
        (calls.callee(drop) if _computes(descriptor) else drop)(descriptor, owner)
    else:
        delattr(owner, name)


@handles_each(property.__get__, property.__set__, property.__delete__)
def _use_property(use: Any, descriptor: Any, owner: Any, *rest: Any) -> Any:
    """As in `Base.size.__set__(self, value)`."""
    accessor = getattr(descriptor, f"f{use.__name__[2:5]}")
    if owner is None or accessor is None:
        return use(descriptor, owner, *rest)
    return calls.call(accessor, owner, *(rest if use is property.__set__ else ()))


def _set_on_record(record: Any, name: str, value: Any) -> None:
    if name in (record.dtype.names or ()):
        indexing.store(value, record, name)
    else:
        setattr(record, name, value)


def _set_on_table(table: Any, name: str, value: Any) -> None:
    if name in table and name not in vars(table):
        indexing.store(value, table, name)
    else:
        calls.call(type(table).__setattr__, table, name, value)


def _set_on_foreign(owner: Any, name: str, value: Any) -> None:
    opaque.call(setattr, owner, name, value)


def _set_on_class(cls: type, name: str, value: Any) -> None:
    setattr(cls, name, value)
    if callable(value) or hasattr(type(value), "__get__"):
        current().forget()


def _set_on_function(fn: Any, name: str, value: Any) -> None:
    setattr(fn, name, value)
    current().forget()


def _set_on_array(array: Any, name: str, value: Any) -> None:
    if name in ("real", "imag", "flat"):
        indexing.store(value, getattr(array, name), slice(None) if name == "flat" else ...)
    elif name == "shape":
        array.shape = value
        current().relaid(array)
    else:
        opaque.overwrite(setattr, array, name, value)


class Attributes:
    """Stands for its owner as the target of an unpacking, a loop or `del`."""

    def __init__(self, owner: Any) -> None:
        vars(self)["owner"] = owner

    def __setattr__(self, name: str, value: Any) -> None:
        assign(value, vars(self)["owner"], name)

    def __delattr__(self, name: str) -> None:
        _delete(vars(self)["owner"], name)


def attribute_at(owner: Any, name: str) -> tuple[Any, str, Any]:
    """The first half of `owner.name += operand`, which comes before the operand."""
    return owner, name, attribute(owner, name)


def update_attribute(place: tuple[Any, str, Any], update: Any, operand: Any) -> None:
    owner, name, old = place
    assign(update(old, operand), owner, name)


@handles(getattr)
def _getattr(owner: Any, name: str, *default: Any) -> Any:
    try:
        return attribute(owner, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


@handles(hasattr)
def _hasattr(owner: Any, name: str) -> bool:
    return _getattr(owner, name, absent := object()) is not absent


@handles(setattr)
def _setattr(owner: Any, name: str, value: Any) -> None:
    assign(value, owner, name)

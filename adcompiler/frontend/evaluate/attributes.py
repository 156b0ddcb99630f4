"""Attributes of records, classes, modules, arrays and containers."""

from __future__ import annotations

import abc
import dataclasses
import enum
import functools
import inspect
import operator
import types
from typing import Any

import numpy as np

from adcompiler.frontend.evaluate import array_methods, calls, containers, iteration
from adcompiler.frontend.inlined import mappings
from adcompiler.frontend.inlined.models import Model
from adcompiler.frontend.inputs.gathering import is_library, lookup
from adcompiler.frontend.intrinsics import draws
from adcompiler.frontend.python import lasting, natures, operations
from adcompiler.frontend.state import scopes
from adcompiler.frontend.state.control import branch
from adcompiler.frontend.state.machine import Machine
from adcompiler.frontend.state.values import (
    Builtin,
    Closure,
    Maybe,
    Missing,
    Opaque,
    Partial,
    Ref,
    Super,
    Value,
    class_at_run_time,
    is_constant,
    is_numeric,
    is_record,
)
from adcompiler.ir.nodes import NotTyped
from adcompiler.library.stand_ins import StandIn
from adcompiler.rules import registry
from adcompiler.runtime import trees

IMMUTABLE = (str, slice, range, np.dtype, np.finfo, np.iinfo, np.ufunc)


def load(m: Machine, owner: Value, name: str) -> Value:
    def model(args: Any, kwargs: Any) -> Value:
        found = find(m, m.present(args[0]), name)
        return scopes.bound(m, found, AttributeError, f"no attribute `{name}`")

    return operations.carry_out(m, getattr, [owner, name], {}, model)


def _of_opaque(m: Machine, owner: Opaque, name: str) -> Value:
    cls = owner.cls
    if not is_library(cls.__module__) and not hasattr(cls, "_fields"):
        member = m.inputs.found(cls, name)
        hooks = (m.inputs.found(cls, hook) for hook in ("__getattribute__", "__getattr__"))
        if not trees.is_record(cls) or any(isinstance(h, types.FunctionType) for h in hooks):
            return _method(m, owner, name)
        if member is Missing.UNBOUND or isinstance(member, types.MemberDescriptorType):
            return operations.required(m, natures.field, owner, name)
        if not hasattr(type(member), "__set__"):
            is_hidden = operations.required(m, natures.has_field, owner, name)
            m.check(m.b.map(operator.not_, is_hidden), NotImplementedError, f"`{name}` is hidden")
        return _described(m, m.inputs.member_of(cls, name), owner, cls)
    return _method(m, owner, name)


def _method(m: Machine, owner: Value, name: str) -> Value:
    """A method that only Python can run. It reads any other attribute too, once this refuses."""
    member = lookup(class_at_run_time(owner), name)
    if inspect.isroutine(member) and callable(member) or isinstance(member, classmethod):
        return Partial(natures.method(name), (owner,))
    m.definite(owner)
    return m.refuse(f"the attribute `{name}` of this object")


def find(m: Machine, owner: Value, name: str) -> Value:
    """The attribute, which may be unbound."""
    if isinstance(owner, Opaque):
        if owner.cls is list and name == "append":
            lasting.prefer_grown(m, owner)
        return _of_opaque(m, owner, name)
    if is_numeric(owner := m.definite(owner)):
        try:
            return array_methods.attribute(m, owner, name)
        except NotTyped:
            return _method(m, owner, name)
    if is_record(owner) and draws.is_unmodelled(owner, name):
        return draws.method(m, owner, name)
    if is_record(owner):
        return _of_record(m, owner, name)
    if isinstance(owner, Ref | tuple):
        return _of_container(m, owner, name)
    if isinstance(owner, Super):
        cls = class_of(owner.instance)
        member = m.inputs.member_of(cls, name, after=owner.cls)
        if member is object.__init__:
            return Builtin(lambda m: None)
        if member is object.__setattr__:
            return Partial(member, (owner.instance,))
        return _described(m, member, owner.instance, cls)
    if isinstance(owner, types.ModuleType | types.FunctionType):
        if found := scopes.assigned(m, (id(vars(owner)), name)):
            return found[0]
        return m.inputs.attribute_of(owner, name)
    if isinstance(owner, enum.Enum) and isinstance(lookup(type(owner), name), property):
        return _described(m, m.inputs.member_of(type(owner), name), owner, type(owner))
    if isinstance(owner, enum.Enum) or isinstance(owner, type) and issubclass(owner, enum.Enum):
        return m.inputs.attribute_of(owner, name)
    if isinstance(owner, type) and name == "_make" and hasattr(owner, "_fields"):
        return Builtin(
            lambda m, items: tuple.__new__(owner, iteration.unpacked(m, items, len(owner._fields)))
        )
    if isinstance(owner, type) and name in ("_fields",) and issubclass(owner, tuple):
        return getattr(owner, name, Missing.UNBOUND)
    if isinstance(owner, type) and name in ("__name__", "__qualname__", "__module__", "__mro__"):
        return getattr(owner, name)
    if isinstance(owner, type) and not is_library(owner.__module__):
        if hasattr(type(owner), name) or type(owner) not in (type, abc.ABCMeta):
            if (
                lookup(owner, name) is Missing.UNBOUND
                or lookup(type(owner), name) is not Missing.UNBOUND
                and name != "__init__"
            ):
                m.refuse(f"the attribute `{name}`, which a class has from its own class")
        return _described(m, m.inputs.member_of(owner, name), None, owner)
    if isinstance(owner, IMMUTABLE) or owner is None:
        return getattr(owner, name, Missing.UNBOUND)
    if (
        is_constant(owner)
        and is_library(getattr(owner, "__module__", None))
        and callable(method := getattr(owner, name, None))
    ):
        return method
    return m.refuse(f"the attribute `{name}` of this object")


def class_of(value: Value) -> type:
    if isinstance(value, type):
        return value
    return value.cls if isinstance(value, Ref | Opaque) else type(value)


def _described(m: Machine, member: Value, instance: Value, cls: type) -> Value:
    """What a class's member gives when it is read from an instance, or with None from the class."""
    if isinstance(member, classmethod) and registry.rule_of(bound := member.__get__(None, cls)):
        return bound
    if isinstance(member, staticmethod | classmethod):
        function = m.inputs.attribute_of(member, "__func__")
        return Partial(function, (cls,)) if isinstance(member, classmethod) else function
    if instance is None or isinstance(instance, type):
        return member
    if isinstance(member, property):
        return calls.call(m, m.inputs.attribute_of(member, "fget"), [instance])
    if isinstance(member, types.FunctionType) and isinstance(instance, Opaque):
        owners = list(registry.owners_of_rules(cls).values())
        if any(registry.rule_of(types.MethodType(member, owner)) for owner in owners):
            m.refuse("a method that has a rule for one object alone")
    if isinstance(member, types.FunctionType | Closure):
        return Partial(member, (instance,))
    if is_constant(member) and hasattr(type(member), "__get__") or _is_descriptor(member):
        m.refuse("an attribute that a descriptor computes")
    return member


def _is_descriptor(member: Value) -> bool:
    return isinstance(member, Ref) and hasattr(member.cls, "__get__")


def _of_record(m: Machine, record: Ref, name: str) -> Value:
    cls = record.cls
    if isinstance(m.inputs.found(cls, "__getattribute__"), types.FunctionType):
        m.refuse("an object with `__getattribute__`")
    if name == "__dict__":
        if issubclass(cls, Model | StandIn) or trees.has_slots(cls) or not cls.__dictoffset__:
            m.refuse("the `__dict__` of this object")
        return calls.call(m, mappings.Fields, [record])
    if name == "__class__":
        return calls.call(m, type, [record])
    member = m.inputs.found(cls, name)
    if isinstance(member, types.MemberDescriptorType):
        return m.read(record, name)
    if not hasattr(type(member), "__set__"):
        value = m.read(record, name)
        may_lack = value is Missing.UNBOUND or isinstance(value, Maybe)
        shadows = member is not Missing.UNBOUND or (
            may_lack and m.inputs.found(cls, "__getattr__") is not Missing.UNBOUND
        )
        if isinstance(value, Maybe) and value.absent is Missing.UNBOUND and shadows:
            otherwise = functools.partial(_from_class, m, record, name, member)
            return branch(m, value.flag, lambda: value.value, otherwise)
        if value is not Missing.UNBOUND or not shadows:
            return value
    return _from_class(m, record, name, member)


def _from_class(m: Machine, record: Ref, name: str, member: Any) -> Value:
    cls = record.cls
    if member is Missing.UNBOUND:
        return calls.call(m, m.inputs.member_of(cls, "__getattr__"), [record, name])
    if type(member) is functools.cached_property:
        function = m.inputs.attribute_of(m.inputs.member_of(cls, name), "func")
        m.write(record, name, value := calls.call(m, function, [record]))
        return value
    return _described(m, m.inputs.member_of(cls, name), record, cls)


def _of_container(m: Machine, owner: Value, name: str) -> Value:
    cls: Any = class_of(owner)
    if _is_written_by_hand(lookup(cls, name)):
        return _described(m, m.inputs.member_of(cls, name), owner, cls)
    if name in getattr(cls, "_fields", ()):
        return owner[cls._fields.index(name)]
    if method := containers.METHODS.get((tuple if isinstance(owner, tuple) else cls, name)):
        return Partial(Builtin(method), (owner,))
    if cls in (list, dict, tuple):
        if hasattr(cls, name):
            return _method(m, owner, name)
        return Missing.UNBOUND
    return _described(m, m.inputs.member_of(cls, name), owner, cls)


def _is_written_by_hand(member: Any) -> bool:
    """Unlike the fields and methods that `namedtuple` gives a class."""
    return isinstance(member, property) or not is_library(natures.module_of(member))


def special(m: Machine, owner: Value, name: str) -> Value:
    """The method that an operator calls on one of the user's classes, or None."""
    is_users = isinstance(owner, Opaque) and trees.is_record(owner.cls)
    if not isinstance(owner, Ref | tuple) and not is_users:
        return None
    cls = class_of(owner)
    if not isinstance(m.inputs.found(cls, name), types.FunctionType):
        return None
    return Partial(m.inputs.member_of(cls, name), (owner,))


def store(m: Machine, owner: Value, name: str, value: Value) -> None:
    if is_numeric(owner) and not hasattr(np.ndarray, name) and not hasattr(np.float64, name):
        m.fail(AttributeError, f"an array or number cannot have `{name}`", certain=True)
    if type(owner) is types.FunctionType and not hasattr(types.FunctionType, name):
        inputs, first = m.inputs, m.inputs.attribute_of(owner, name)
        key, home = (id(vars(owner)), name), inputs.local_of(owner)
        m.write(inputs.variable(key, setattr, home, name, first), name, value)
        return
    if not is_record(owner):
        m.refuse(f"an assignment to the attribute `{name}` of this object")
    cls = owner.cls
    if getattr(getattr(cls, "__dataclass_params__", None), "frozen", False):
        m.fail(dataclasses.FrozenInstanceError, f"cannot assign to field `{name}`")
    member = m.inputs.found(cls, name)
    if issubclass(cls, Model | StandIn):
        if not m.scope_is_library and not getattr(member, "fset", None):
            m.refuse(f"an assignment to `.{name}` of a library's object")
    elif method := special(m, owner, "__setattr__"):
        calls.call(m, method, [name, value])
        return
    store_plainly(m, owner, name, value)


def store_plainly(m: Machine, owner: Value, name: str, value: Value) -> None:
    """`object.__setattr__(owner, name, value)`."""
    if not is_record(owner):
        m.refuse(f"an assignment to the attribute `{name}` of this object")
    member = m.inputs.found(cls := owner.cls, name)
    if isinstance(member, property):
        setter = m.inputs.attribute_of(m.inputs.member_of(cls, name), "fset")
        calls.call(m, setter, [owner, value])
    elif isinstance(member, types.MemberDescriptorType):
        m.write(owner, name, value)
    elif hasattr(type(member), "__set__") or not cls.__dictoffset__:
        m.refuse(f"an assignment to the attribute `{name}`, which a descriptor handles")
    else:
        m.write(owner, name, value)

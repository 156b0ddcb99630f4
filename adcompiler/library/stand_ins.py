"""What takes the place of NumPy's and SciPy's own objects and results, once they are varied.

A stand-in does what the real object does, or refuses: an attribute, an assignment, an operator.
"""

from __future__ import annotations

import sys
import types
from typing import Any

from adcompiler.rules.axes import Array
from adcompiler.rules.elementwise import constant
from adcompiler.runtime.errors import UnsupportedError

OPERATORS = "add sub mul matmul truediv floordiv mod pow".split()
_SPECIAL = (
    *(f"__{side}{name}__" for name in (*OPERATORS, "divmod") for side in ("", "r", "i")),
    *(f"__{name}__" for name in "neg pos abs invert round eq ne lt le gt ge bool call".split()),
    *(f"__{name}__" for name in "len iter contains getitem setitem delitem array".split()),
)

METHODS: set[Any] = set()  # of all stand-ins, as plain functions


def _message(what: str) -> str:
    return (
        f"{what} is not supported on an object that was built from varied values: "
        "work with those values, or wrap them in `adcompiler.stop_gradient`"
    )


def lacking(name: str) -> UnsupportedError:
    return UnsupportedError(_message(f"`{name}`"))


def _refusing(name: str) -> Any:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        raise lacking(name)

    return method


def _is_asked_by_the_library() -> bool:
    """Whether the statement that is running is one of a definition, and not the user's."""
    frame: Any = sys._getframe(1)
    while (module := frame.f_globals.get("__name__", "")).startswith(
        (__name__, "adcompiler.dynamic.")
    ):
        frame = frame.f_back
    return bool(module.startswith("adcompiler."))


class StandIn:
    """`class Ours(StandIn, of=(Theirs,))` refuses whatever `Theirs` has and `Ours` lacks."""

    _originals: tuple[type, ...] = ()
    _real: Any = None  # see `Twinned`

    def __init_subclass__(cls, of: tuple[type, ...] = ()) -> None:
        cls._originals = of or cls._originals
        METHODS.update(
            member
            for name, member in vars(cls).items()
            if isinstance(member, types.FunctionType) and (name in _SPECIAL or name[0] != "_")
        )
        for name in _SPECIAL:
            inherited = getattr(object, name, None)
            if _special(cls, name) is inherited and any(
                _special(original, name) is not inherited for original in of
            ):
                setattr(cls, name, _refusing(name))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` asks for, once the object's own class has failed."""
        if self._real is not None:
            return type(self._real)
        return self._originals[0] if len(self._originals) == 1 else type(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Python's own probes, and NumPy's
            raise AttributeError(name)
        if self._real is not None:
            if isinstance(setting := getattr(self._real, name), int | str | None):
                return setting
        raise lacking(name)

    def __setattr__(self, name: str, value: Any) -> None:
        has_setter = getattr(getattr(type(self), name, None), "fset", None)
        if not has_setter and not _is_asked_by_the_library():
            raise UnsupportedError(_message(f"an assignment to `{name}`"))
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        raise UnsupportedError(_message(f"deleting `{name}`"))


def _special(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)


class Twinned(StandIn):
    """A stand-in that no method changes. The recorded path keeps the real object in `_real`.

    That gives each method's value and exceptions, and the stand-in only its derivative.
    """


def valued_as(theirs: Array, ours: Array) -> Array:
    """The value of `theirs`, which is constant, with the derivatives of `ours`."""
    return theirs + (ours - constant(ours))

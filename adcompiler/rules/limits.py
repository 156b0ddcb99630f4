"""How a definition says which calls it takes.

Typed code that fails one of these gives way to the recorded path. There the real function runs
first, so the user sees its own exception, or else a refusal that quotes the message.
"""

from __future__ import annotations

from typing import Any

from adcompiler.runtime.errors import UnsupportedError


def require(holds: Any, message: str) -> None:
    """The real function raises unless this holds."""
    if not holds:
        raise ValueError(message)


def supported(holds: Any, message: str) -> None:
    """Unless this holds, the real function does something that the definition does not."""
    if not holds:
        raise UnsupportedError(message)


def settled(count: int) -> int:
    """A small number that decides the structure of the code. Typed code is compiled for each."""
    return len((None,) * count)


def rarely(holds: Any) -> bool:
    """A test whose two sides give results of different types. Typed code takes it to fail."""
    return bool(holds)


def recorded_only() -> None:
    """Typed code refuses a definition that calls this.

    Such a definition gives a derivative, and leaves checks and rounding to the real function.
    """


def is_varied(value: Any) -> bool:
    """In a rule that is `recorded_only`: whether it is itself being differentiated by `value`."""
    return False


def not_natively() -> None:
    """Native code refuses a partial derivative that calls this, such as one of complex numbers."""


def certainly_typed(number: Any) -> None:
    """Typed code refuses a number that may be an integer on one path and a float on another."""

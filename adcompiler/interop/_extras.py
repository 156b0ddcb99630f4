"""The message for an optional library that is missing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needing(extra: str, *packages: str) -> Iterator[None]:
    """Around the imports of `packages`. One that is installed but broken keeps its own error."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in packages:
            raise
        raise ModuleNotFoundError(
            f"adcompiler.interop.{extra} needs `{error.name}`, which comes with the extra "
            f"`adcompiler[{extra}]`. In a clone of adcompiler, run: pip install '.[{extra}]'",
            name=error.name,
        ) from None

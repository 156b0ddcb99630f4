"""Finds the function that `file.py:function` or `package.module:function` names."""

from __future__ import annotations

import contextlib
import difflib
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from adcompiler.api.derivative import Derivative
from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.runtime.errors import ADError, ArgumentError, Location, Obstacle

_MISSING = object()


@dataclass(frozen=True)
class Target:
    module: ModuleType
    path: str  # the attributes that lead from the module to the function
    function: Any
    name: str


@contextlib.contextmanager
def users_errors(what: str, help: str = "") -> Iterator[None]:
    """Turn whatever the user's code raises into one message that names their line."""
    try:
        yield
    except ADError:
        raise
    except SyntaxError as error:
        where = Location(error.filename or "", error.lineno or 1, max((error.offset or 1) - 1, 0))
        in_a_file = os.path.isfile(where.file)
        cause = f"{type(error).__name__}: {error.msg}"
        raise ArgumentError(Obstacle(what, where if in_a_file else None, cause, help)) from None
    except (Exception, SystemExit) as error:
        places = [
            Location(frame.f_code.co_filename, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if is_users(frame.f_globals.get("__name__"))
            and os.path.isfile(frame.f_code.co_filename)
        ]
        if not places and os.environ.get("ADCOMPILER_DEBUG") and not help:
            raise
        cause = f"{type(error).__name__}: {error}"
        raise ArgumentError(Obstacle(what, places[-1] if places else None, cause, help)) from None


def _importing(what: str) -> contextlib.AbstractContextManager[None]:
    help = 'it must import cleanly; keep what a script runs under `if __name__ == "__main__":`.'
    return users_errors(f"cannot import {what}", help)


@contextlib.contextmanager
def _searching(folder: Path) -> Iterator[None]:
    """Imports look in `folder` first, and a script sees none of our arguments."""
    before = sys.path, sys.argv
    sys.path, sys.argv = [str(folder), *sys.path], sys.argv[:1]
    try:
        yield
    finally:
        sys.path, sys.argv = before


@contextlib.contextmanager
def module_at(file: Path) -> Iterator[ModuleType]:
    """The module in `file`, under the name by which its neighbours would import it."""
    if not os.path.isfile(file):
        raise ArgumentError(f"there is no file {file}")
    path = Path(os.path.abspath(file))
    root, names = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, names = root.parent, [root.name, *names]
    name = ".".join(names) or path.stem
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec: Any = importlib.util.spec_from_loader(name, loader)
    module, hidden = importlib.util.module_from_spec(spec), sys.modules.get(name)
    try:
        with _searching(root):
            with _importing(str(file)):
                if len(names) > 1:
                    importlib.import_module(".".join(names[:-1]))
                if len(names) > 1 and name in sys.modules:  # its package has imported it
                    module = sys.modules[name]
                else:
                    sys.modules[name] = module
                    # Not from bytecode, which an edit within the same second leaves in place.
                    exec(loader.source_to_code(path.read_bytes(), str(path)), vars(module))
            yield module
    finally:
        sys.modules.pop(name, None)
        sys.modules.update({name: hidden} if hidden else {})


@contextlib.contextmanager
def _module_named(name: str) -> Iterator[ModuleType]:
    with _searching(Path.cwd()):
        with _importing(f"`{name}`"):
            try:
                module = importlib.import_module(name)
            except ModuleNotFoundError as error:
                if not f"{name}.".startswith(f"{error.name}."):
                    raise
                raise ArgumentError(f"there is no module `{name}`") from None
        yield module


@contextlib.contextmanager
def loaded(text: str) -> Iterator[Target]:
    place, _, path = text.rpartition(":")
    is_name = all(map(str.isidentifier, place.split("."))) and not place.lower().endswith(".py")
    with _module_named(place) if is_name else module_at(Path(os.path.expanduser(place))) as module:
        found: Any = module
        for name in path.split("."):
            with users_errors(f"cannot read `{path}`"):
                member = getattr(found, name, _MISSING)
            if member is _MISSING:
                near = difflib.get_close_matches(name, dir(found), 1)
                hint = f"; did you mean `{near[0]}`?" if near else ""
                raise ArgumentError(f"{place} has no `{path}`{hint}")
            found = member
        if isinstance(found, Derivative) and found.has_taken_the_name():
            found, path = found.primal, f"{path}.primal"
        if not callable(found):
            raise ArgumentError(f"`{path}` in {place} is a {type(found).__name__}, not a function")
        yield Target(module, path, found, name)

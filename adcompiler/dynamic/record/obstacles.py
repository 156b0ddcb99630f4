"""Where in the user's code we are, and the step that stands for a route with no derivative."""

from __future__ import annotations

import itertools
import sys
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

from adcompiler.runtime.errors import ADError, Location, NonDifferentiableError, Obstacle
from adcompiler.runtime.trees import is_foreign, is_installed

HELPERS = "_ad_"  # the free variable by which rewritten code reaches its helpers
_MOST_CALLERS = 10

Site = tuple[tuple[CodeType, int], ...]  # code and instruction of each frame, innermost first

USE_A_RULE = (
    "give it a rule with `adcompiler.pullback_of`, or wrap what it is handed in "
    "`adcompiler.stop_gradient` to treat this term as constant."
)


def is_ours(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "adcompiler"


def is_users(module: str | None) -> bool:
    return not is_foreign(module) and not is_ours(module)


def is_rewritten(code: CodeType) -> bool:
    return any(name.startswith(HELPERS) for name in code.co_freevars)


def here() -> Site:
    """The user's frames in the running derivative or, with none, the line that called it."""
    found: list[tuple[CodeType, int]] = []
    frame: FrameType | None = sys._getframe(1)
    is_own = False  # whether one of them lies outside the published packages
    while frame is not None and (len(found) < _MOST_CALLERS or not is_own):
        if is_users(module := frame.f_globals.get("__name__")):
            inside = is_rewritten(frame.f_code)
            if inside or not found:
                found[_MOST_CALLERS - 1 :] = [(frame.f_code, frame.f_lasti)]
                is_own = is_own or not is_installed(module)
            if not inside:
                break
        frame = frame.f_back
    return tuple(found)


def located(site: Site) -> Location | None:
    where = None
    for code, instruction in reversed(site):
        span = next(itertools.islice(code.co_positions(), instruction // 2, None))
        line, end_line, column, end_column = span
        end = end_column if end_line == line else None
        where = Location(code.co_filename, line or code.co_firstlineno, column or 0, end, where)
    return where


def locate(error: ADError) -> None:
    """Give an error that is only a message, as a library's are, the user's line that it passed."""
    steps, step = [], error.__traceback__
    while step is not None:
        steps += [step] * is_users(step.tb_frame.f_globals.get("__name__"))
        step = step.tb_next
    if steps and all(isinstance(arg, str) for arg in error.args):
        del steps[1 : -_MOST_CALLERS + 1]  # the outermost is sure to be the user's own
        site = tuple((step.tb_frame.f_code, step.tb_lasti) for step in reversed(steps))
        error.args = (Obstacle(str(error), located(site), help=USE_A_RULE),)


@dataclass(frozen=True)
class Reason:
    what: str
    cause: str
    help: str = USE_A_RULE
    error: type[ADError] = NonDifferentiableError

    def at(self, site: Site) -> Obstacle:
        return Obstacle(self.what, located(site), self.cause, self.help)


@dataclass(slots=True)
class Obstructed:
    """`outs` depend on `ins` in a way that we cannot follow: an error if the result needs them.

    With no reason, it only hands on what an earlier obstacle has tainted.
    """

    outs: tuple[Any, ...]
    ins: tuple[Any, ...]
    reason: Reason | None
    site: Site

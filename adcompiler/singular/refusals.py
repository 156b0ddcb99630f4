"""What to tell the user when the slope is lost and cannot be recovered."""

from __future__ import annotations

from adcompiler.runtime.errors import Location, NonDifferentiableError, Obstacle
from adcompiler.singular.neighbours import Outcome
from adcompiler.transforms.conditions import Kind, Sign

MOST_SHOWN = 3

_CLEAR = "If it guards a result that an earlier call kept, clear that first."
_HELP = {
    Kind.SEARCH: "find the root with `scipy.optimize.brentq`, or a minimum with `minimize_scalar`; "
    "or end the search with one step of Newton's method, which carries the slope. To treat the "
    "result as constant, wrap it in `adcompiler.stop_gradient`.",
    Kind.TIE: "if this guards one exact point, return the first terms of a series there, such as "
    f"`1 + x / 2` for `expm1(x) / x`. {_CLEAR}",
    Kind.SMALL: "if this ends an iteration, start that afresh or tighten its tolerance, or use "
    "`scipy.optimize.root`. If it guards a special point, return the first terms of a series "
    f"there. {_CLEAR}",
    Kind.NEAR: "start the iteration afresh or tighten its tolerance, or use `scipy.optimize.root`.",
    Kind.CORNER: "write the formula without `abs` or a square root near this point, as a series.",
    Kind.KEY: f"do not reuse results between calls that are differentiated. {_CLEAR}",
    Kind.BASIS: "use a matrix function such as `scipy.linalg.expm`, `sqrtm` or `polar`, or start "
    "from a matrix of full rank with distinct values.",
    Kind.CHOICE: "start from a point where the entries differ, or the matrix has full rank.",
    Kind.NAN: "`find_nan` on this derivative names the line.",
}
_CAUSES = {
    Outcome.FLAT: "the value moves smoothly with the arguments, but they reach it here only "
    "through comparisons, which have no slope.",
    Outcome.INEXACT: "the steps that ran at this exact point give another slope than those at its "
    "neighbours, and the neighbours are not accurate or repeatable enough to stand in for it.",
}


def error(doubts: list[Sign], outcome: Outcome, site: Location | None) -> NonDifferentiableError:
    blamed = [sign for sign in doubts if (sign.kind is Kind.SEARCH) == (outcome is Outcome.FLAT)]
    by_line = {str(sign.where): sign for sign in reversed(blamed or doubts)}
    obstacles = [
        Obstacle(f"the slope is lost at {kind.value}", where or site, _CAUSES[outcome], _HELP[kind])
        for kind, where in reversed(by_line.values())
    ]
    return NonDifferentiableError(*obstacles[:MOST_SHOWN])


def warning(doubts: list[Sign], obstacle: str, site: Location | None) -> str:
    kind, where = doubts[0]
    return (
        f"{where or site}: the slope may be lost at {kind.value}. That cannot be confirmed by "
        f"running the function again, since {obstacle}."
    )

"""What to write in place of a line that keeps code from being compiled."""

from __future__ import annotations

import re
from collections.abc import Iterator

from adcompiler.runtime.errors import Location
from adcompiler.runtime.trees import is_installed_file

# By the first pattern that the description of an obstacle holds.
_ADVICE = {
    r"Series|DataFrame": "take `.to_numpy()` of a table before it meets a varied value.",
    r"passes through a call": "give that function a rule with `adcompiler.pullback_of`, or hand it "
    "`adcompiler.stop_gradient(...)` if no derivative is meant to pass.",
    r"outlives the call": "return the value beside the result, with `has_aux=True`.",
    r"recursion": "have the function take and return only numbers and arrays, or write a loop.",
    r"a variable (that is|whose kind)|differs from path": "give the variable one kind on every "
    "path, such as `np.zeros(3)` before a loop that adds vectors to it.",
    r"differ in kind|different kinds|unknown length": "keep items of one kind in a list, or fill "
    "an array of the final size.",
    r"only some paths share|shared": "keep these numbers in arrays, and refer to them by index.",
    r"iterator|generator|`next`": "make a list of the items first, and index it.",
    r"a dict's key|a key that|a set": "use integers or a few fixed names as keys, or an array.",
    r"known only at run time": "make it an argument, a global or a literal.",
    r"handler|floating-point errors": "test the condition with `if`, rather than catch the error.",
    r"this kind of statement|an import": "move it out of the function.",
    r"nested more than|inlines to more than": "move the inner part into a helper of its own.",
    r"these arguments|with such|order=": "leave out the options that you do not need.",
    r"this call to|a value of type|of such values|the attribute": "do this before or after the "
    "loops, which then compile by themselves; or give the function a rule with "
    "`adcompiler.pullback_of`.",
}
_OTHERWISE = "move this line out of the loops, which then compile by themselves."


def advice(what: str) -> str:
    return next((text for words, text in _ADVICE.items() if re.search(words, what)), _OTHERWISE)


def calls_to(where: Location | None) -> Iterator[Location]:
    while where is not None:
        yield where
        where = where.caller


def users_line(where: Location | None) -> Location | None:
    """The innermost of the lines that lead here which is not a published package's."""
    return next((line for line in calls_to(where) if not is_installed_file(line.file)), where)

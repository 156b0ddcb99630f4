"""`print`, `activity` and `check`. Each returns its output, or raises an `ADError`."""

from __future__ import annotations

import contextlib
import re
import textwrap
from argparse import Namespace

from adcompiler.api import checking
from adcompiler.api.derivative import Derivative
from adcompiler.api.transforms import ValueAndGradient, ValueAndPushforward
from adcompiler.cli import listing
from adcompiler.cli.samples import Sample
from adcompiler.cli.targets import Target
from adcompiler.driver.arguments import Parameter
from adcompiler.driver.choosing import may_be_an_error
from adcompiler.driver.recorded import definition_site
from adcompiler.export import module, searches, signature, spelling, standalone
from adcompiler.inspection import obstacles, watching
from adcompiler.inspection.display import Code
from adcompiler.ir.nodes import NotTyped
from adcompiler.runtime.errors import ADError, ArgumentError, Obstacle, UnsupportedError
from adcompiler.runtime.saved import described

MOST_ROWS = 20
_ARGUMENT = re.compile(r"^argument (\d+|'\w+')")


def _assumptions(derivative: Derivative, sample: Sample) -> tuple[str, str]:
    """The names in `wrt`, and a sentence on the type of each parameter."""
    parameters, wrt = signature.parameters_of(derivative, sample.args, sample.kwargs)
    rows: dict[str, list[str]] = {}
    for p in parameters:
        origin = sample.origins.get(p.name) or sample.origins.get(p.name.rstrip("_"))
        origin = origin or (
            "its default" if p.default is not Parameter.empty or sample.is_invented else "--args"
        )
        rows.setdefault(origin, []).append(f"{p.name}: {described(p.value)}")
    assumed = (f"{', '.join(types)}, from {origin}" for origin, types in rows.items())
    return ", ".join(p.name for p in wrt), f"Assumed types: {'; '.join(assumed)}."


def _docstring(title: str, *sentences: str) -> str:
    text = "\n".join([textwrap.fill(title, 96), "", *(textwrap.fill(s, 99) for s in sentences)])
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return (
        '"""' + "".join(c if c.isprintable() or c == "\n" else "?" for c in escaped) + '\n"""\n\n'
    )


def printed(target: Target, sample: Sample, options: Namespace) -> Code:
    is_forward = options.mode == "forward"
    transform = ValueAndPushforward if is_forward else ValueAndGradient
    derivative = transform(target.function, options.wrt, backend="numpy")
    wrt, assumed = _assumptions(derivative, sample)
    what = "tangent" if is_forward else "gradient"
    title = f"The value and {what} of `{target.name}` by {wrt}. Written by adcompiler."
    try:
        text = _typed(target, derivative, sample, options)
    except NotTyped as refusal:
        text = _untyped(target, derivative, sample, options, refusal)
        return Code(_docstring(title, assumed, watching.DYNAMIC) + text)
    if options.standalone:
        text = standalone.inlined(text)
    stale = "code, or a global that it reads," if options.standalone else "code"
    again = f"Print it again when the function's {stale} changes."
    return Code(_docstring(title, assumed, again) + text)


def _typed(target: Target, derivative: Derivative, sample: Sample, options: Namespace) -> str:
    def written(delegates: bool) -> str:
        found = signature.traced(derivative, sample.args, sample.kwargs, native, delegates)
        # A loop might never end on invented arguments. Some options have no dynamic form.
        if not sample.is_invented and not native and not options.standalone:
            module.require_answer(found)
        home = target.module.__name__
        text = module.text(derivative, found, home, target.path, target.name, options.standalone)
        if not sample.is_invented:  # last, as the call may change the globals
            searches.require_slope(derivative, found, sample.args, sample.kwargs)
        elif suspects := searches.suspects(found):
            what = "this test may steer a bracketing search, whose steps have no slope"
            help = "pass --args, so that one call can tell."
            raise ArgumentError(Obstacle(what, suspects[0].where, help=help))
        return text

    if not (native := options.backend == "numba") and not options.standalone:
        with contextlib.suppress(NotTyped):  # such as an inner derivative through a library call
            return written(delegates=True)
    return written(delegates=False)


def _untyped(
    target: Target, derivative: Derivative, sample: Sample, options: Namespace, refusal: NotTyped
) -> str:
    """The dynamic path's source. Its one run raises whatever is wrong with the function."""
    args, kwargs = tuple(sample.args), sample.kwargs
    if options.backend == "numba" and not may_be_an_error(refusal):
        raise _for_the_command_line(obstacles.unsupported(derivative, refusal, args, kwargs))
    home = target.module.__name__
    text = watching.dynamic_source(derivative, args, kwargs, home, target.path, target.name)
    text = module.with_format(text)
    if options.backend == "numba":
        raise _for_the_command_line(obstacles.unsupported(derivative, refusal, args, kwargs))
    if options.standalone:
        where = refusal.obstacle.where or definition_site(target.function)
        what = f"a standalone module cannot hold {refusal.obstacle.what}"
        help = "leave out --standalone, or try --backend numba, which can hold more."
        raise UnsupportedError(Obstacle(what, where, help=help))
    spelling.require_importable(home)
    return text


def _for_the_command_line(error: UnsupportedError) -> UnsupportedError:
    help = "use --backend numpy."
    return UnsupportedError(*(Obstacle(o.what, o.where, o.cause, help) for o in error.args))


def activity(target: Target, sample: Sample, options: Namespace) -> str:
    derivative = ValueAndPushforward(target.function, options.wrt, backend="numpy")
    wrt, assumed = _assumptions(derivative, sample)
    heading = [f"Activity of `{target.name}` by {wrt}. {assumed}"]
    return "\n".join([*heading, *listing.rows(derivative, sample)]) + "\n"


def checked(target: Target, sample: Sample, options: Namespace) -> str:
    args, kwargs = tuple(sample.args), sample.kwargs
    found = [*checking.comparisons(target.function, args, kwargs, options.wrt, options.backend)]
    if not found:
        raise ADError("there is nothing to compare: the arguments in --wrt hold no numbers")
    parameters, _ = signature.parameters_of(
        ValueAndGradient(target.function, options.wrt), args, kwargs
    )
    names = {f"argument {key!r}": p.name for p in parameters for key in (p.key, p.name)}
    found = [
        row._replace(entry=_ARGUMENT.sub(lambda m: names.get(m[0], m[0]), row.entry))
        for row in found
    ]
    worst = sorted(found, key=lambda row: -row.misfit)[:MOST_ROWS]
    width = max(len("entry"), *(len(row.entry) for row in worst))
    rows = [f"{'entry':{width}}  {'derivative':>17}  {'finite differences':>18}"]
    for row in filter(worst.__contains__, found):
        verdict = "  differs" if row.misfit > 1 else ""
        rows.append(f"{row.entry:{width}}  {row.derivative:17.10g}  {row.estimate:18.10g}{verdict}")
    if worst[0].misfit > 1:
        raise ADError("\n".join([str(worst[0]), *rows]))
    shown = f"; these are the {MOST_ROWS} that agree least" * (len(found) > MOST_ROWS)
    return "\n".join([*rows, f"ok: {len(found)} of {len(found)} comparisons agree{shown}"]) + "\n"

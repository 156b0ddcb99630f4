"""Runs each file below `golden/` through `filecheck`, in this process.

A file has one or more lines like these. `%s` is the file itself.

    # RUN: adcompiler print %s:f --wrt x,w --args 'np.ones(9), 0.5' | filecheck %s
    # RUN: not adcompiler print %s:g | filecheck %s --check-prefix=ERROR
    # RUN: source gradient(f, backend="numba", memory_limit="1MB") @ np.ones(9), 5 | filecheck %s
    # RUN: explain gradient(f, wrt=(0, 1), backend="numpy") @ np.ones(9), 5 | filecheck %s

`adcompiler` is the command line. After `not` it must exit with status 1, and its standard error is
checked. `print` gives the cautious variant, which assumes nothing about sizes and indices.

`source` and `explain` check `d.source(...)` and `d.explain(...)`. Before the ` @ ` comes the
derivative `d`, and after it the arguments; both are evaluated in the file, with the names of
`adcompiler` at hand. That is the module which really runs: the fast variant, specialised on tiny
axes, with checkpoints if such arguments need them to stay within `memory_limit`.

Whatever `print`, `source` or `explain` shows is also run, and compared with central differences of
the plain function along a random direction. `print` needs `--args` for that, or else it is run on
the arguments that it assumed.
"""

import contextlib
import copy
import io
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options

import adcompiler as ad
from adcompiler import cli
from adcompiler.cli import samples, targets
from adcompiler.driver.arguments import as_floats, bind

GOLDEN = Path(__file__).parent
RUN = re.compile(r"^# RUN: (.*) \| filecheck %s(.*)$", re.MULTILINE)


def run_file(file, folder):
    text = file.read_text(encoding="utf-8")
    runs = RUN.findall(text)
    assert runs and len(runs) == text.count("# RUN:"), "a RUN line is missing or malformed"
    for command, options in runs:
        kind, _, rest = command.partition(" ")
        if kind in ("source", "explain"):
            output = shown_by_method(file, kind, *rest.split(" @ ", 1))
        else:
            output = shown_by_command(file, shlex.split(command), folder)
        (folder / "output").write_text(output, encoding="utf-8")
        argv = ["filecheck", str(file), "--input-file", str(folder / "output")]
        status = Matcher.from_opts(parse_argv_options([*argv, *shlex.split(options)])).run()
        assert status == 0, f"filecheck failed on:\n{output}"


def shown_by_command(file, words, folder):
    fails = words[0] == "not"
    program, *argv = (word.replace("%s", str(file)) for word in words[fails:])
    assert program == "adcompiler"
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = cli.main(argv)
    assert status == fails, err.getvalue()
    if argv[0] == "print" and not fails:
        check_printed(cli.parser().parse_args(argv), out.getvalue(), folder / "printed.py")
    return (err if fails else out).getvalue()


def check_printed(options, text, file):
    file.write_text(text, encoding="utf-8")
    with targets.loaded(options.target) as target:
        sample = samples.chosen(target, options.args)
        suffix = {"reverse": "grad", "forward": "jvp"}[options.mode]
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, "printed", module := type(sys)("printed"))
            vars(module).update(__file__=str(file), __cached_on_disk__=False)
            exec(compile(text, str(file), "exec"), vars(module))
            printed = getattr(module, f"{target.name}_{suffix}")
            transform = "value_and_gradient" if suffix == "grad" else "value_and_pushforward"
            compare(printed, transform, target.function, options.wrt, sample.args, sample.kwargs)


def shown_by_method(file, method, derivative, arguments):
    with targets.module_at(file) as module:
        scope = {"np": np, **{name: getattr(ad, name) for name in ad.__all__}, **vars(module)}
        d = eval(derivative, scope)
        args, kwargs = eval(f"(lambda *args, **kwargs: (args, kwargs))({arguments})", scope)
        text = getattr(d, method)(*args, **kwargs)
        kwargs.pop("tangent", None)
        compare(d, d.transform, d.primal, d.wrt, args, kwargs)
    return text


def compare(d, transform, fn, wrt, args, kwargs):
    """`d` against central differences of `fn`, along one random direction."""
    arguments = bind(fn, wrt, tuple(args), kwargs)
    chosen = list(map(as_floats, arguments.chosen(), arguments.keys))
    point, unflatten = ad.flatten(chosen)
    v = np.random.default_rng(0).uniform(0.5, 1.5, point.size)
    tangent = tuple(unflatten(v)) if isinstance(wrt, tuple) else unflatten(v)[0]

    def at(function, step, **more):
        args, kwargs = copy.deepcopy(arguments.with_chosen(unflatten(point + step * v)))
        return function(*args, **kwargs, **more)

    def flat(value):
        return ad.flatten(value)[0]

    def slope(function, h=1e-6):
        return (flat(at(function, h)) - flat(at(function, -h))) / (2 * h)

    if transform == "hvp":
        got, want = flat(at(d, 0, tangent=tangent)), slope(ad.gradient(fn, wrt, backend="numpy"))
    elif transform == "gradient":
        got, want = flat(at(d, 0)) @ v, slope(fn)
    else:
        is_forward = {"value_and_gradient": False, "value_and_pushforward": True}[transform]
        value, derivative = at(d, 0, tangent=tangent) if is_forward else at(d, 0)
        np.testing.assert_allclose(flat(value), flat(at(fn, 0)), rtol=1e-10)
        got, want = flat(derivative) if is_forward else flat(derivative) @ v, slope(fn)
    assert np.any(want), "a derivative of zero shows nothing"
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-7 * np.abs(want).max())


@pytest.mark.parametrize(
    "file", sorted(GOLDEN.glob("*/*.py")), ids=lambda file: str(file.relative_to(GOLDEN))
)
def test_golden(file, tmp_path):
    run_file(file, tmp_path)


SQUARE = """\
# RUN: adcompiler print %s:f | filecheck %s
def f(x):
    return x * x
# {}: def f_grad({}):
"""


def test_a_wrong_check_fails(tmp_path):
    (file := tmp_path / "square.py").write_text(SQUARE.format("CHECK", "x"))
    run_file(file, tmp_path)
    file.write_text(SQUARE.format("CHECK", "y"))
    with pytest.raises(AssertionError, match="filecheck failed"):
        run_file(file, tmp_path)


def test_a_wrong_derivative_fails():
    with pytest.raises(AssertionError, match="Not equal"):
        compare(lambda x: 2.001 * x, "gradient", lambda x: x * x, 0, [3.0], {})

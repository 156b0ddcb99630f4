"""The command line, and the modules that it prints."""

import ast
import io
import os
import re
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler import cli
from adcompiler.inspection import display

MODEL = """
    from dataclasses import dataclass

    import numpy as np

    import adcompiler as ad

    print("importing")
    RATE, SIGN, WORK = 2.0, "+", np.zeros(2)
    HEAD, abs, TEXT = WORK[:1], 3.0, "\\"\\"\\" \\\\ \\n\\u2028 import os  # '"

    @dataclass
    class Spring:
        k: float
        rest: np.ndarray
        power: int = 2

    def energy(x, k):
        total = 0.0
        for i in range(len(x)):
            total += k * x[i] * x[i]
        return total

    def potential(spring, x, extra=1.0, *, negate=False):
        value = RATE * extra * spring.k * np.sum((x - spring.rest) ** spring.power)
        return -value if negate or SIGN == "-" else value

    def along_axis(a, axis):
        return np.sum(np.sum(a, axis=axis) ** 2)

    def overwrite(a, b):
        a[0] = b[0] * b[1]
        return a[0] * b[0]

    def remember(x):
        WORK[0] += 1.0
        return WORK[0] * x

    def through_a_view(x):
        HEAD[0] = 3.0
        return WORK[0] * x

    def quoting(x, text=TEXT):
        assert x < 9, TEXT
        return abs * np.abs(x) if text == TEXT else x  # coding: ascii \"\"\"

    def power(x, n):
        return x * power(x, n - 1) if n else 1.0

    def scaled_by(k):
        return lambda x: k * x * x

    closure = scaled_by(3.0)

    def split(x):
        return {"square": x * x, "rest": (x.sum(), 3)}

    def apply(x, g):
        return g(x) * x

    def clashing(np, saved, model):
        return RATE * np * saved * model

    def picky(x):
        if x[0] < 5:
            raise ValueError("too small")
        return float(str(x[0]))

    @ad.gradient
    def decorated(x):
        return x * x * x

    @ad.custom_gradient
    def wrong(x):
        return x * x, lambda d: 3.0 * x * d
"""


@pytest.fixture
def model(module_from, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return module_from(MODEL)


@pytest.fixture
def run(model, capsys):
    def command(*argv, status=0):
        capsys.readouterr()
        assert cli.main(argv) == status, capsys.readouterr().err
        out, err = capsys.readouterr()
        assert not (status and out)
        return err if status else out

    return command


@pytest.fixture
def printed(run, module_from):
    return lambda name, *more: module_from(run("print", f"model.py:{name}", *more), "printed")


X = np.array([1.0, 2.0])


def test_other_types_are_converted_or_refused(printed):
    energy_grad = printed("energy", "--wrt", "k,x").energy_grad
    value, (d_k, d_x) = energy_grad(np.array([1.0, 9.0, 2.0])[::2], k=3)
    assert (value, d_k, d_x.tolist()) == (15.0, 5.0, [6.0, 12.0])
    for x in (X.astype(int), X.astype(np.float32), np.ones((2, 2)), np.ma.array(X), 1.0):
        with pytest.raises(TypeError, match=r"`x` must be float64\[:\]"):
            energy_grad(x, 3.0)
    with pytest.raises(TypeError, match="`k` must be float"):
        energy_grad(X, X)


def test_records_defaults_and_globals(printed, model):
    grad = printed("potential", "--args", "Spring(1.0, np.ones(2)), np.ones(2)").potential_grad
    spring = model.Spring(3.0, np.array([0.0, 1.0]))
    value, d = grad(spring, X)
    assert (value, type(d), d.k, d.power) == (12.0, model.Spring, 4.0, None)
    assert d.rest.tolist() == [-12.0, -12.0]
    model.RATE = 1.0
    assert grad(spring, X, extra=10.0)[0] == 60.0
    with pytest.raises(TypeError, match="negate is False"):
        grad(spring, X, negate=True)
    with pytest.raises(TypeError, match=r"isinstance\(spring.k, float\)"):
        grad(model.Spring(3, X), X)
    model.SIGN = "-"
    with pytest.raises(TypeError, match="model.SIGN == '\\+'"):
        grad(spring, X)


def test_specialised_value_is_checked(printed):
    grad = printed("along_axis", "--args", "np.ones((2, 2)), 0").along_axis_grad
    assert_allclose(grad(np.ones((3, 4)), 0)[1], 6.0)
    with pytest.raises(TypeError, match="axis == 0"):
        grad(np.ones((3, 4)), 1)


def test_function_argument_is_checked(printed):
    grad = printed("apply", "--args", "1.0, np.exp").apply_grad
    assert_allclose(grad(1.0, np.exp), (np.e, 2 * np.e))
    with pytest.raises(TypeError, match="g is np.exp"):
        grad(1.0, np.sin)


def test_written_argument_is_kept_and_may_not_alias(printed):
    grad, a = printed("overwrite", "--wrt", "b").overwrite_grad, np.zeros(2)
    assert grad(a, X)[1].tolist() == [4.0, 1.0] and not a.any()
    with pytest.raises(ValueError, match="shares memory"):
        grad(a, a)


def test_global_array_is_written_once(printed, model):
    grad = printed("remember").remember_grad
    assert [grad(2.0), grad(2.0), model.WORK[0]] == [(2.0, 1.0), (4.0, 2.0), 2.0]


def test_long_list(printed):
    x, options = [float(k) for k in range(50)], ["--args", "[1.0] * 40, 1.0"]
    assert printed("energy", *options).energy_grad(x, 1.0)[1] == [2 * v for v in x]
    jvp = printed("energy", "--mode", "forward", *options).energy_jvp
    assert jvp(x, 1.0, tangent=[1.0] * 50)[1] == 2 * sum(x)


def test_forward_mode_with_a_structured_result(printed):
    jvp = printed("split", "--mode", "forward").split_jvp
    value, tangent = jvp(X, tangent=[1, 3])
    assert value["rest"] == (3.0, 3) and tangent["rest"] == (4.0, None)
    assert tangent["square"].tolist() == [2.0, 12.0]
    with pytest.raises(ad.ArgumentError, match="tangent must have shape"):
        jvp(X, tangent=np.ones(1))


def test_parameters_may_have_any_name(printed):
    assert printed("clashing", "--wrt", "model").clashing_grad(1.0, 2.0, 3.0) == (12.0, 4.0)


@pytest.mark.parametrize("options", [[], ["--standalone"]])
def test_text_stays_text_and_a_global_hides_no_builtin(printed, options):
    grad = printed("quoting", *options).quoting_grad
    assert grad(-2.0) == (6.0, -3.0)
    with pytest.raises(TypeError, match="text =="):
        grad(2.0, "")


def test_closure_is_found_by_the_name_of_the_target(printed):
    module = printed("closure")
    assert module.closure_grad(2.0) == (12.0, 12.0) and not hasattr(module, "adcompiler")


def test_file_whose_name_is_no_identifier(run, module_from):
    module_from(MODEL, "01-model")
    text = run("print", "01-model.py:power", "--args", "1.0, 2")
    assert module_from(text, "printed").power_grad(2.0, 3) == (8.0, 12.0)


def test_standalone_refuses_a_written_global_that_has_a_view(run):
    assert "shares memory" in run("print", "model.py:through_a_view", "--standalone", status=1)


def test_decorated_target_stands_for_its_primal(printed):
    assert printed("decorated").decorated_grad(2.0) == (8.0, 12.0)


@pytest.mark.parametrize("target", ["numpy", "numba"])
def test_standalone_runs_without_us_and_without_the_model(run, tmp_path, target):
    options = ["--args", "Spring(1.0, np.ones(2)), np.ones(2)", "--backend", target]
    text = run("print", "model.py:potential", "--standalone", *options)
    imports = [n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Import | ast.ImportFrom)]
    names = {getattr(n, "module", None) or alias.name for n in imports for alias in n.names}
    assert {name.split(".")[0] for name in names} <= {
        "numpy",
        "scipy",
        "numba",
        *sys.stdlib_module_names,
    }
    (tmp_path / "alone.py").write_text(text, encoding="utf-8")
    script = """
        import sys
        sys.modules.update(adcompiler=None, model=None)
        import numpy as np, alone
        class Spring:
            def __init__(self):
                self.k, self.rest, self.power = 3.0, np.array([0.0, 1.0]), 2
        value, d = alone.potential_grad(Spring(), np.array([1.0, 2.0]))
        print(value, d.k, d.rest)
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True)
    assert done.stdout.split() == b"12.0 4.0 [-12. -12.]".split(), done.stderr.decode()


def test_same_bytes_in_every_process_and_for_either_spelling(run):
    options = [
        "--args",
        "Spring(1.0, np.ones(2)), np.ones(2)",
        "--backend",
        "numba",
        "--standalone",
    ]
    command = [sys.executable, "-m", "adcompiler", "print", "model:potential", *options]
    env = os.environ | {"PYTHONHASHSEED": "7"}
    done = subprocess.run(command, env=env, capture_output=True, check=True)
    assert done.stdout.decode() == run("print", "model.py:potential", *options)
    assert done.stderr.strip() == b"importing"


def test_file_inside_a_package(run, tmp_path, monkeypatch):
    (package := tmp_path / "physics").mkdir()
    (package / "__init__.py").write_text("G = 9.8\n")
    (package / "fall.py").write_text("from . import G\ndef drop(t):\n    return G * t * t\n")
    assert "import physics.fall as fall" in run("print", "physics/fall.py:drop")
    del sys.modules["physics"]


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["print", "absent.py:f"], "there is no file absent.py"),
        (["print", "absent.module:f"], "there is no module `absent.module`"),
        (["print", "model.py:enrgy"], "did you mean `energy`"),
        (["print", "model.py:RATE"], "is a float, not a function"),
        (["print", "syntax.py:f"], "syntax.py:1:6: error: cannot import"),
        (["print", "script.py:f"], "script.py:2:1: error: cannot import"),
        (["activity", "model.py:energy", "--wrt", "z"], "whose parameters are x, k"),
        (["print", "model.py:energy", "--args", "np.ones(2)"], "missing a required argument: 'k'"),
        (["print", "model.py:energy", "--args", "nothing, 1"], "NameError"),
        (["print", "model.py:energy", "--args", "1 +"], "SyntaxError"),
        (["print", "model.py:energy", "--args", "'text', 1"], "a str with no floats"),
        (["print", "model.py:picky"], "pass real ones with --args"),
        (["check", "model.py:picky", "--args", "np.ones(1)"], "ValueError: too small"),
    ],
)
def test_bad_input_gets_one_message(run, tmp_path, argv, message):
    (tmp_path / "syntax.py").write_text("def f(x:\n")
    (tmp_path / "script.py").write_text("import sys\nsys.exit(0)\n")
    text = run(*argv, status=1)
    assert message in text and text.count("error: ") == 1 and "Traceback" not in text


@pytest.mark.parametrize(
    "argv", [[], ["print", "model.py"], ["check", "m.py:f"], ["print", "m.py:f", "--wrt", "x y"]]
)
def test_bad_usage(argv):
    with pytest.raises(SystemExit, match="2"):
        cli.main(argv)


def test_check(run):
    options = ["--args", "np.array([1.0, 2.0]), -3.0", "--wrt", "x,k", "--backend", "numpy"]
    rows = [row.split() for row in run("check", "model.py:energy", *options).splitlines()]
    assert rows[1:4] == [["x[0]", "-6", "-6"], ["x[1]", "-12", "-12"], ["k", "5", "5"]]
    message = run("check", "model.py:wrong", "--args", "-2.0", status=1)
    assert re.search(r"the derivative by \w+ is -6.0, but finite differences give -[34]\.", message)


def test_cache(run, model, tmp_path, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_CACHE", str(folder := tmp_path / "cache"))
    ad.gradient(model.clashing, backend="numpy")(1.0, 2.0, 3.0)
    (folder / "notes.py").touch()
    assert f"{folder}\nentries: 1\n" in run("cache", "info")
    run("cache", "clear")
    assert [file.name for file in folder.iterdir()] == ["notes.py"]


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_colour_only_on_a_terminal(run, monkeypatch):
    plain = run("print", "model.py:energy")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(sys, "stdout", terminal := Terminal())
    cli.main(["print", "model.py:energy"])
    assert terminal.getvalue() != plain == re.sub("\x1b\\[\\d+m", "", terminal.getvalue())
    monkeypatch.setenv("NO_COLOR", "1")
    assert display.for_stream("error: x", terminal) == "error: x"

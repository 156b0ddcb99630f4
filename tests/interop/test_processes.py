"""What shows only in another process: pickles, notebooks, and optional libraries."""

import os
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import adcompiler as ad


@pytest.fixture
def python(tmp_path):
    def run(script):
        (file := tmp_path / "script.py").write_text(textwrap.dedent(script))
        env = os.environ | {"IPYTHONDIR": str(tmp_path)}
        command = [sys.executable, str(file)]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run


def orbit(x):
    for i in range(1, len(x)):
        x[i] = np.sin(x[i] * x[i - 1])
    return x[-1]


@pytest.mark.parametrize(("transform", "backend"), [(ad.gradient, "numba"), (ad.hessian, "numpy")])
def test_compiled_state_stays_out_of_a_pickle(transform, backend):
    d, x = transform(orbit, backend=backend), np.array([0.3, 0.8, 1.1])
    size = len(pickle.dumps(d))
    expected = d(x)
    assert len(pickled := pickle.dumps(d)) == size
    assert_array_equal(pickle.loads(pickled)(x), expected)


def test_pickle_brings_rules_from_another_module(python, tmp_path):
    (tmp_path / "steps.py").write_text("def rounded(x):\n    return float(round(x))\n")
    (tmp_path / "slopes.py").write_text(
        "import adcompiler as ad, steps\nad.pullback_of(steps.rounded)(lambda d, y, x: 2 * d)\n"
    )
    python("""
        import pathlib, pickle, adcompiler as ad, slopes, steps
        pathlib.Path("d.pkl").write_bytes(pickle.dumps(ad.gradient(steps.rounded)))
    """)
    assert python("import pickle; print(pickle.load(open('d.pkl', 'rb'))(1.2))") == ["2.0"]


def test_notebook_cells_are_redefined_and_shipped_with_their_rules(python):
    pytest.importorskip("IPython")
    pytest.importorskip("cloudpickle")
    printed = python("""
        from IPython.core.interactiveshell import InteractiveShell
        for cell in [
            "import pathlib, cloudpickle, numpy as np, adcompiler as ad",
            "@ad.pullback_of(np.rint)\\ndef _(d_y, y, x):\\n    return d_y",
            "def g(x):\\n    return x * x",
            "@ad.gradient\\ndef d(x):\\n    return 2 * g(np.rint(x))",
            "print(d(3.1))",
            "def g(x):\\n    return x * x * x",
            "print(d(3.1)); n = pathlib.Path('d.pkl').write_bytes(cloudpickle.dumps(d))",
        ]:
            InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
    """)
    assert printed == ["12.0", "54.0"]
    assert python("import pickle; print(pickle.load(open('d.pkl', 'rb'))(1.1))") == ["6.0"]


def test_optional_libraries_are_not_imported_and_a_missing_one_names_its_extra(python):
    imported, *messages = python("""
        import importlib, sys
        import adcompiler.interop
        optional = {"torch", "jax", "dask", "distributed", "cloudpickle", "pandas", "numba"}
        print(optional & sys.modules.keys())
        sys.modules.update(dict.fromkeys(optional))
        for extra in ["torch", "jax", "dask"]:
            try:
                importlib.import_module(f"adcompiler.interop.{extra}")
            except ImportError as error:
                print(error)
    """)
    assert imported == "set()"
    for extra, message in zip(["torch", "jax", "dask"], messages, strict=True):
        assert f"adcompiler[{extra}]" in message

"""Each example runs as a script, and asserts for itself that it found what is true."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
NEEDS = {
    "posterior_sampling": "nutpie",
    "torch_simulator": "torch",
    "wave_inversion_dask": "distributed",
    "wave_inversion": "matplotlib",
}


@pytest.mark.parametrize("name", [*sorted(f.stem for f in EXAMPLES.glob("*.py")), "gmm/fit"])
def test_example(name, tmp_path):
    if name in NEEDS:
        pytest.importorskip(NEEDS[name])
    pictures = [tmp_path / "speed.png"] if name == "wave_inversion" else []
    command = [sys.executable, EXAMPLES / f"{name}.py", *pictures]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout, done.stderr
    assert all(picture.read_bytes().startswith(b"\x89PNG") for picture in pictures)

"""Programs from many fields, each written with no regard to what the compiler supports."""

import runpy
from pathlib import Path

import adcompiler as ad
import pytest
from typed_calls import typed_call

PROGRAMS = sorted((Path(__file__).parents[1] / "programs").glob("*.py"))
NOT_NATIVE = """
    bigram_smoothing cell_tissue coffee_extraction forest_gaps gait_cycle mesh_fairing ore_kriging
    queue_network rocket_staging roll_calls room_reverb stellar_structure tide_gauge tight_binding
    tokamak_profile
""".split()


@pytest.mark.parametrize("file", PROGRAMS, ids=lambda file: file.stem)
def test_program(file):
    """Native code is traced but not compiled, which would take minutes."""
    program = runpy.run_path(str(file))
    ad.check_gradient(program["loss"], *program["ARGUMENTS"], backend="numpy")
    if file.stem not in NOT_NATIVE:
        assert typed_call(program["loss"], program["ARGUMENTS"], "numba").wrt

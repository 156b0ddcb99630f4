from adcompiler import cache

TEXT = """
import numpy as np
from adcompiler.runtime.native import kernel, new_list, put, zeros

@kernel
def run(index: int) -> (float, float):
    tape = new_list(np.float64)
    put(tape, index, 1.0)
    after = zeros(np.float64, 100)
    return tape[index], after[0]
"""


def test_a_tape_whose_first_entry_comes_late_has_room_for_it():
    assert cache.load(TEXT, "late").run(40) == (1.0, 0.0)

"""Each pass handles every operation that the table declares for it, and raises for any other."""

import numpy as np
import pytest

from adcompiler.emit import for_numba, for_numpy
from adcompiler.ir import operations
from adcompiler.ir.nodes import Block, Op, Var
from adcompiler.ir.operations import Derivative, Effect, InvalidIR, Operation, Stage, named
from adcompiler.ir.types import FLOAT
from adcompiler.ir.verify import verify
from adcompiler.lower import lower
from adcompiler.lower.function import HANDLERS
from adcompiler.transforms import adjoints
from adcompiler.transforms.forward import TANGENTS, forward
from adcompiler.transforms.reverse import reverse


def test_every_derivative_has_its_handlers():
    moves = named(lambda op: op.derivative in (Derivative.OWN, Derivative.LINEAR))
    # The one is a view, whose shadow is viewed alike. The other only hands a result to Python.
    assert set(moves) - {"data", "export"} == {*adjoints.RESULTS, *adjoints.WRITES}
    own = named(
        lambda op: (
            op.derivative in (Derivative.OWN, Derivative.BLANK) and op.effect is not Effect.WRITES
        )
    )
    assert set(own) == {"map", *TANGENTS}


def test_every_traced_operation_is_lowered():
    assert set(named(lambda op: Stage.TRACED in op.stages)) <= set(HANDLERS)


def applying(name, attr=None):
    x, y = Var(FLOAT, "x"), Var(FLOAT, "y")
    return Block([x], [Op(name, (x,), (y,), attr)], [y])


PASSES = {
    "reverse": lambda f: reverse(f, f.params, native=False),
    "forward": lambda f: forward(f, f.params, slice(1), native=False),
    "lower": lambda f: lower(f, cautious=False),
    "numpy": lambda f: for_numpy.module(f, "f", [(1, True)]),
    "numba": lambda f: for_numba.module(f, "f", [(1, True)]),
}


@pytest.mark.parametrize("run", PASSES.values(), ids=PASSES)
def test_an_operation_with_no_handler_raises(run, monkeypatch):
    novel = Operation("novel", "x", Effect.NONE, Derivative.OWN, operations.ALL)
    monkeypatch.setitem(operations.OPERATIONS, "novel", novel)
    with pytest.raises(InvalidIR, match="`novel`"):
        run(applying("novel"))


def test_verifier_rejects_an_undeclared_operation_and_a_wrong_attribute():
    verify(applying("map", np.sin))
    with pytest.raises(InvalidIR, match="not an operation"):
        verify(applying("novel"))
    with pytest.raises(InvalidIR, match="attribute"):
        verify(applying("map", "sin"))

"""Calls that go by the typed path or fail, where the public interface would fall back."""

import numpy as np

import adcompiler as ad
from adcompiler.ir.nodes import NotTyped


def typed_call(f, args, backend, wrt=0):
    d = ad.value_and_gradient(f, wrt, backend=backend)
    call = d.compiler.prepared(d.compiler.targets[0], args, {}, d.inputs_of)[0]
    if isinstance(call, NotTyped):
        raise call
    return call


def differences(f, args, step=1e-6):
    """Central differences by the first argument, a vector."""
    x, *rest = args
    return [(f(x + h, *rest) - f(x - h, *rest)) / (2 * step) for h in step * np.eye(len(x))]

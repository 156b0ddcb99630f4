"""How a sample is written: some functions, a way to call one, and the arguments to vary."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.rules.registry import _key


@dataclass(frozen=True)
class Sample:
    call: Callable[..., Any]  # takes the function under test, then the varied arguments
    args: tuple[Any, ...]
    rtol: float

    def __str__(self):
        code = self.call.__code__
        shapes = ", ".join(str(np.shape(arg)) for arg in self.args)
        return f"{code.co_filename}:{code.co_firstlineno} with {shapes}"


SAMPLES: dict[Any, list[Sample]] = {}

_rng = np.random.default_rng(0)


def plainly(f, *args):
    return f(*args)


def sample(functions, *args, rtol=1e-6):
    """Without a callable first among `args`, each function is called on them as they are."""
    call, args = (args[0], args[1:]) if callable(args[0]) else (plainly, args)
    for function in functions if isinstance(functions, list) else [functions]:
        SAMPLES.setdefault(_key(function), []).append(Sample(call, args, rtol))


def named(owner, names):
    return [getattr(owner, name) for name in names.split()]


def real(*shape, low=-1.5, high=1.5):
    """Random numbers, no two of them close. With no shape, a Python float."""
    count = math.prod(shape)
    places = (_rng.permutation(count) + _rng.uniform(0.1, 0.9, count)) / count
    values = (low + (high - low) * places).reshape(shape)
    return values if shape else float(values)


def positive(*shape):
    return real(*shape, low=0.4, high=2.5)


def fraction(*shape):
    return real(*shape, low=0.1, high=0.9)


def imaginary(*shape):
    return real(*shape) + 1j * real(*shape)


def dominant(*shape, entries=real):
    """Well-conditioned matrices, whose triangles each give a positive definite one."""
    return 0.6 * entries(*shape) + 4.0 * np.eye(shape[-1])


def increasing(count):
    return np.cumsum(real(count, low=0.4, high=1.0))

"""What Python has gained since 3.11 works in a function that is differentiated, on each path."""

import sys

import numpy as np
import pytest
from typed_calls import differences

import adcompiler as ad
from adcompiler.driver.choosing import paths

HEAD = "import dataclasses, typing\nimport numpy as np\n"
PROGRAMS = {
    "type parameters": (3, 12, """
def twice[T: float](v: T) -> T:
    return 2 * v
class Box[T]:
    def __init__(self, v: T):
        self.v = v
def f[T](x: T):
    type Vector = np.ndarray
    def inner[U](v: U) -> U:
        return v * v
    return np.sum(inner(twice(Box(x).v)))
"""),
    "quotes inside an f-string": (3, 12, """
def f(x):
    scales = {"a1": 2.0}
    return scales[f"{"a"}{len(scales):{"d"}}"] * np.sum(x**2)
"""),
    "inlined comprehensions": (3, 12, """
def f(x):
    v = 3.0
    return sum([v * v for v in x]) * v
"""),
    "defaults of type parameters": (3, 13, """
def f[T = float](x: T):
    def inner[U = int, *V = *tuple[int]](v):
        return v * v
    return np.sum(inner(x))
"""),
    "copy.replace": (3, 13, """
import copy
@dataclasses.dataclass(frozen=True)
class P:
    a: float
    b: float
def f(x):
    p = copy.replace(P(x[0], 1.0), b=x[1])
    return p.a * p.b
"""),
    "annotations that are never evaluated": (3, 14, """
@dataclasses.dataclass
class P:
    a: Undefined
class Q(typing.NamedTuple):
    b: Undefined
def f(x: Undefined) -> Missing:
    def inner(v: Undefined[x]) -> Missing:
        w: Unknown = v * v
        return w
    class Local:
        k: Unknown = 2.0
    return np.sum(inner(Q(P(x).a).b)) * Local.k
"""),
    "a record that is declared inside": (3, 14, """
def f(x):
    @dataclasses.dataclass
    class P:
        a: Undefined
        b: float = 2.0
    p = P(x[0])
    return p.a * p.b * x[1]
"""),
    "except without brackets": (3, 14, """
def f(x):
    try:
        scale = {}["a"]
    except KeyError, IndexError:
        scale = 3.0
    return scale * np.sum(x**2)
"""),
    "template of constants": (3, 14, """
def f(x):
    n = 3
    return t"{n!r:>{n}} items".values[0] * np.sum(x**2)
"""),
    "template of varied values": (3, 14, """
def f(x):
    template = t"{x[0] * x[1]:.3f} and {x=}"
    return template.values[0] * np.sum(template.interpolations[1].value)
"""),
    "template elsewhere in the file": (3, 14, """
GREETING = t"{np}"
def f(x):
    return np.sum(x**2)
"""),
    "placeholders of partial": (3, 14, """
import functools
def mix(a, b, c):
    return a * b**2 + c
def f(x):
    return functools.partial(mix, functools.Placeholder, x[0])(x[1], 2.0)
"""),
    "strict map": (3, 14, """
def f(x):
    return sum(map(lambda a, b: a * b, x, x[::-1], strict=True))
"""),
    "new numerical functions": (3, 13, """
import math
def f(x):
    return math.fma(x[0], x[1], x[0]) + math.sumprod(x, x)
"""),
    "batched": (3, 12, """
import itertools
def f(x):
    return sum(a * b for a, b in itertools.batched(x, 2))
"""),
}  # fmt: skip


@pytest.mark.parametrize("typed", [True, False], ids=["typed", "recorded"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_gradient(module_from, name, typed):
    *version, text = PROGRAMS[name]
    if sys.version_info < tuple(version):
        pytest.skip(f"needs Python {version[0]}.{version[1]}")
    f, x = module_from(HEAD + text).f, np.array([0.7, 1.3])
    with paths(typed=typed):
        d = ad.gradient(f, backend="numpy")
        np.testing.assert_allclose(d(x), differences(f, [x]), rtol=1e-6)
        compile(d.source(x), "source", "exec")

"""Samples of SciPy's rotations."""

import itertools

import numpy as np
from scipy.spatial.transform import Rotation

from .sample import real, sample

ONE, TWO = Rotation.from_rotvec([0.3, -0.8, 0.5]), Rotation.from_rotvec(real(2, 3))
POINTS = real(2, 3)
AXES = ["".join(s) for s in itertools.product("xyz", repeat=3) if s[0] != s[1] != s[2]]


def forms(r):
    return (
        (r.as_quat(), r.as_quat(True, scalar_first=True), r.inv().as_quat(), r.as_matrix()),
        (r.as_rotvec(), r.as_rotvec(degrees=True) / 60, r.as_euler("ZYX", degrees=True) / 60),
        (r.apply(POINTS), r.apply([1, 2, 3], inverse=True)),
    )


def products(r):
    """Outside a derivative, SciPy's own `*` cannot take a stand-in, so it is on the right."""
    return [p.as_quat() for p in (r * r, r * ONE, r * TWO)]


def parts(r):
    return len(r), r[-1].as_quat(), r[:1].as_quat(), r[[1, 0]].as_quat(), [p.as_quat() for p in r]


for quat in (np.array([0.4, -1.1, 0.3, -0.9]), real(2, 4)):
    sample(Rotation.from_quat, lambda f, q: (forms(f(q)), f(q).magnitude(), products(f(q))), quat)
sample([Rotation, Rotation.from_quat], lambda f, q: parts(f(q, scalar_first=True)), real(3, 4))
for rotvec in (np.zeros(3), np.array([[0.0, 0.0, 0.0], [0.1, -0.1, 0.1]]), np.array([3.0, 2, -1])):
    sample(Rotation.from_rotvec, lambda f, v: forms(f(v)), rotvec)
sample(Rotation.from_rotvec, lambda f, v: f([v[0], 0, 40 * v[1]], degrees=True).as_quat(), real(2))
for matrix in (
    np.eye(3),
    Rotation.from_rotvec([[2.0, 1.0, -1.5], [0.1, -2.8, 0.4]]).as_matrix(),
    3.0 * ONE.as_matrix() + 0.5 * real(3, 3),
):
    sample(Rotation.from_matrix, lambda f, m: (f(m).as_quat(), f(m).as_rotvec()), matrix)
sample(
    Rotation.from_euler,
    lambda f, a: [f(s, a).as_quat() for s in ("xyz", "ZYX", "zxz", "YXY")],
    real(2, 3),
)
sample(
    Rotation.from_euler,
    lambda f, a: (f("z", 50 * a[0], degrees=True).as_quat(), f("XZ", a).as_quat()),
    real(2),
)
sample(
    Rotation.from_quat,
    lambda f, q: [(f(q).as_euler(s), f(q).as_euler(s.upper())) for s in AXES],
    real(4),
)
sample(
    Rotation.apply,
    lambda f, v: (f(ONE, v), f(ONE, v[0]), f(TWO, v, inverse=True), TWO.apply(v[1])),
    real(2, 3),
)
sample(Rotation.__mul__, lambda f, v: f(TWO, Rotation.from_rotvec(v)).as_quat(), real(3))
sample(Rotation.concatenate, lambda f, v: f([Rotation.from_rotvec(v), TWO]).as_quat(), real(3))

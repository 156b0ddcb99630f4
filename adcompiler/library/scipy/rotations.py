"""`scipy.spatial.transform.Rotation`, as unit quaternions with the scalar part last.

Each has the sign that SciPy gives it.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from adcompiler.library.stand_ins import Twinned, valued_as
from adcompiler.rules.axes import Array, transposed
from adcompiler.rules.elementwise import constant, unseen
from adcompiler.rules.limits import recorded_only, require, supported
from adcompiler.rules.registry import defines
from adcompiler.runtime.errors import NonDifferentiableError

# A square root has no slope at zero, so below this square the formulas are series in the square.
SMALL = 0.01
SINC = np.array([(-1) ** k / math.factorial(2 * k + 1) for k in range(6, -1, -1)])
COSINE = np.array([(-1) ** k / math.factorial(2 * k) for k in range(6, -1, -1)])
ARCSINE = np.array([math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in range(10, -1, -1)])
GIMBAL_LOCK = 1e-7  # where SciPy sets the third angle to zero
TAKES_ANY_SHAPE = hasattr(Rotation, "shape")
# Older versions take some other rotation than the nearest, for a matrix that is not one.
_SHEARED = Rotation.from_matrix([[2.0, 1.0, 0.0], [0.0, 2.0, 0.0], [0.0, 0.0, 2.0]]).as_rotvec()
TAKES_THE_NEAREST = bool(abs(_SHEARED[2] + math.atan2(1.0, 4.0)) < 1e-12)


def _squared(v: Array) -> Array:
    return np.sum(v * v, axis=-1, keepdims=True)


def _vectors(a: Array, length: int) -> Array:
    """Newer versions of SciPy take more axes, and keep single precision."""
    a = np.asarray(a)
    supported(a.dtype.kind in "iuf" and a.ndim > 0, "a rotation is made of real vectors")
    require(a.shape[-1] == length, "the last axis has the wrong length")
    supported(a.ndim <= 2 or TAKES_ANY_SHAPE, "there are too many axes")
    return np.asarray(a, np.float64)


def _unit(quat: Array) -> Array:
    return quat / np.sqrt(_squared(quat))


def _product(p: Array, q: Array) -> Array:
    u, a, v, b = p[..., :3], p[..., 3:], q[..., :3], q[..., 3:]
    scalar = a * b - np.sum(u * v, axis=-1, keepdims=True)
    return np.concatenate((a * v + b * u + np.cross(u, v), scalar), axis=-1)


def _as_matrix(quat: Array) -> Array:
    x, y, z, w = quat[..., 0], quat[..., 1], quat[..., 2], quat[..., 3]
    rows = (
        (w * w + x * x - y * y - z * z, 2 * (x * y - z * w), 2 * (x * z + y * w)),
        (2 * (x * y + z * w), w * w - x * x + y * y - z * z, 2 * (y * z - x * w)),
        (2 * (x * z - y * w), 2 * (y * z + x * w), w * w - x * x - y * y + z * z),
    )
    return np.stack([np.stack(row, axis=-1) for row in rows], axis=-2)


def _applied(matrix: Array, vectors: Array, inverse: bool) -> Array:
    columns = _vectors(vectors, 3)[..., None]
    return ((transposed(matrix) if inverse else matrix) @ columns)[..., 0]


def _intrinsic_angles(m: Array, axes: str) -> Array:
    i, j = "xyz".index(axes[0]), "xyz".index(axes[1])
    k, sign = 3 - i - j, 1.0 if (j - i) % 3 == 1 else -1.0
    if axes[0] == axes[2]:
        clearance = np.hypot(m[..., i, j], m[..., i, k])
        first = np.arctan2(m[..., j, i], -sign * m[..., k, i])
        second = np.arctan2(clearance, m[..., i, i])
        third = np.arctan2(m[..., i, j], sign * m[..., i, k])
    else:
        clearance = np.hypot(m[..., i, i], m[..., i, j])
        first = np.arctan2(-sign * m[..., j, k], m[..., k, k])
        second = np.arctan2(sign * m[..., i, k], clearance)
        third = np.arctan2(-sign * m[..., i, j], m[..., i, i])
    if np.any(clearance <= GIMBAL_LOCK):
        raise NonDifferentiableError(
            "Euler angles have no derivative in gimbal lock: use other axes, or `as_rotvec`"
        )
    return np.stack((first, second, third), axis=-1)


class Rotations(Twinned, of=(Rotation,)):
    """Stands in for a `Rotation` that is built from varied values, single or stacked."""

    def __init__(self, quat: Array) -> None:
        self._quat = quat

    @property
    def single(self) -> bool:
        return self._quat.ndim == 1

    @property
    def shape(self) -> tuple[int, ...]:
        return self._quat.shape[:-1]

    def as_quat(self, canonical: bool = False, *, scalar_first: bool = False) -> Array:
        quat = self._quat.copy()
        if canonical:
            first = quat[..., 2:3]  # the first that is not zero, from the scalar part on
            for k in (1, 0, 3):
                first = np.where(quat[..., k : k + 1] != 0, quat[..., k : k + 1], first)
            quat = np.where(first < 0, -quat, quat)
        return np.roll(quat, 1, axis=-1) if scalar_first else quat

    def as_matrix(self) -> Array:
        return _as_matrix(self._quat)

    def as_rotvec(self, degrees: bool = False) -> Array:
        quat = self.as_quat(canonical=True)
        square = _squared(quat[..., :3])
        sine = np.sqrt(np.where(square < SMALL, 1.0, square))
        ratio = np.where(
            square < SMALL, np.polyval(ARCSINE, square), np.arctan2(sine, quat[..., 3:]) / sine
        )
        rotvec = 2.0 * ratio * quat[..., :3]
        return np.rad2deg(rotvec) if degrees else rotvec

    def as_euler(self, seq: str, degrees: bool = False, **options: Any) -> Array:
        recorded_only()  # only SciPy knows to which side it rounds half a turn
        theirs = unseen(Rotation, constant(self._quat)).as_euler(seq, degrees, **options)
        if seq.isupper():
            ours = _intrinsic_angles(self.as_matrix(), seq.lower())
        else:
            ours = _intrinsic_angles(self.as_matrix(), seq[::-1])[..., ::-1]
        return valued_as(theirs, np.rad2deg(ours) if degrees else ours)

    def magnitude(self) -> Array:
        sine = np.linalg.norm(self._quat[..., :3], axis=-1)
        return 2.0 * np.arctan2(sine, np.abs(self._quat[..., 3]))

    def apply(self, vectors: Array, inverse: bool = False) -> Array:
        return _applied(self.as_matrix(), vectors, inverse)

    def inv(self) -> Rotations:
        return Rotations(self._quat * np.array([-1.0, -1.0, -1.0, 1.0]))

    def __mul__(self, other: Any) -> Any:
        return _composed(self, other)

    def __rmul__(self, other: Any) -> Any:
        return _composed(other, self)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Any:
        return iter([self[k] for k in range(len(self))])

    def __len__(self) -> int:
        if self.single:
            raise TypeError("a single rotation has no length")
        return len(self._quat)

    def __getitem__(self, index: Any) -> Rotations:
        if self.single or isinstance(index, tuple):
            raise TypeError("only a stack of rotations can be indexed, and along its first axis")
        return Rotations(self._quat[index])


@defines(Rotation.__mul__)
def _composed(self: Any, other: Any) -> Any:
    if not (isinstance(self, (Rotation, Rotations)) and isinstance(other, (Rotation, Rotations))):
        return NotImplemented
    return from_quat(_product(self.as_quat(), other.as_quat()))


@defines(Rotation.apply)
def _apply(self: Any, vectors: Array, inverse: bool = False) -> Array:
    return _applied(self.as_matrix(), vectors, inverse)


@defines(Rotation.concatenate)
def concatenate(rotations: Any) -> Rotations:
    if type(rotations) is Rotations:
        return rotations
    return Rotations(np.concatenate([np.atleast_2d(part.as_quat()) for part in rotations]))


@defines(Rotation, Rotation.from_quat)
def from_quat(quat: Array, *, scalar_first: bool = False) -> Rotations:
    quat = _vectors(quat, 4)
    size = _squared(quat)
    supported(np.all((size > 0) & (size < np.inf)), "a quaternion must be finite, and not zero")
    return Rotations(_unit(np.roll(quat, -1, axis=-1) if scalar_first else quat))


@defines(Rotation.from_rotvec)
def from_rotvec(rotvec: Array, degrees: bool = False) -> Rotations:
    rotvec = _vectors(rotvec, 3)
    half = 0.5 * (np.deg2rad(rotvec) if degrees else rotvec)
    square = _squared(half)
    angle = np.sqrt(np.where(square < SMALL, 1.0, square))
    sinc = np.where(square < SMALL, np.polyval(SINC, square), np.sin(angle) / angle)
    cosine = np.where(square < SMALL, np.polyval(COSINE, square), np.cos(angle))
    return Rotations(np.concatenate((sinc * half, cosine), axis=-1))


def _about(axis: str, half: Array) -> Array:
    """The entries of the other two axes are zero, even if the angle is NaN."""
    parts = [np.sin(half) if other == axis.lower() else np.zeros_like(half) for other in "xyz"]
    return np.concatenate((*parts, np.cos(half)), axis=-1)


@defines(Rotation.from_euler)
def from_euler(seq: str, angles: Array, degrees: bool = False) -> Rotations:
    require(0 < len(seq) <= 3 and (seq.isupper() or seq.islower()), "there must be 1 to 3 axes")
    for axis in seq.lower():
        require(axis in "xyz" and axis + axis not in seq.lower(), "the axes are wrong")
    angles = np.asarray(angles)
    if len(seq) == 1 and angles.ndim < 2 and (angles.ndim == 0 or not TAKES_ANY_SHAPE):
        angles = angles[..., None]  # older versions take a vector for a stack
    angles = _vectors(angles, len(seq))
    halves = 0.5 * (np.deg2rad(angles) if degrees else angles)
    quat = _about(seq[0], halves[..., :1])
    for k in range(1, len(seq)):
        turn = _about(seq[k], halves[..., k : k + 1])
        quat = _product(quat, turn) if seq.isupper() else _product(turn, quat)
    return Rotations(quat)


def _orthogonalised(m: Array) -> Array:
    """Newton's iteration for the polar factor, which unlike the SVD is smooth at a rotation."""
    settled, steps = 0, 0
    while settled < 3:  # each step after the first of those doubles the number of exact orders
        supported(steps < 100, "the matrix is too far from a rotation")
        m = m / np.asarray(constant(np.cbrt(np.linalg.det(m))))[..., None, None]
        inverse = transposed(np.linalg.inv(m))
        settled += bool(np.all(np.abs(m - inverse) < 1e-8))
        m, steps = 0.5 * (m + inverse), steps + 1
    return m


def _diagonal_and_trace(m: Array) -> Array:
    a, b, c = m[..., 0, 0], m[..., 1, 1], m[..., 2, 2]
    return np.stack((a, b, c, a + b + c), axis=-1)


@defines(Rotation.from_matrix)
def from_matrix(matrix: Array) -> Rotations:
    """SciPy takes the nearest rotation, so a change that only stretches has no effect."""
    matrix = np.asarray(matrix)
    require(matrix.ndim >= 2 and matrix.shape[-2] == 3, "a rotation's matrix has three rows")
    matrix = _vectors(matrix.reshape((-1, 3)), 3).reshape(matrix.shape)
    supported(matrix.ndim <= 3 or TAKES_ANY_SHAPE, "there are too many axes")
    supported(np.all(np.linalg.det(constant(matrix)) > 0), "the determinant must be positive")
    m = _orthogonalised(matrix)
    is_rotation = np.all(np.abs(m - matrix) < 1e-12, axis=(-2, -1), keepdims=True)
    # Up to this far from a rotation, SciPy may take the matrix as it is.
    is_near = np.all(np.abs(m - matrix) < 1e-5, axis=(-2, -1), keepdims=True)
    supported(TAKES_THE_NEAREST or np.all(is_near), "the matrix is too far from a rotation")
    m = m + constant(np.where(is_rotation | (not TAKES_THE_NEAREST), matrix - m, 0.0))
    # Row k of this is the quaternion times four of its entry k. SciPy takes the largest row.
    both, skew, sizes = m + transposed(m), m - transposed(m), _diagonal_and_trace(m)
    turn = skew[..., 2, 1], skew[..., 0, 2], skew[..., 1, 0]
    rest, choice = 1.0 - sizes[..., 3], np.asarray(np.argmax(sizes, axis=-1))[..., None]
    quat = np.stack((*turn, 1.0 + sizes[..., 3]), axis=-1)
    for k in (0, 1, 2):
        row = [both[..., k, j] + (rest if j == k else 0.0) for j in (0, 1, 2)]
        quat = np.where(choice == k, np.stack((*row, turn[k]), axis=-1), quat)
    return Rotations(_unit(quat))

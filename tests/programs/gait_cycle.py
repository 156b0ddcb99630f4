"""Biomechanics: joint angles from marker data, smoothed, with a clusters' best-fit rotation."""

import numpy as np
from scipy import signal
from scipy.spatial.transform import Rotation

CLUSTER = np.array([[0.0, 0, 0], [0.1, 0, 0.02], [0, 0.12, 0.01], [0.03, 0.02, 0.15]])
TIMES = np.arange(30) / 30
MARKERS = np.stack([Rotation.from_euler("xz", [np.sin(6 * t), t]).apply(CLUSTER) for t in TIMES])


def rotation(reference, seen):
    u, _, vt = np.linalg.svd((seen - seen.mean(0)).T @ (reference - reference.mean(0)))
    return u @ np.diag([1, 1, np.sign(np.linalg.det(u @ vt))]) @ vt


def loss(shift):
    reference = CLUSTER + 0.01 * shift.reshape(-1, 3)
    frames = np.array([rotation(reference, seen) for seen in MARKERS])
    flexion = np.unwrap(np.arctan2(frames[:, 2, 1], frames[:, 2, 2]))
    smooth = signal.sosfiltfilt(signal.butter(2, 6, fs=30, output="sos"), flexion)
    peaks, _ = signal.find_peaks(smooth)
    twist = Rotation.from_matrix(frames[-1]).as_rotvec()
    return smooth[peaks].sum() + np.sqrt(np.mean(np.diff(smooth, 2) ** 2)) + twist @ twist


ARGUMENTS = (np.sin(np.arange(12.0)),)

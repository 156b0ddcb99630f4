"""Innovation likelihood of an extended Kalman filter tracking a boat by range and bearing."""

import numpy as np
from case import Case
from numpy.linalg import inv, slogdet

DT = 2.0


class Tracker:
    def __init__(self, q, drag, R):
        self.x = np.array([400.0, 300.0, 0.0, 0.0])
        self.P = np.diag([400.0, 400.0, 9.0, 9.0])
        self.F = np.kron(np.array([[1, DT], [0, np.exp(-drag * DT)]]), np.eye(2))
        self.Q = q * np.kron([[DT**3 / 3, DT**2 / 2], [DT**2 / 2, DT]], np.eye(2))
        self.R = R
        self.loglik = 0.0

    def predict(self):
        self.x = self.F.dot(self.x)
        self.P = self.F.dot(self.P).dot(self.F.T) + self.Q

    def update(self, z):
        px, py = self.x[:2]
        r = np.hypot(px, py)
        H = np.zeros((2, 4))
        H[:, :2] = [[px / r, py / r], [-py / r**2, px / r**2]]
        v = z - np.array([r, np.arctan2(py, px)])
        v[1] = (v[1] + np.pi) % (2 * np.pi) - np.pi
        S = H @ self.P @ H.T + self.R
        K = self.P @ H.T @ inv(S)
        self.x += K @ v
        self.P -= K @ S @ K.T
        self.loglik -= 0.5 * (v @ inv(S) @ v + slogdet(S)[1])


def pings():
    rs = np.random.RandomState(6)
    pos = [400, 300] + np.cumsum([-4, 2] + rs.randn(80, 2), axis=0)
    z = np.c_[np.hypot(*pos.T), np.arctan2(pos[:, 1], pos[:, 0])] + rs.randn(80, 2) * [4, 0.02]
    return [None if rs.rand() < 0.1 else row for row in z]


def objective(theta, zs):
    q, drag, sr, sb = np.exp(theta)
    kf = Tracker(q, drag, np.diag([sr, sb]) ** 2)
    for z in zs:
        kf.predict()
        if z is None:
            continue
        kf.update(z)
    return -kf.loglik


CASES = [Case(objective, lambda: (np.log([0.1, 0.02, 5.0, 0.03]), pings()))]

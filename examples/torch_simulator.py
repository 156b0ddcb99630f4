"""Train a network through a simulator: it learns the speed that lands a ball on a target."""

import numpy as np
import torch

from adcompiler.interop.torch import function


def landing_points(speeds, drag=0.02, dt=0.01):
    """How far balls thrown at 45 degrees fly, against air resistance."""
    distances = np.empty(len(speeds))
    for k in range(len(speeds)):
        x, y = 0.0, 1.0
        vx = vy = speeds[k] / np.sqrt(2)
        while y > 0:
            slowing = 1 - dt * drag * np.sqrt(vx * vx + vy * vy)
            vx, vy = vx * slowing, vy * slowing - dt * 9.81
            x, y = x + dt * vx, y + dt * vy
        distances[k] = x - y * vx / vy  # back to where it met the ground
    return distances


class Thrower(torch.nn.Module):
    def __init__(self):
        super().__init__()
        layers = torch.nn.Linear(1, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1)
        self.network = torch.nn.Sequential(*layers).double()
        self.simulate = function(landing_points, backend="numba")

    def speeds(self, targets):
        return 12 * torch.exp(0.5 * self.network(targets[:, None] / 10 - 1.5)[:, 0])

    def forward(self, targets):
        return self.simulate(self.speeds(targets))


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model, targets = Thrower(), torch.linspace(5, 25, 32, dtype=torch.float64)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(400):
        optimiser.zero_grad()
        torch.mean((model(targets) - targets) ** 2).backward()
        optimiser.step()

    unseen = torch.tensor([7.3, 14.1, 22.6], dtype=torch.float64)
    landed = landing_points(model.speeds(unseen).detach().numpy())
    print(f"aimed at {unseen.tolist()} m, landed at {landed.round(2).tolist()} m")
    assert np.allclose(landed, unseen.numpy(), atol=0.3)

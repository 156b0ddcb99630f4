"""A gradient through `malloc` and `free`, under the leak checker."""

import math

import adcompiler as ad


def pendulum(angle, steps=20, dt=0.05):
    """The final angle. Each step allocates the next state and frees the last, as C code might."""
    state = ad.calloc(2)
    state[0] = angle
    for _ in range(steps):
        after = ad.malloc(2)
        after[1] = state[1] - dt * math.sin(state[0])
        after[0] = state[0] + dt * after[1]
        ad.free(state)
        state = after
    final = state[0]
    ad.free(state)
    return final


if __name__ == "__main__":
    with ad.track_allocations(expected_leaks=0) as heap:
        value, slope = ad.value_and_gradient(pendulum)(0.5)
    ad.check_gradient(pendulum, 0.5)
    print(f"final angle {value:.4f}, slope {slope:.4f}, peak {heap.peak_bytes} bytes, no leaks")

"""An LSTM as in ADBench: diagonal weights, 2 layers, vectors of 14, a sequence of 1024."""

import numpy as np
from support import exp, inlined, vectorised

WRT = (0, 1, 2)
LAYERS, SIZE = 2, 14


def sigmoid(x):
    return 1.0 / (1.0 + np.exp(-x))


def lstm_cell(weight, bias, hidden, cell, x):
    n = len(x)
    gates = np.concatenate((x, hidden, x, hidden)) * weight + bias
    cell = cell * sigmoid(gates[:n]) + sigmoid(gates[n : 2 * n]) * np.tanh(gates[3 * n :])
    return sigmoid(gates[2 * n : 3 * n]) * np.tanh(cell), cell


def objective(weights, biases, extra, state, sequence):
    hidden, cell = state[0].copy(), state[1].copy()
    total = 0.0
    for t in range(len(sequence) - 1):
        x = sequence[t] * extra[0]
        for k in range(len(weights)):
            x, cell[k] = lstm_cell(weights[k], biases[k], hidden[k], cell[k], x)
            hidden[k] = x
        y = x * extra[1] + extra[2]
        total += np.sum(sequence[t + 1] * (y - np.log(np.sum(np.exp(y)) + 2.0)))
    return -total / sequence[1:].size


def arguments(scale=1):
    rng = np.random.default_rng(2)
    weights, biases = rng.random((2, LAYERS, 4 * SIZE))
    sequence = rng.integers(2, size=(1024 * scale, SIZE)).astype(float)
    return weights, biases, rng.random((3, SIZE)), rng.random((2, LAYERS, SIZE)), sequence


def jax_objective(weights, biases, extra, state, sequence):
    import jax
    import jax.numpy as jnp

    def layer(xs, parameters):
        w, b, hidden, cell = parameters
        w, b = w.reshape(4, -1), b.reshape(4, -1)

        def step(carry, gates):
            (hidden, cell), (forget, out) = carry, gates
            cell = cell * forget + jax.nn.sigmoid(hidden * w[1] + b[1]) * jnp.tanh(
                hidden * w[3] + b[3]
            )
            hidden = out * jnp.tanh(cell)
            return (hidden, cell), hidden

        gates = jax.nn.sigmoid(xs * w[0] + b[0]), jax.nn.sigmoid(xs * w[2] + b[2])
        return jax.lax.scan(step, (hidden, cell), gates)[1], None

    xs, _ = jax.lax.scan(layer, sequence[:-1] * extra[0], (weights, biases, *state))
    y = xs * extra[1] + extra[2]
    return -jnp.mean(sequence[1:] * (y - jnp.log(jnp.exp(y).sum(1, keepdims=True) + 2.0)))


def torch_objective(weights, biases, extra, state, sequence):
    import torch

    xs = sequence[:-1] * extra[0]
    for weight, bias, hidden, cell in zip(weights, biases, *state, strict=False):
        w, b, outputs = weight.chunk(4), bias.chunk(4), []
        for forget, out in zip(
            (xs * w[0] + b[0]).sigmoid(), (xs * w[2] + b[2]).sigmoid(), strict=False
        ):
            cell = cell * forget + (hidden * w[1] + b[1]).sigmoid() * (hidden * w[3] + b[3]).tanh()
            hidden = out * cell.tanh()
            outputs.append(hidden)
        xs = torch.stack(outputs)
    y = xs * extra[1] + extra[2]
    return -(sequence[1:] * (y - (y.exp().sum(1, keepdim=True) + 2.0).log())).mean()


# Each step is one record of fixed shape: constant offsets let the compiler rule out aliasing.
LANES = 16  # SIZE, padded to whole SIMD registers
X, HIDDEN, CELL, FORGET, ADMIT, OUT, CHANGE, SQUASHED = range(8)


@inlined
def sigmoid_simd(x):
    return 1.0 / (1.0 + exp(-x))


@inlined
def tanh_simd(x):
    return 1.0 - 2.0 / (1.0 + exp(2.0 * x))


@vectorised
def run_layers(xs, parameters, state):
    """Replace `xs` by the outputs and return the tapes. A layer has four weights, four biases."""
    tapes = np.empty((len(parameters), len(xs) + 1, 8, LANES))
    for k in range(len(parameters)):
        p, tape = parameters[k], tapes[k]
        for j in range(LANES):
            tape[0, HIDDEN, j], tape[0, CELL, j] = state[0, k, j], state[1, k, j]
        for t in range(len(xs)):
            for j in range(LANES):
                x, h = xs[t, j], tape[t, HIDDEN, j]
                tape[t, FORGET, j] = forget = sigmoid_simd(x * p[0, j] + p[4, j])
                tape[t, ADMIT, j] = admit = sigmoid_simd(h * p[1, j] + p[5, j])
                tape[t, OUT, j] = sigmoid_simd(x * p[2, j] + p[6, j])
                tape[t, CHANGE, j] = change = tanh_simd(h * p[3, j] + p[7, j])
                tape[t, X, j], tape[t + 1, CELL, j] = x, tape[t, CELL, j] * forget + admit * change
            for j in range(xs.shape[1]):  # a constant count would be unrolled and left scalar
                tape[t, SQUASHED, j] = squashed = tanh_simd(tape[t + 1, CELL, j])
                tape[t + 1, HIDDEN, j] = xs[t, j] = tape[t, OUT, j] * squashed
    return tapes


@vectorised
def layer_pullback(d_xs, p, tape):
    """Replace the outputs' cotangent `d_xs` by the inputs', and return that of `p`."""
    d = np.zeros((10, LANES))  # the last two rows belong to the hidden and cell states
    for t in range(len(d_xs) - 1, -1, -1):
        for j in range(LANES):
            forget, admit, out = tape[t, FORGET, j], tape[t, ADMIT, j], tape[t, OUT, j]
            change, squashed, d_hidden = (
                tape[t, CHANGE, j],
                tape[t, SQUASHED, j],
                d_xs[t, j] + d[8, j],
            )
            d_cell = d[9, j] + d_hidden * out * (1.0 - squashed * squashed)
            d0 = d_cell * tape[t, CELL, j] * forget * (1.0 - forget)
            d1 = d_cell * change * admit * (1.0 - admit)
            d2 = d_hidden * squashed * out * (1.0 - out)
            d3 = d_cell * admit * (1.0 - change * change)
            x, hidden = tape[t, X, j], tape[t, HIDDEN, j]
            d[0, j], d[1, j] = d[0, j] + d0 * x, d[1, j] + d1 * hidden
            d[2, j], d[3, j] = d[2, j] + d2 * x, d[3, j] + d3 * hidden
            d[4, j], d[5, j], d[6, j], d[7, j] = (
                d[4, j] + d0,
                d[5, j] + d1,
                d[6, j] + d2,
                d[7, j] + d3,
            )
            d[8, j], d[9, j] = d1 * p[1, j] + d3 * p[3, j], d_cell * forget
            d_xs[t, j] = d0 * p[0, j] + d2 * p[2, j]
    return d[:8]


def by_hand(weights, biases, extra, state, sequence):
    """A layer at a time, in SIMD loops that repeat no exp. What needs no recurrence is NumPy."""

    def pad(a):
        return np.concatenate((a, np.zeros((*a.shape[:-1], LANES - SIZE))), axis=-1)

    parameters, gold = pad(np.hstack((weights, biases)).reshape(-1, 8, SIZE)), sequence[1:]
    padded = pad(sequence[:-1] * extra[0])
    tapes = run_layers(padded, parameters, pad(state))
    xs = padded[:, :SIZE]
    y = xs * extra[1] + extra[2]
    e = np.exp(y)
    norm, count = e @ np.ones(SIZE) + 2.0, gold @ np.ones(SIZE)
    value = (count @ np.log(norm) - np.vdot(gold, y)) / gold.size
    d_y = e * (count / norm)[:, None] - gold
    d_scale, d_shift = np.einsum("tj,tj->j", d_y, xs), np.einsum("tj->j", d_y)
    np.multiply(d_y, extra[1], out=xs)
    d = [
        layer_pullback(padded, p, tape)
        for p, tape in zip(parameters[::-1], tapes[::-1], strict=False)
    ]
    d = np.array(d[::-1])[:, :, :SIZE].reshape(len(weights), 2, -1) / gold.size
    d_extra = np.array([np.einsum("tj,tj->j", xs, sequence[:-1]), d_scale, d_shift])
    return value, (d[:, 0], d[:, 1], d_extra / gold.size)

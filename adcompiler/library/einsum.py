"""`np.einsum`, as transposes, sums and products. An axis's label is one character."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.library.shapes import diagonal
from adcompiler.rules.axes import Array, count_of
from adcompiler.rules.registry import defines
from adcompiler.runtime.errors import UnsupportedError

ELLIPSIS_LABELS = "0123456789!#$%&()*+/:;<=?@[]^_{|}~"


def _last_unnamed(count: int) -> str:
    return ELLIPSIS_LABELS[len(ELLIPSIS_LABELS) - count :]


def _parsed(subscripts: str, ranks: tuple[int, ...]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with every ellipsis spelled out."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(ranks):
        raise ValueError("there must be one group of subscripts for each operand")
    unnamed = [ranks[k] - len(terms[k]) + 3 if "..." in terms[k] else 0 for k in range(len(terms))]
    terms = [terms[k].replace("...", _last_unnamed(unnamed[k])) for k in range(len(terms))]
    if not arrow:
        output = "..." + "".join(
            sorted([c for c in inputs if c.isalpha() and inputs.count(c) == 1])
        )
    if tuple(len(term) for term in terms) != ranks or (max(unnamed) > 0 and "..." not in output):
        raise ValueError("the subscripts do not match the operands' dimensions")
    return terms, output.replace("...", _last_unnamed(max(unnamed)))


def _kept(labels: str, wanted: str) -> str:
    return "".join([c for c in labels if c in wanted])


def _without(labels: str, unwanted: str) -> str:
    return "".join([c for c in labels if c not in unwanted])


def _simplified(a: Array, labels: str, wanted: str) -> tuple[Array, str]:
    """Take the diagonal of each repeated label, and sum over those that nothing else wants."""
    for k in range(len(labels)):
        first = labels.index(labels[k])
        if first < k:
            if a.shape[first] != a.shape[k]:
                raise ValueError("axes with the same label differ in length")
            rest = labels[:first] + labels[first + 1 : k] + labels[k + 1 :]
            return _simplified(diagonal(a, 0, first, k), rest + labels[k], wanted)
    unwanted = tuple(k for k in range(len(labels)) if labels[k] not in wanted)
    return (np.sum(a, axis=unwanted) if unwanted else a), _kept(labels, wanted)


def _arranged(a: Array, labels: str, order: str) -> Array:
    """`a` with one axis for each label of `order`, of length 1 where it has none."""
    moved = np.transpose(a, tuple(labels.index(c) for c in order if c in labels))
    return moved[tuple(slice(None) if c in labels else None for c in order) + (...,)]


def _contracted(a: Array, of_a: str, b: Array, of_b: str, wanted: str) -> tuple[Array, str]:
    batch, summed = _kept(_kept(of_a, of_b), wanted), _without(of_a, wanted)
    left, right = _without(of_a, of_b), _without(of_b, of_a)
    labels = batch + left + right
    if not (summed and left and right):
        product = _arranged(a, of_a, labels + summed) * _arranged(b, of_b, labels + summed)
        return _simplified(product, labels + summed, labels)
    a, b = _arranged(a, of_a, batch + left + summed), _arranged(b, of_b, batch + summed + right)
    n, m = len(batch), len(summed)
    rows, columns = a.shape[n:-m], b.shape[n + m :]
    inner = np.broadcast_shapes(a.shape[-m:], b.shape[n : n + m])
    a = np.broadcast_to(a.copy(), a.shape[:-m] + inner)
    b = np.broadcast_to(b.copy(), b.shape[:n] + inner + columns)
    a = a.reshape(a.shape[:n] + (count_of(rows), count_of(inner)))
    product = a @ b.reshape(b.shape[:n] + (count_of(inner), count_of(columns)))
    return product.reshape(product.shape[:n] + rows + columns), labels


@defines(np.einsum)
def einsum(subscripts: str, *operands: Array, optimize: Any = False) -> Array:
    """Operands are contracted from left to right: `optimize` does not change the result."""
    if not isinstance(subscripts, str):
        raise UnsupportedError("`einsum` is supported only with its subscripts as a string")
    arrays = [np.asarray(a) for a in operands]
    dtype = np.result_type(*arrays)
    if len(arrays) > 1:  # NumPy computes every product and sum in that type
        arrays = [np.asarray(a, dtype) for a in arrays]
    terms, output = _parsed(subscripts, tuple(a.ndim for a in arrays))
    for c in output:
        if output.count(c) > 1 or c not in "".join(terms):
            raise ValueError("each label of the output must occur once there, and in an operand")
    result, labels = _simplified(arrays[0], terms[0], "".join(terms[1:]) + output)
    for k in range(1, len(arrays)):
        later = "".join(terms[k + 1 :]) + output
        factor, of_factor = _simplified(arrays[k], terms[k], labels + later)
        result, labels = _contracted(result, labels, factor, of_factor, later)
    return np.asarray(_arranged(result, labels, output), dtype)[()]

"""Sparse Jacobians and Hessians: the products that each path offers to `sparsity`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler.driver import actions, directions
from adcompiler.driver.actions import Found
from adcompiler.driver.choosing import Call
from adcompiler.driver.recorded import Run, bare_leaves
from adcompiler.driver.shortcuts import Recipe
from adcompiler.frontend.state.forms import Leaf
from adcompiler.ir.nodes import NotTyped
from adcompiler.sparsity.matrices import Matrices
from adcompiler.sparsity.products import Products, Sweep, Vector
from adcompiler.typed.pipeline import Mode

REVERSE_COST = 4  # a native pull runs the whole function, where pushes share one run


class Sparse:
    """What a sparse derivative keeps between calls."""

    def __init__(self, mode: str, is_symmetric: bool) -> None:
        self.mode, self.is_symmetric = mode, is_symmetric
        self.matrices = Matrices()

    def by_program(self, call: Call) -> Found:
        actions.refuse_effects(call)
        program, ins = call.program, [call.leaves[k] for k in call.wrt]
        kinds = [program.output_types[k] for k in program.float_outputs]
        if len(ins) != 1 or len(kinds) != 1 or not isinstance(program.form, Leaf):
            raise NotTyped("a sparse Jacobian of something other than one array, by one array")
        (x,), (kind,) = ins, kinds
        if type(x) is not np.ndarray or not x.size or {x.dtype.kind, kind.dtype.kind} != {"f"}:
            raise NotTyped("a sparse Jacobian of complex numbers, or by a number or nothing")
        dtype = np.promote_types(x.dtype, kind.dtype)
        sweep: Mode = "hvp" if self.is_symmetric else "jvp"
        outputs: list[Any] = []

        def push(seeds: Vector) -> Vector:
            shaped = seeds.astype(x.dtype, copy=False).reshape(*x.shape, -1)
            outputs[:], (found,) = directions.along(call, sweep, [shaped])
            return found.astype(dtype, copy=False)

        @functools.cache
        def value() -> Any:
            return np.asarray(call.run("value")[0][0])

        def pull(seeds: Vector) -> Vector:
            y = value()
            shaped = (np.array(seed.reshape(y.shape), y.dtype, order="C")[()] for seed in seeds.T)
            return np.stack([call.run("vjp", [d])[1][0].ravel() for d in shaped], 1, dtype=dtype)

        products = Products(
            (None, x.size),
            dtype,
            push,
            pull=push if self.is_symmetric else pull,
            pull_cost=1 if self.is_symmetric else REVERSE_COST,
            is_cheap_to_repeat=not program.target.native,
        )
        matrix = self._matrix(products, self.mode, lambda: value().size)
        return Found(outputs[0] if outputs else value(), matrix, order=1 + self.is_symmetric)

    def recipe(self, call: Call) -> Recipe | None:
        """For the calls after this one, if one native run gives all the colours."""
        x, layout = call.leaves[call.wrt[0]], self.matrices.latest
        request = directions.stacking(call, "hvp" if self.is_symmetric else "jvp")
        if request is None or self.mode == "reverse" or x.dtype != np.float64 or layout is None:
            return None
        if (seeds := layout.only_seeds()) is None or len(seeds) != x.size:
            return None

        def finish(outputs: Any, found: Any, leaves: list[Any]) -> Any:
            return layout.from_one_product(found.reshape(-1, seeds.shape[1]))

        return Recipe(request, finish, (x.size,), (seeds.reshape(*x.shape, -1),))

    def by_record(self, run: Run) -> Found:
        recording, ins, outs = run.recording, bare_leaves(run.inputs[0]), bare_leaves(run.value)
        # SciPy has no matrices of half precision.
        dtype = np.result_type(np.float32, *map(np.result_type, (*ins, *outs)))
        push = _flat(recording.pushforward, ins, dtype)
        pull = _flat(recording.pullback, outs, dtype)
        can_push, can_pull = map(recording.has_rules_for, ("forward", "backward"))
        mode = self.mode
        if self.is_symmetric:
            push = pull = push if can_push else pull
        elif mode == "auto" and not (can_push and can_pull):
            mode = "forward" if can_push else "reverse"
        height, width = (sum(map(np.size, leaves)) for leaves in (outs, ins))
        matrix = self._matrix(Products((height, width), dtype, push, pull), mode, lambda: height)
        return Found(run.value, matrix, order=1 + self.is_symmetric)

    def _matrix(self, products: Products, mode: str, height: Callable[[], int]) -> Any:
        if mode == "forward":
            return self.matrices(replace(products, pull=None))
        if mode == "reverse":
            assert products.pull is not None
            transposed = Products(
                (products.shape[1], height()), products.dtype, products.pull, None
            )
            return self.matrices(transposed).T.tocsr()
        return self.matrices(products)


def _flat(sweep: Callable[[list[Any]], list[Any]], starts: list[Any], dtype: Any) -> Sweep:
    """A sweep between leaves, as one between vectors."""
    ends = np.cumsum([np.size(leaf) for leaf in starts])[:-1]

    def one(seed: Vector) -> Vector:
        parts = zip(np.split(seed, ends), starts, strict=True)
        found = sweep([part.reshape(np.shape(leaf))[()] for part, leaf in parts])
        return np.concatenate([np.ravel(d) for d in found], dtype=dtype)

    return lambda seeds: np.stack(list(map(one, seeds.T)), 1)

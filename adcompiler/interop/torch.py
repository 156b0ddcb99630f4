"""A NumPy function as an operation of `torch.autograd`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.interop._extras import needing
from adcompiler.interop._layer import Layer, is_numeric, unboxed
from adcompiler.runtime import trees
from adcompiler.runtime.errors import ArgumentError, UnsupportedError

with needing("torch", "torch"):
    import torch

__all__ = ["function"]


def function(
    fn: Callable[..., Any], *, backend: str = "auto", memory_limit: int | str | None = None
) -> Callable[..., Any]:
    """`fn` on CPU tensors, differentiable once by `torch.autograd`.

    Tensors may stand anywhere in the arguments. `fn` sees arrays over the same memory, and scalars
    for tensors with no axes. Each number or array in its result comes back as a tensor.
    """
    return _TorchLayer(fn, backend=backend, memory_limit=memory_limit)


@dataclass
class _Call:
    """What passes through `apply` beside the tensors."""

    layer: _TorchLayer
    given: list[Any]  # the arguments, positional ones first
    keywords: list[str]
    varied: list[bool]  # for each tensor
    value: Any = None  # set by `forward`

    def arguments(self, arrays: Iterator[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        given = [_replaced(value, torch.is_tensor, arrays) for value in self.given]
        count = len(given) - len(self.keywords)
        return tuple(given[:count]), dict(zip(self.keywords, given[count:], strict=True))


class _TorchLayer(Layer):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        tensors = [leaf for value in given for leaf in trees.leaves(value, torch.is_tensor)]
        varied = [torch.is_grad_enabled() and tensor.requires_grad for tensor in tensors]
        call = _Call(self, given, list(kwargs), varied)
        outputs = _Operation.apply(call, *tensors)
        return _replaced(call.value, _is_output, iter(outputs))


class _Operation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        arrays = list(map(_as_array, tensors))
        args, kwargs = call.arguments(iter(arrays))
        if varied := [a for a, is_varied in zip(arrays, call.varied, strict=True) if is_varied]:
            value, ctx.adjoints = call.layer._value_and_pullback(args, kwargs, varied)
        else:
            value = call.layer._value(*args, **kwargs)
        call.value = _unshared(value)
        leaves = list(trees.leaves(call.value, _is_output))
        # These are copies: the function may return an argument, or a work array that it reuses.
        outputs = tuple(torch.from_numpy(np.array(leaf)) for leaf in leaves)
        ctx.varied, ctx.is_float = call.varied, list(map(trees.is_float, leaves))
        ctx.outline = trees.mapped(call.value, lambda leaf: 0.0 if trees.is_float(leaf) else None)
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():  # PyTorch would take our gradient for a constant
            raise UnsupportedError(
                "a function from adcompiler.interop.torch has first derivatives only, so "
                "create_graph=True cannot pass through it. Use `adcompiler.hvp` or "
                "`adcompiler.hessian` on the NumPy function, or wrap its gradient"
            )
        floats = [d for d, is_float in zip(cotangents, ctx.is_float, strict=True) if is_float]
        seeds = [None if d is None else _as_array(d) for d in floats]
        adjoints = iter(ctx.adjoints(trees.mirror(ctx.outline, seeds)))
        return None, *(_as_gradient(next(adjoints), seeds) if v else None for v in ctx.varied)


def _is_output(leaf: Any) -> bool:
    return is_numeric(leaf) or trees.is_float(leaf)


def _replaced(value: Any, wanted: Callable[[Any], bool], parts: Iterator[Any]) -> Any:
    """`value` with the next few of `parts` in place of its wanted leaves."""
    if next(trees.leaves(value, wanted), None) is None:
        return value
    return trees.mapped(value, lambda leaf: next(parts) if wanted(leaf) else leaf)


def _unshared(value: Any) -> Any:
    """A list that the value holds twice becomes two, since each gets a cotangent of its own."""
    if trees.is_float(value) or (items := trees.children(value)) is None:
        return value
    return trees.rebuild(value, [_unshared(part) for _, part in items])


def _as_array(tensor: torch.Tensor) -> Any:
    try:
        return unboxed(tensor.detach().resolve_conj().resolve_neg().numpy())
    except TypeError as error:
        raise ArgumentError(
            f"NumPy cannot read a {tensor.layout} tensor of {tensor.dtype} on {tensor.device}. "
            "Convert it first, with `.cpu()`, `.float()` or `.to_dense()`"
        ) from error


def _as_gradient(adjoint: Any, seeds: list[Any]) -> torch.Tensor:
    """PyTorch may keep this tensor as `.grad` and add to it, so it needs memory of its own."""
    array = np.asarray(adjoint)
    is_borrowed = any(seed is not None and np.may_share_memory(array, seed) for seed in seeds)
    if is_borrowed or not (array.flags.writeable and array.flags.forc):
        array = array.copy()
    return torch.from_numpy(array)

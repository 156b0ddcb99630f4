"""A NumPy function as an operation of `torch.autograd`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adcompiler.interop._extras import needing
from adcompiler.interop._layer import Layer, is_numeric, require_unmasked, unboxed
from adcompiler.runtime import trees
from adcompiler.runtime.errors import ArgumentError, UnsupportedError

with needing("torch", "torch"):
    import torch

__all__ = ["function"]


def function(
    fn: Callable[..., Any], *, backend: str = "auto", memory_limit: int | str | None = None
) -> Callable[..., Any]:
    """`fn` on CPU tensors, differentiable once by `torch.autograd` or `torch.func`.

    Tensors may stand anywhere in the arguments. `fn` sees arrays over the same memory, and scalars
    for tensors with no axes. Each number or array in its result comes back as a tensor.
    """
    return _TorchLayer(fn, backend=backend, memory_limit=memory_limit)


@dataclass
class _Run:
    """One run of the function."""

    varied: list[int]  # positions among the tensors
    adjoints: Any  # from the cotangent of the value to the adjoints of those that are varied
    outline: Any  # of the value: 0.0 for each float leaf, and None for the rest
    is_float: list[bool]  # for each output


@dataclass
class _Call:
    """What passes through `apply` beside the tensors. Under `vmap` it has a run for each row."""

    layer: _TorchLayer
    given: list[Any]  # the arguments, positional ones first
    keywords: list[str]
    value: Any = None  # of the last run
    runs: list[_Run] = field(default_factory=list)

    def arguments(self, arrays: Iterator[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        given = [_replaced(value, torch.is_tensor, arrays) for value in self.given]
        count = len(given) - len(self.keywords)
        return tuple(given[:count]), dict(zip(self.keywords, given[count:], strict=True))


class _TorchLayer(Layer):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        tensors = [leaf for value in given for leaf in trees.leaves(value, torch.is_tensor)]
        call = _Call(self, given, list(kwargs))
        _, *outputs = _Operation.apply(call, _varied(tensors), *tensors)
        return _replaced(call.value, _is_output, iter(outputs))


def _varied(tensors: Sequence[torch.Tensor]) -> frozenset[int]:
    return frozenset(
        k for k, x in enumerate(tensors) if torch.is_grad_enabled() and x.requires_grad
    )


class _Operation(torch.autograd.Function):
    """Its first output is the number of the run, as a float that seems to depend on the inputs.

    So `vmap` keeps each row with its pullback, and PyTorch knows that a gradient is no constant.
    """

    @staticmethod
    def forward(call: _Call, varied: frozenset[int], *tensors: Any) -> tuple[torch.Tensor, ...]:
        arrays, adjoints = list(map(_as_array, tensors)), None
        args, kwargs = call.arguments(iter(arrays))
        if varied:
            chosen = [arrays[k] for k in sorted(varied)]
            value, adjoints = call.layer._value_and_pullback(args, kwargs, chosen)
        else:
            value = call.layer._value(*args, **kwargs)
        value = _unshared(value)
        call.value = _ordered_like(call.value, value) if call.runs else value
        leaves = list(trees.leaves(call.value, _is_output))
        for leaf in leaves:
            require_unmasked(leaf, call.layer._value.name)
        outline = trees.mapped(call.value, lambda leaf: 0.0 if trees.is_float(leaf) else None)
        call.runs.append(_Run(sorted(varied), adjoints, outline, list(map(trees.is_float, leaves))))
        # These are copies: the function may return an argument, or a work array that it reuses.
        return tuple(torch.from_numpy(np.array(y)) for y in [len(call.runs) - 1.0, *leaves])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
        ctx.runs = inputs[0].runs
        ctx.save_for_backward(output[0])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, _: Any, *cotangents: Any) -> tuple[torch.Tensor | None, ...]:
        needed = ctx.needs_input_grad[2:]
        wanted = [k for k, is_needed in enumerate(needed) if is_needed]
        pull = functools.partial(_pulled, ctx.runs, wanted)
        gradients = iter(_Pullback.apply(pull, *ctx.saved_tensors, *cotangents))
        return None, None, *(next(gradients) if is_needed else None for is_needed in needed)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise _refusal("forward mode", "`adcompiler.value_and_pushforward`")

    @staticmethod
    def vmap(info: Any, axes: Any, call: _Call, varied: frozenset[int], *tensors: Any) -> Any:
        # A tensor shows that it requires a gradient only once its batch has been taken off.
        apply = functools.partial(_Operation.apply, call, varied | _varied(tensors))
        return _by_rows(apply, info.batch_size, axes[2:], tensors)


class _Pullback(torch.autograd.Function):
    """The backward sweep, as an operation of its own, so that `torch.func` unwraps its tensors."""

    @staticmethod
    def forward(pull: Callable[..., Any], *tensors: Any) -> tuple[torch.Tensor, ...]:
        return pull(*tensors)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> Any:
        raise _refusal("a second derivative (create_graph=True)", "`adcompiler.hessian`")

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise _refusal("forward mode", "`adcompiler.hvp`")

    @staticmethod
    def vmap(info: Any, axes: Any, pull: Callable[..., Any], *tensors: Any) -> Any:
        return _by_rows(
            functools.partial(_Pullback.apply, pull), info.batch_size, axes[1:], tensors
        )


def _pulled(runs: list[_Run], wanted: list[int], number: Any, *cotangents: Any) -> tuple[Any, ...]:
    run = runs[int(number)]
    if not set(wanted) <= set(run.varied):
        raise _refusal("one gradient taken inside another", "`adcompiler.hessian`")
    floats = [d for d, is_float in zip(cotangents, run.is_float, strict=True) if is_float]
    seeds = [None if d is None else _as_array(d) for d in floats]
    adjoints = dict(zip(run.varied, run.adjoints(trees.mirror(run.outline, seeds)), strict=True))
    return tuple(_as_gradient(adjoints[k], seeds) for k in wanted)


def _by_rows(apply: Callable[..., Any], count: int, axes: Any, tensors: Sequence[Any]) -> Any:
    """The stacked outputs of `apply` for each row of a batch, and the axis of the rows in each."""
    if not count:
        raise ArgumentError("`vmap` needs at least one row to find the shape of the result")
    pairs = list(zip(tensors, axes, strict=True))
    rows = [apply(*(x if a is None else x.select(a, k) for x, a in pairs)) for k in range(count)]
    outputs = tuple(map(torch.stack, zip(*rows, strict=True)))
    return outputs, (0,) * len(outputs)


def _refusal(what: str, instead: str) -> UnsupportedError:
    return UnsupportedError(
        "a function from adcompiler.interop.torch has first derivatives in reverse mode only, so "
        f"{what} cannot pass through it. Use {instead} on the NumPy function"
    )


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


def _ordered_like(earlier: Any, value: Any) -> Any:
    """The value for a row of a batch, with its parts where an earlier row has them."""
    old, new = (None if _is_output(x) else trees.children(x) for x in (earlier, value))
    if old is not None and new is not None:
        parts = dict(new)
        if type(earlier) is type(value) and parts.keys() == dict(old).keys():
            return trees.rebuild(earlier, [_ordered_like(part, parts[key]) for key, part in old])
    elif old is None and new is None and _is_output(earlier) == _is_output(value):
        if np.shape(earlier) == np.shape(value) if _is_output(value) else _is_same(earlier, value):
            return value
    raise ArgumentError(
        f"under `vmap`, one row gave {earlier!r:.60} where another gave {value!r:.60}. Their "
        "results may differ only in the numbers: call the function in a loop instead"
    )


def _is_same(a: Any, b: Any) -> bool:
    return a is b or bool(np.array_equal(a, b))


def _as_array(tensor: torch.Tensor) -> Any:
    try:
        return unboxed(tensor.detach().resolve_conj().resolve_neg().numpy())
    except TypeError as error:
        raise ArgumentError(
            f"NumPy cannot read a {tensor.layout} tensor of {tensor.dtype} on {tensor.device}. "
            "Convert it first, with `.cpu()`, `.float()` or `.to_dense()`"
        ) from error
    except RuntimeError as error:
        raise ArgumentError(
            f"NumPy cannot read this tensor ({error}). In place of `vectorize=True` or "
            "`is_grads_batched=True`, use `torch.func.jacrev` or `torch.func.vmap`"
        ) from error


def _as_gradient(adjoint: Any, seeds: list[Any]) -> torch.Tensor:
    """PyTorch may keep this tensor as `.grad` and add to it, so it needs memory of its own."""
    array = np.asarray(adjoint)
    is_borrowed = any(seed is not None and np.may_share_memory(array, seed) for seed in seeds)
    if is_borrowed or not (array.flags.writeable and array.flags.forc):
        array = array.copy()
    return torch.from_numpy(array)

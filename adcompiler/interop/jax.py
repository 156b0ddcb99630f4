"""A NumPy function as an operation of JAX, by a callback in each sweep."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.interop._extras import needing
from adcompiler.interop._layer import Layer, is_numeric, require_unmasked, unboxed
from adcompiler.runtime import trees
from adcompiler.runtime.errors import ArgumentError, NonDifferentiableError

with needing("jax", "jax", "jaxlib"):
    import jax
    import jax.numpy as jnp
    from jax.custom_derivatives import SymbolicZero

__all__ = ["function"]

MOST_SIGNATURES = 64
_WIDE = "float64", "complex128", "int64", "uint64"


def function(
    fn: Callable[..., Any],
    result_shape: Any = None,
    *,
    backend: str = "auto",
    memory_limit: int | str | None = None,
) -> Callable[..., Any]:
    """`fn` on JAX arrays, usable under `jax.grad`, `jax.jit` and `jax.vmap`.

    Arguments and result are pytrees. `result_shape` is a shape, or a pytree of
    `jax.ShapeDtypeStruct`; without it, one call on ones finds the result's shape. As JAX requires
    of any callback, `fn` must be pure.
    """
    return _JaxLayer(fn, result_shape=result_shape, backend=backend, memory_limit=memory_limit)


@jax.tree_util.register_pytree_node_class
class _InOrder:
    """Stands for a dict while it is flattened. JAX would sort it, which the function may notice."""

    def __init__(self, original: Any) -> None:
        self.original = original

    def tree_flatten(self) -> tuple[list[Any], Any]:
        given = self.original
        maker = (given.default_factory,) if type(given) is defaultdict else ()
        return list(map(_in_order, given.values())), (tuple(given), *maker)

    @classmethod
    def tree_unflatten(cls, outline: Any, parts: Any) -> Any:
        keys, *maker = outline
        pairs = zip(keys, parts, strict=True)
        return defaultdict(maker[0], pairs) if maker else dict(pairs)


def _in_order(tree: Any) -> Any:
    def is_dict(node: Any) -> bool:
        return type(node) in (dict, defaultdict)

    if is_dict(tree):
        return _InOrder(tree)
    return jax.tree.map(lambda v: _InOrder(v) if is_dict(v) else v, tree, is_leaf=is_dict)


@dataclass(frozen=True)
class _Signature:
    """All of a call but the entries of its arrays."""

    structure: Any
    leaves: tuple[Any, ...]  # a ShapeDtypeStruct for an array, and anything else as it is
    spelling: tuple[Any, ...]  # which tells apart what is equal: 1 and 1.0, or the two zeros
    has_x64: bool

    def arguments(self, arrays: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        rest = iter(arrays)
        return self.structure.unflatten([next(rest) if _is_shape(v) else v for v in self.leaves])


class _JaxLayer(Layer):
    def __init__(self, primal: Any, *, result_shape: Any = None, **options: Any) -> None:
        super().__init__(primal, **options)
        self._result_shape = result_shape
        # JAX keeps what it has compiled for a callback only while that is the same object.
        self._operation = functools.lru_cache(MOST_SIGNATURES)(functools.partial(_Operation, self))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = jax.tree.flatten(_in_order((args, kwargs)))
        outline = tuple(map(_outline_of, leaves))
        spelling = str(structure), *((type(v), repr(v)) for v in outline if not _is_shape(v))
        signature = _Signature(structure, outline, spelling, _has_x64())
        make = self._operation if _is_hashable(signature) else self._operation.__wrapped__
        operation = make(signature)
        arrays = [_as_words(x) if _is_too_wide(x) else x for x in leaves if _is_array(x)]
        return operation.structure.unflatten(operation.apply(*arrays))

    def __reduce__(self) -> Any:
        return self._shipped(self.primal, self._options | {"result_shape": self._result_shape})


class _Operation:
    """The function for one signature, from a flat list of arrays to another."""

    def __init__(self, layer: _JaxLayer, signature: _Signature) -> None:
        self.layer, self.signature = layer, signature
        self.inputs = list(filter(_is_shape, signature.leaves))
        self.writes_arguments = False
        self.structure: Any
        leaves, self.structure = jax.tree.flatten(self._example_result())
        for leaf in leaves:
            if not (
                is_numeric(leaf) or hasattr(leaf, "dtype") and not isinstance(leaf, np.ndarray)
            ):
                raise ArgumentError(
                    f"`{layer._value.name}` returned a {type(leaf).__name__}, but JAX takes only "
                    "numbers and arrays, in tuples, lists, dicts and registered classes"
                )
        self.outputs = list(map(_shape_of, leaves))
        self.apply: Any = jax.custom_vjp(self._primal)
        self.apply.defvjp(self._forward, self._backward, symbolic_zeros=True)

    def _example_result(self) -> Any:
        given = self.layer._result_shape
        sizes = given if isinstance(given, tuple | list) else [given]
        if all(isinstance(size, int | np.integer) for size in sizes):
            return jax.ShapeDtypeStruct(tuple(map(int, sizes)), jnp.result_type(float))
        if given is not None:
            return given
        args, kwargs = self.signature.arguments(
            [unboxed(np.ones(x.shape, x.dtype)) for x in self.inputs]
        )
        try:
            with np.errstate(all="ignore"):
                return self.layer._value(*args, **kwargs)
        except Exception as error:
            error.add_note(
                "adcompiler: this was a call on arrays of ones, to find the shape of the result. "
                "`function(fn, result_shape=...)` makes no such call."
            )
            raise

    # These three run as JAX traces.

    def _primal(self, *arrays: Any) -> list[Any]:
        return jax.pure_callback(self._value, self.outputs, *arrays, vmap_method="sequential")

    def _forward(self, *primals: Any) -> tuple[list[Any], Any]:
        arrays = [primal.value for primal in primals]
        outputs = self._primal(*arrays)
        # A residual can hold nothing but arrays, so which of them vary is told by its keys.
        varied = {k: None for k, p in enumerate(primals) if p.perturbed and _is_float(p.value)}
        return outputs, (arrays, outputs, varied)

    def _backward(self, residual: Any, cotangents: list[Any]) -> tuple[Any, ...]:
        arrays, outputs, varied = residual
        seeds = {k: d for k, d in enumerate(cotangents) if not isinstance(d, SymbolicZero)}
        seeds = {k: d for k, d in seeds.items() if _is_float(self.outputs[k])}
        shapes = {k: self.inputs[k] for k in varied}
        operands = arrays, outputs, seeds, varied
        found = jax.pure_callback(self._adjoints, shapes, *operands, vmap_method="sequential")
        return tuple(found.get(k) for k in range(len(arrays)))

    # The rest runs on the host, with values.

    def _value(self, *arrays: Any) -> list[Any]:
        def run(inputs: list[Any]) -> Any:
            args, kwargs = self.signature.arguments(inputs)
            return self.layer._value(*args, **kwargs)

        return self._conformed(self._on_numpy(run, arrays))

    def _adjoints(
        self, arrays: list[Any], outputs: list[Any], seeds: dict[int, Any], varied: dict[int, None]
    ) -> dict[int, Any]:
        def run(inputs: list[Any]) -> Any:
            args, kwargs = self.signature.arguments(inputs)
            return self.layer._value_and_pullback(args, kwargs, [inputs[k] for k in varied])

        if not varied:
            return {}
        value, adjoints = self._on_numpy(run, arrays)
        # A sum that cancels may differ by much in another order, but not in a repeat of the run.
        is_same = _agree(self._conformed(value), outputs) or _agree(self._value(*arrays), outputs)
        if not is_same:
            adjoints = None  # JAX logs the traceback, which would keep the pullback alive
            raise NonDifferentiableError(
                f"`{self.layer._value.name}` gave another value when it ran again for the backward "
                "sweep. Under JAX it must be pure: pass it its random draws, or a seed"
            )
        parts = [_seed(seeds.get(k), leaf) for k, leaf in enumerate(jax.tree.leaves(value))]
        found = zip(varied, adjoints(self.structure.unflatten(parts)), strict=True)
        return {k: np.asarray(_conjugate(d), self.inputs[k].dtype) for k, d in found}

    def _on_numpy(self, run: Callable[[list[Any]], Any], arrays: Sequence[Any]) -> Any:
        """JAX's memory is read-only. It is copied only for a function that then fails on it."""
        wide = () if self.signature.has_x64 else _WIDE
        pairs = zip(map(np.asarray, arrays), self.inputs, strict=True)
        arrays = [_from_words(a, x) if x.dtype.name in wide else a for a, x in pairs]
        if not self.writes_arguments:
            try:
                return run([unboxed(a.view()) for a in arrays])
            except Exception:  # NumPy, Numba and Cython each refuse the write in their own way
                pass
        result = run([unboxed(np.array(a)) for a in arrays])
        self.writes_arguments = True
        return result

    def _conformed(self, value: Any) -> list[Any]:
        structure: Any
        leaves, structure = jax.tree.flatten(value)
        shapes, expected = list(map(np.shape, leaves)), [y.shape for y in self.outputs]
        if structure != self.structure or shapes != expected:
            raise ArgumentError(
                f"`{self.layer._value.name}` returned {structure} with shapes {shapes}, where "
                f"{self.structure} with {expected} was expected. JAX must know the shapes before "
                "the values: give `result_shape`, and let them depend on static arguments only"
            )
        return [
            self._converted(leaf, y.dtype) for leaf, y in zip(leaves, self.outputs, strict=True)
        ]

    def _converted(self, leaf: Any, dtype: np.dtype) -> np.ndarray:
        """A copy: JAX may adopt the memory, and the function may reuse it."""
        require_unmasked(leaf, self.layer._value.name)
        array = np.asarray(leaf)
        if np.can_cast(array.dtype, dtype, "same_kind") and dtype.kind in "fc":
            return array.astype(dtype)
        if array.dtype.kind in "biu" and np.array_equal(converted := array.astype(dtype), array):
            return converted
        raise ArgumentError(
            f"`{self.layer._value.name}` returned {array.dtype} values that do not fit the "
            f"{dtype} that was expected. JAX must know the type before the values: give "
            "adcompiler a `result_shape` with a wider one"
        )


def _is_array(leaf: Any) -> bool:
    is_numpy = isinstance(leaf, np.ndarray | np.number) and leaf.dtype.kind not in "OSUmM"
    return is_numpy or isinstance(leaf, jax.Array)


def _outline_of(leaf: Any) -> Any:
    if _is_array(leaf):
        return (
            jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if _is_too_wide(leaf) else _shape_of(leaf)
        )
    if _holds_a_tracer(leaf, set()):
        raise ArgumentError(
            f"JAX cannot see the traced arrays in a {type(leaf).__name__}. Register the class, as "
            "with `jax.tree_util.register_dataclass`, or pass a dict or a named tuple"
        )
    return leaf


def _holds_a_tracer(value: Any, seen: set[int]) -> bool:
    if isinstance(value, jax.Array):
        return isinstance(value, jax.core.Tracer)
    if id(value) in seen or not (items := trees.children(value)):
        return False
    seen.add(id(value))
    return any(_holds_a_tracer(part, seen) for _, part in items)


def _is_too_wide(leaf: Any) -> bool:
    """Whether it is NumPy data that JAX would round, or wrap around, to 32 bits."""
    is_plain = type(leaf) is np.ndarray or isinstance(leaf, np.number)
    return is_plain and leaf.dtype.name in _WIDE and not _has_x64()


def _as_words(array: Any) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint32)


def _from_words(words: np.ndarray, like: Any) -> np.ndarray:
    return np.ascontiguousarray(words).view(like.dtype).reshape(like.shape)


def _is_shape(leaf: Any) -> bool:
    return isinstance(leaf, jax.ShapeDtypeStruct)


def _shape_of(leaf: Any) -> Any:
    dtype = jnp.result_type(leaf)
    if not isinstance(dtype, np.dtype) or not issubclass(dtype.type, np.number | np.bool_):
        raise ArgumentError(
            f"NumPy has no arithmetic for an array of {dtype}. Convert it first, with "
            "`.astype(jnp.float32)`, or with `jax.random.key_data` for a key"
        )
    return jax.ShapeDtypeStruct(getattr(leaf, "shape", ()), dtype)


def _is_float(leaf: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jnp.inexact)


def _has_x64() -> bool:
    return jnp.result_type(float) == np.float64


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _conjugate(array: Any) -> Any:
    """A complex adjoint in JAX is the conjugate of ours."""
    array = unboxed(np.asarray(array))
    return array.conj() if np.iscomplexobj(array) else array


def _seed(cotangent: Any, leaf: Any) -> Any:
    """The adjoint of a leaf of the value, which may be of a narrower kind than JAX was told."""
    if cotangent is None or not _is_float(leaf):
        return None
    return _conjugate(cotangent if np.iscomplexobj(leaf) else np.real(cotangent))


def _agree(again: list[Any], first: list[Any]) -> bool:
    return all(map(_is_close, again, map(np.asarray, first)))


def _is_close(again: np.ndarray, first: np.ndarray) -> bool:
    """Whether two runs differ by no more than the order of their sums can explain."""
    if first.dtype.kind not in "fc":
        return bool(np.array_equal(again, first))
    scale = np.max(np.abs(first), initial=0.0, where=np.isfinite(first))
    tolerance = np.sqrt(np.finfo(first.dtype).eps) * scale
    return bool(np.allclose(again, first, rtol=0, atol=tolerance, equal_nan=True))

"""A derivative as a Numba function: a kernel for any size, behind a wrapper that Numba types."""

from __future__ import annotations

import ast
import functools
import types
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from adcompiler.driver.recorded import definition_site
from adcompiler.export import expressions, searches
from adcompiler.export.expressions import group
from adcompiler.export.signature import Parameter, Signature, parameters_of, traced
from adcompiler.export.spelling import is_literal, tuple_of
from adcompiler.frontend.state.forms import Fixed, Leaf
from adcompiler.frontend.state.machine import AlwaysRaises
from adcompiler.inspection import obstacles
from adcompiler.ir.nodes import NotTyped
from adcompiler.ir.types import is_inexact, shape_of
from adcompiler.runtime import trees
from adcompiler.runtime.errors import Obstacle, UnsupportedError
from adcompiler.typed.pipeline import Mode, Request, exported

if TYPE_CHECKING:
    from adcompiler.api.derivative import Derivative

MODES: dict[str, Mode] = {
    "gradient": "grad",
    "value_and_gradient": "grad",
    "value_and_pushforward": "jvp",
    "jacobian": "jvp",
    "hvp": "hvp",
    "hessian": "hvp",
}


def jitted(derivative: Derivative, args: Any, kwargs: Any) -> Any:
    def refusal(what: str, help: str) -> UnsupportedError:
        where = definition_site(derivative.primal)
        return UnsupportedError(Obstacle(f"a `jitted` derivative cannot {what}", where, help=help))

    if derivative.transform not in MODES:
        raise refusal("hold a pullback", "take the gradient of the value's weighted sum.")
    for p in parameters_of(derivative, args, kwargs)[0]:
        if not _can_pass(p.value):
            help = (
                "pass numbers, arrays, or tuples or named tuples of them. A dict, record or "
                "function that stays the same can be a global or a closure variable instead."
            )
            raise refusal(f"be passed `{p.name}`, a {type(p.value).__name__}", help)
    try:
        signature = traced(derivative, args, kwargs, native=True)
        signature.require_no_python()
        if signature.program.written_back:
            raise refusal("write to a global array", "pass that array as an argument.")
        searches.require_slope(derivative, signature, args, kwargs)
        request = Request(MODES[derivative.transform], signature.wrt_leaves)
        flat = signature.program.compiled(request, exported(native=True))
    except NotTyped as error:
        if isinstance(error, AlwaysRaises):
            derivative.record(args, kwargs)
        raise obstacles.unsupported(derivative, error, args, kwargs) from None
    if not _can_return(signature.program.form):
        raise refusal("return this structure", "return numbers, arrays, or tuples of them.")
    is_matrix = derivative.transform in ("jacobian", "hessian")
    if is_matrix and not (
        isinstance(signature.program.form, Leaf)
        and not isinstance(derivative.wrt, tuple)
        and signature.is_leaf(*signature.wrt)
    ):
        raise refusal("return this matrix in blocks", "take one array to one array.")
    if is_matrix and np.iscomplexobj(next(iter(signature.wrt)).value):
        raise refusal("take this matrix by complex numbers", "pass the two parts as reals.")
    return _Wrapper(derivative, signature).compiled(flat)


def _can_pass(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_can_pass, value))
    return is_literal(value) or isinstance(value, complex | np.generic) or type(value) is np.ndarray


def _can_return(form: Any) -> bool:
    if isinstance(form, Leaf | Fixed):
        return True
    return not form.is_object and issubclass(form.cls, tuple) and all(map(_can_return, form.parts))


def _fitter(sample: Any, name: str, may_copy: bool) -> Any:
    """A Numba function that returns its argument as the kernel wants it, or fails to compile."""
    import numba
    from numba.extending import overload

    wanted = numba.typeof(sample)

    def fit(value: Any) -> Any:
        raise NotImplementedError("only for Numba code")

    @overload(fit, strict=False)
    def _(value: Any) -> Any:
        kind = numba.types.unliteral(value)
        if isinstance(wanted, numba.types.Array) and isinstance(kind, numba.types.Array):
            fits = (kind.dtype, kind.ndim) == (wanted.dtype, wanted.ndim)
            if fits and kind.layout != "C" and (may_copy or wanted.layout != "C"):
                return lambda value: np.ascontiguousarray(value)
            kind = wanted if fits and kind.layout == "C" else kind
        if wanted == numba.float64 and isinstance(kind, numba.types.Integer):
            return lambda value: float(value)
        if kind != wanted:
            raise numba.TypingError(f"`{name}` must be {wanted}, but is {kind}")
        return lambda value: value

    return fit


class _Wrapper:
    def __init__(self, derivative: Derivative, signature: Signature) -> None:
        self.derivative, self.signature, self.program = derivative, signature, signature.program
        self.scope: dict[str, Any] = {"np": np}
        self.prefix = "_" * (1 + max(len(p.name) for p in signature.parameters))  # so no clashes
        self.leaves = [
            expressions.written(signature, local.expression, self.named)
            if local.origin == "argument"
            else self.named(np.array(local.value) if leaf.is_list else _frozen(local.value))
            for leaf, local in zip(self.program.inputs, signature.leaves, strict=True)
        ]

    def named(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, str):
            return repr(value)
        self.scope[name := f"{self.prefix}k{len(self.scope)}"] = value
        return name

    def names(self, stem: str, count: int) -> list[str]:
        return [f"{self.prefix}{stem}{k}" for k in range(count)]

    def compiled(self, flat: Any) -> Any:
        import numba

        kernel = f"{flat.__name__}_kernel"
        inner = flat.__globals__ | {kernel: flat.__globals__[kernel].jitted()}
        flat_name = self.named(numba.njit(types.FunctionType(flat.__code__, inner)))
        # Numba has no keyword-only parameters.
        parameters = [replace(p, key=k) for k, p in enumerate(self.signature.parameters)]
        declared = expressions.parameter_list(parameters, self.named)
        if self.derivative.keywords:  # last, and after a default it needs one of its own
            declared += ", tangent=None" if "=" in declared else ", tangent"
        rows = [f"def derivative({declared}):", *self._checks(), *self._body(flat_name)]
        exec("\n    ".join(rows), self.scope)
        return numba.njit(self.scope["derivative"])

    def _checks(self) -> Iterator[str]:
        program = self.program
        # First, since a fitter's copy would hide it.
        arrays = [k for k, leaf in enumerate(program.inputs) if shape_of(leaf.var.type)]
        for k, other in ((k, other) for k in program.alone for other in arrays if other != k):
            message = f"`{program.inputs[k].var.name}` is written, and shares memory: pass a copy"
            overlap = f"{self.named(_overlap())}({self.leaves[k]}, {self.leaves[other]})"
            yield f"if {overlap}: raise ValueError({message!r})"
        written = {program.inputs[k].path.root for k in program.written}
        for p in self.signature.parameters:
            may_copy = p.key not in written and getattr(p.value, "ndim", 0) == 1
            yield f"{p.name} = {self.named(_fitter(p.value, p.name, may_copy))}({p.name})"
        for guard in self.signature.conditions(frozen=True):
            if not ast.unparse(guard).startswith("type("):  # the fitters have seen to that
                text = expressions.written(self.signature, guard, self.named)
                message = f"this derivative is only for calls where {text}"
                yield f"if not ({text}): raise TypeError({message!r})"

    def _body(self, flat: str) -> Iterator[str]:
        derivative, program, wrt = self.derivative, self.program, self.signature.wrt_leaves
        kinds, mode = program.output_types, MODES[derivative.transform]
        outputs = self.names("y", len(wrt) if mode == "hvp" else len(kinds))
        results = self.names("d", sum(map(is_inexact, kinds)) if mode == "jvp" else len(wrt))
        tangents = self.names("t", len(wrt) * (mode != "grad"))
        arguments = ", ".join([*self.leaves, *tangents])
        call = f"{group(outputs)}, {group(results)} = {flat}({arguments})"
        if derivative.transform in ("jacobian", "hessian"):
            yield from self._columns(call, tangents[0], results[0], mode)
            return
        yield from self._tangents(tangents) if tangents else ()
        yield call
        if mode == "hvp":
            yield f"return {self._like_wrt(results)}"
            return
        value = expressions.rebuilt(program.form, iter(outputs), self.named)
        if mode == "jvp":
            tangent = expressions.tangent_of(program.form, value, iter(results), self.named)
            yield f"return {value}, {tangent}"
        elif derivative.transform == "gradient":
            yield f"return {self._like_wrt(results)}" + f", {value}[1]" * derivative.has_aux
        else:
            yield f"return {value}, {self._like_wrt(results)}"

    def _tangents(self, names: list[str]) -> Iterator[str]:
        several, remaining = isinstance(self.derivative.wrt, tuple), iter(names)
        for position, leaves in enumerate(self.signature.wrt.values()):
            for k in leaves:
                keys = (*[position] * several, *self.program.inputs[k].path.keys)
                sample, name = self.signature.leaves[k].value, next(remaining)
                fit = self.named(_fitter(_frozen(sample), "tangent", may_copy=True))
                yield f"{name} = {fit}(tangent{''.join(f'[{key}]' for key in keys)})"
                if isinstance(sample, np.ndarray):
                    message = "a tangent must have the shape of its argument"
                    differs = f"{name}.shape != {self.leaves[k]}.shape"
                    yield f"if {differs}: raise ValueError({message!r})"

    def _columns(self, call: str, unit: str, column: str, mode: str) -> list[str]:
        """A Jacobian, from one forward sweep for each entry of the argument."""
        (k,), (j, matrix, size) = self.signature.wrt_leaves, self.names("m", 3)
        x, kind = self.leaves[k], self.program.inputs[k].var.type
        if not shape_of(kind):
            sample = self.signature.leaves[k].value
            one = np.ones_like(sample) if isinstance(sample, np.ndarray) else type(sample)(1)
            return [f"{unit} = {self.named(one)}", call, f"return {column}"]
        result = kind if mode == "hvp" else self.program.output_types[0]
        shaped, dtype = shape_of(result), f"np.{kind.dtype.name}"
        wide = f"np.{np.result_type(kind.dtype, 1j).name}" if result.dtype.kind == "c" else dtype
        return [
            f"{unit} = np.zeros({x}.shape, {dtype})",
            f"{size} = {x}.size",
            f"{unit}.ravel()[:1] = 1",
            call,
            f"{matrix} = np.empty(({f'{column}.size' if shaped else 1}, {size}), {wide})",
            f"for {j} in range({size}):",
            f"    if {j}:",
            f"        {unit}.ravel()[{j} - 1], {unit}.ravel()[{j}] = 0, 1",
            f"        {call}",
            f"    {matrix}[:, {j}] = {column}{'.ravel()' * bool(shaped)}",
            f"return {matrix}.reshape({f'{column}.shape + ' * bool(shaped)}{x}.shape)",
        ]

    def _like_wrt(self, names: list[str]) -> str:
        remaining = iter(names)

        def mirrored(value: Any) -> str:
            if not isinstance(value, tuple):
                return next(remaining) if trees.is_float(value) else "None"
            maker = "" if type(value) is tuple else self.named(type(value))
            return maker + tuple_of(map(mirrored, value))

        wrt: list[Parameter] = list(self.signature.wrt)
        several = isinstance(self.derivative.wrt, tuple)
        return mirrored(tuple(p.value for p in wrt) if several else wrt[0].value)


def _frozen(value: Any) -> Any:
    return value.copy("C") if isinstance(value, np.ndarray) else value


@functools.cache
def _overlap() -> Any:
    """`np.may_share_memory`, for Numba code."""
    import numba

    @numba.njit
    def bounds(value: Any) -> tuple[Any, Any]:
        array = np.atleast_1d(np.asarray(value))  # a number is left for its fitter to refuse
        low = high = np.int64(array.ctypes.data)
        for length, stride in zip(array.shape, array.strides):  # noqa: B905
            low, high = low + min((length - 1) * stride, 0), high + max((length - 1) * stride, 0)
        return low, high + array.itemsize if array.size else low

    @numba.njit
    def overlap(a: Any, b: Any) -> bool:
        (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
        return max(a_low, b_low) < min(a_high, b_high)

    return overlap

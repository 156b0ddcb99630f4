"""A call of a Numba function: its signature, its globals, and the helper that its body calls."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler.frontend import source as sources
from adcompiler.frontend.jitted import (
    arithmetic,
    internals,
    library,
    loops,
    merges,
    rewriting,
    sets,
    ufuncs,
)
from adcompiler.frontend.jitted.arithmetic import converted, settled
from adcompiler.frontend.jitted.functions import Function, function_of
from adcompiler.frontend.jitted.path import BOOL, C128, F64, I64, U32, U64, Kind, Path, Step, Value
from adcompiler.rules.registry import Primitive, rule_of
from adcompiler.runtime.recursion import deep_recursion

Types = tuple[Any, ...]  # Numba's, of the arguments; None for one that has none
_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_WHOLE = Kind(I64), Kind(U64), Kind(U32)
_VARIES = "it is in an inner function, and its type differs from one call of that to another."


class Body(Step):
    """The helper of a rewritten function, for some types of arguments. See `rewriting`."""

    def __init__(self, function: Function, given: Types, raises: bool, compiled: Any) -> None:
        self.function, self.given, self.raises = function, given, raises
        self.compiled = compiled  # the compilation and dispatcher that hold this code, if any
        self.frozen = compiled and function.frozen_in(*compiled)
        self._inferred: Any = None
        self._plain: dict[Any, Function] = {}
        self._steps: dict[Any, Step] = {}

    @functools.cached_property
    def _has_unsigned(self) -> bool:
        """Beside unsigned integers, a truth value may count as one."""
        return "uint" in str(self.given) or self.function.may_make_unsigned

    def run(self, path: Path, method: str, /, *args: Value, **kwargs: Value) -> Value:  # type: ignore[override]
        return getattr(self, method)(path, *args, **kwargs)

    def operate(
        self, path: Path, name: str, is_inner: bool, number: int | None, *operands: Value
    ) -> Value:
        """In a loop, a result that Numba has typed as both signed and unsigned is a float."""
        result = arithmetic.operate(path, getattr(operator, name), self.raises, is_inner, operands)
        if number is not None and isinstance(self._inferred, dict):
            if self._inferred.get(number) == Kind(F64) and path.kind(result) in _WHOLE:
                return converted(path, result, F64)
        return result

    def unsigned(self, path: Path, value: Value, is_inner: bool) -> Value:
        """What is computed from the index of a `prange` alone, and may have gone below zero."""
        if type(value) is arithmetic.Fused:
            return value if is_inner else settled(path, value)
        if path.kind(value) != Kind(I64):
            return value
        return arithmetic.Fused(value, U64) if is_inner else converted(path, value, U64)

    def taking_indices(self, path: Path, fn: Value, *places: int | str) -> Value:
        """What to call for `fn`, when the arguments at these places come from such an index."""
        if not internals.is_dispatcher(known := path.known(fn)) or has_users_rule(known):
            return fn
        if internals.has_fixed_signatures(known):
            return fn
        if (key := (known, places)) not in self._steps:
            function = function_of(known)
            named = enumerate(function.parameters.parameters)
            names = frozenset(name for k, name in named if k in places or name in places)
            variant = function.taking_indices(names)
            self._steps[key] = Step(lambda path, /, *a, **k: evaluated(path, variant, a, k, self))
        return self._steps[key]

    def displayed(self, path: Path, is_constant: bool, is_run_through: bool, *keys: Value) -> Value:
        """`{a, b, c}`."""
        constants = self.function.frozen_sets if is_constant else []
        return library.new_set(path, sets.written, keys, constants, is_run_through)

    def collected(self, path: Path, keys: Value) -> Value:
        """A set comprehension, given the list of its keys."""
        return library.new_set(path, sets.made, keys, False)

    def in_place(self, path: Path, name: str, target: Value, operand: Value) -> Value:
        return arithmetic.in_place(path, getattr(operator, name), self.raises, target, operand)

    def identical(self, path: Path, a: Value, b: Value) -> Value:
        """Numba's numbers and arrays are not objects, so it compares what they are made of."""
        if (kind := path.kind(a)) is None or kind != path.kind(b):
            return path.call(operator.is_, a, b)
        if kind.ndim is None:
            return self.operate(path, "eq", False, None, a, b)
        return path.is_same_view(a, b)

    def widened(self, path: Path, value: Value) -> Value:
        return arithmetic.widened(path, value)

    def listed(self, path: Path, *items: Value) -> Value:
        return path.new_list(library.unified(path, items))

    def method(
        self, path: Path, owner: Value, name: str, /, *args: Value, **kwargs: Value
    ) -> Value:
        """That of an array is the function of the same name."""
        if (kind := path.kind(owner)) is not None and kind.ndim is not None:
            return self.call(path, getattr(np, name), False, owner, *args, **kwargs)
        return self.call(path, path.call(getattr, owner, name), False, *args, **kwargs)

    def sort(self, path: Path, items: Value, **kwargs: Value) -> None:
        library.sort(path, items, **kwargs)

    def span(self, path: Path, *ends: Value) -> slice:
        return slice(*ends)

    def declared(self, path: Path, name: str, value: Value) -> Value:
        return as_declared(path, value, internals.kind_from(self.function.locals[name]))

    def place(self, path: Path, base: Value, index: Value) -> Value:
        return path.place(base, index)

    def update(self, path: Path, name: str, place: Value, operand: Value) -> None:
        (base, index, old, *_), fn = place, getattr(operator, name)
        if arithmetic.is_plain_update(path, fn, old, operand):
            path.update(fn, place, operand)
        else:
            self.store(path, arithmetic.in_place(path, fn, self.raises, old, operand), base, index)

    def store(self, path: Path, value: Value, base: Value, index: Value) -> None:
        kind, array = path.kind(value), path.kind(base)
        if kind and array and array.dtype.kind in "iu" and kind.ndim is None:
            value = converted(path, value, array.dtype)
        elif kind and not array and kind.ndim is None and (held := path.entry_kind(base)):
            if np.can_cast(kind.dtype, held.dtype, "same_kind"):
                value = converted(path, value, held.dtype)
            else:
                cause = f"its items are {held.dtype}, to which Numba may convert a {kind.dtype}."
                help = "fill it with floats from the start, as in `[0.0] * n`."
                path.refuse("this assignment to an item of a list or dict", cause, help)
        path.store(base, index, value)

    def read(self, path: Path, number: int, value: Value) -> Value:
        """A value that Numba may have converted, to the type of those that could be in its place.

        Finding that out takes as long as half a compilation, so ordinary numbers do not ask.
        """
        if isinstance(value, tuple) and not _is_ordinary(path, value):
            return self._as_inferred(path, number, value)
        kind = path.kind(value)
        if kind == Kind(I64) and not path.is_typed and not -(2**31) < value < 2**31:
            return self._if_inferred(path, number, value)  # as a float, it would not wrap
        if kind is None or kind.dtype in (F64, I64, C128):
            return value
        if kind.dtype == BOOL and not self._has_unsigned:
            return value
        return self.read_exactly(path, number, value)

    def read_growing(self, path: Path, number: int, value: Value) -> Value:
        """A running product, which a branch that typed code has dropped may make a float."""
        if path.is_typed and path.kind(value) == Kind(I64):
            return self._if_inferred(path, number, value)
        return self.read(path, number, value)

    def read_exactly(self, path: Path, number: int, value: Value) -> Value:
        kind = path.kind(value)
        if kind is None or kind.ndim is not None or kind.dtype in (F64, C128):
            return value
        return self._as_inferred(path, number, value)

    def _as_inferred(self, path: Path, number: int, value: Value) -> Value:
        if (kind := self.inferred(path).get(number)) is _VARIES:
            help = "give that function an `@njit` of its own."
            path.refuse("this use of a number whose type Numba infers", _VARIES, help)
        return as_declared(path, value, kind)

    def unified(self, path: Path, value: Value) -> Value:
        """A result, in the type that Numba gives all those of the function."""
        is_ordinary = _is_ordinary(path, value)
        if (is_ordinary and not _may_widen(path, value)) or not self.function.has_several_results:
            return value
        if is_ordinary:
            return self._if_inferred(path, None, value)
        return as_declared(path, value, self.inferred(path)[None])

    def _if_inferred(self, path: Path, number: int | None, value: Value) -> Value:
        """For an integer, whose type matters too seldom to refuse a call for."""
        kinds = self._inferred = self._inferred or self._infer()
        return value if isinstance(kinds, str) else as_declared(path, value, kinds.get(number))

    def inferred(self, path: Path) -> dict[int | None, Any]:
        """The kind of each numbered read, and under None that of the result."""
        if self._inferred is None:
            self._inferred = self._infer()
        if isinstance(self._inferred, str):
            help = "pass only numbers, arrays and tuples of them, and see that the plain call runs."
            path.refuse("this use of a number whose type Numba infers", self._inferred, help)
        return self._inferred

    def _infer(self) -> dict[int | None, Any] | str:
        if None in self.given:
            return "the type that Numba gives one of the function's arguments is not known."
        function, written = self.function, sources.source_of(self.function.fn)
        with deep_recursion:
            tree = rewriting.with_probes(written)
            module = rewriting.in_binder(tree, function.fn.__code__.co_freevars)
            code = rewriting.code_in(module, written.file)
        old = self.frozen.replacements() if self.frozen else {}
        fn = function.outside.with_values(old | {merges.PROBE: internals.probe()}, code)
        found = internals.inferred(fn, self.given, function.locals)
        if isinstance(found, Exception):
            return f"Numba cannot type the function: {str(found).strip().splitlines()[-1].strip()}"
        result = getattr(found[1], "yield_type", found[1])
        kinds: dict[int | None, Any] = {None: internals.kind_from(result)}
        for number, is_inner, given in found[0]:
            kind = internals.kind_from(given)
            kinds[number] = _VARIES if is_inner and kinds.get(number, kind) != kind else kind
        return kinds

    def call(
        self, path: Path, fn: Value, is_inner: bool, /, *args: Value, **kwargs: Value
    ) -> Value:
        known = path.known(fn)
        known = known if type(known).__hash__ is not None else None
        if isinstance(known, np.ufunc) and known.nout == 1 and known.signature is None:
            if len(args) == known.nin and not kwargs:
                return arithmetic.operate(path, known, self.raises, is_inner, args)
        args = tuple(_for_numpy(path, settled(path, x)) for x in args)
        kwargs = {name: _for_numpy(path, x) for name, x in kwargs.items()}
        if known is None:
            return path.call(fn, *args, **kwargs)
        return self._call_known(path, known, args, kwargs)

    def _call_known(self, path: Path, fn: Any, args: Sequence[Value], kwargs: Any) -> Value:
        if has_users_rule(fn):
            return path.call(fn, *args, **kwargs)
        if internals.is_compiled(fn):
            return call_compiled(path, fn, args, kwargs, self)
        if isinstance(fn, np.ufunc) and len(args) + len(kwargs) == fn.nin + 1 == fn.nargs:
            given = [*args, *kwargs.values()]
            if fn.signature is None and all(map(path.kind, given)):
                return arithmetic.into(path, fn, given[-1], given[:-1])
        if fn in library.OPERATORS and not kwargs and len(args) < 3:
            return arithmetic.operate(path, library.OPERATORS[fn], self.raises, False, args)
        if fn is divmod:
            return tuple(
                self.operate(path, name, False, None, *args) for name in ("floordiv", "mod")
            )
        if fn is sum:
            return self._call_plain(path, loops.total, args, kwargs)
        if internals.is_overloaded(fn):
            return self._call_overload(path, fn, args, kwargs)
        return library.called(path, fn, args, kwargs)

    def _call_plain(self, path: Path, fn: Any, args: Sequence[Value], kwargs: Any) -> Value:
        if fn not in self._plain:
            self._plain[fn] = Function(fn)
        return evaluated(path, self._plain[fn], args, kwargs, self)

    def _call_overload(self, path: Path, fn: Any, args: Sequence[Value], kwargs: Any) -> Value:
        given, named = (
            tuple(map(path.numba_type, args)),
            {name: path.numba_type(x) for name, x in kwargs.items()},
        )
        key = fn, given, *named.items()
        if key not in self._plain:
            is_typed = None not in (*given, *named.values())
            found = internals.implementation(fn, given, named) if is_typed else None
            if found is None:
                cause = "none of its overloads is known to take these arguments."
                path.refuse(f"this call to `{fn.__name__}`", cause, "decorate it with `@njit`.")
            self._plain[key] = (
                function_of(found) if internals.is_compiled(found) else Function(found)
            )
        return evaluated(path, self._plain[key], args, kwargs, self)


def has_users_rule(fn: Any) -> bool:
    return isinstance(rule := rule_of(fn), Primitive) and rule.from_user


def common_kind(kinds: Sequence[Kind | None]) -> Kind | None:
    """That of the numbers in one container."""
    if not kinds or any(kind is None or kind.ndim is not None for kind in kinds):
        return None
    return Kind(np.result_type(*(kind.dtype for kind in kinds)))  # type: ignore[union-attr]


def _for_numpy(path: Path, value: Value) -> Value:
    """Numba's types serve as dtypes."""
    kind = internals.kind_from(value)
    return kind.dtype if isinstance(kind, Kind) and kind.ndim is None else value


def as_declared(path: Path, value: Value, kind: Any) -> Value:
    """Numba converts numbers, also inside tuples, but never arrays."""
    if isinstance(kind, Kind):
        is_number = kind.ndim is None and (have := path.kind(value)) and have.ndim is None
        return converted(path, value, kind.dtype) if is_number else value
    if isinstance(kind, tuple) and isinstance(value, tuple) and len(kind) == len(value):
        return tuple.__new__(type(value), map(functools.partial(as_declared, path), value, kind))
    return value


def _from_python(path: Path, value: Value, handed: list[tuple[Value, Value]]) -> Value:
    """Numba copies a set into a table of its own. `handed` gets each copy, with the original."""
    if not path.is_pythons_set(value):
        return value
    handed.append((path.call(sets.filled, value), value))
    return handed[-1][0]


def _for_python(path: Path, value: Value, handed: list[tuple[Value, Value]]) -> Value:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_for_python(path, part, handed) for part in value])
    if type(value) is sets.Set:
        return next((old for new, old in handed if new is value), set(list(value)))  # noqa: C414
    kind = path.kind(value)
    return path.call(_PYTHON_TYPES[kind.dtype.kind], value) if kind and kind.ndim is None else value


def call_compiled(
    path: Path, fn: Any, args: Sequence[Value], kwargs: dict[str, Value], caller: Body | None = None
) -> Value:
    """A call of anything that Numba has compiled, from Python or from a `caller` in Numba."""
    function = function_of(fn)
    if function.options.get("forceobj"):
        return path.call(function.fn, *args, **kwargs)
    if not internals.is_dispatcher(fn):

        def kernel(path: Path, compilation: Any, *entries: Value) -> Value:
            return evaluated(path, function, entries, {}, None, compilation, raises=False)

        def result_of(given: Types) -> Any:
            return _body(function, given, None, None, False).inferred(path)[None]

        return ufuncs.called(path, fn, kernel, result_of, args, kwargs, caller is None)
    if caller:
        return evaluated(path, function, args, kwargs, caller)
    handed: list[tuple[Value, Value]] = []
    if not path.is_typed:
        args = [_from_python(path, x, handed) for x in args]
        kwargs = {name: _from_python(path, x, handed) for name, x in kwargs.items()}
    result = evaluated(path, function, args, kwargs)
    for members, original in handed:
        sets.reflect(members, original)
    return _for_python(path, result, handed)


def evaluated(
    path: Path,
    function: Function,
    args: Sequence[Value],
    kwargs: dict[str, Value],
    caller: Body | None = None,
    compilation: Any = None,
    raises: bool | None = None,
) -> Value:
    bound = _bound(path, function, args, kwargs)
    names = list(bound.arguments)
    given = tuple(path.numba_type(bound.arguments[name]) for name in names)
    for name, value in bound.arguments.items():
        if path.is_typed and path.is_pythons_set(value):
            if not rewriting.only_searched(sources.source_of(function.fn), name):
                path.assume(False, "the order of a set that is handed to Numba")
    if function.indices:
        unsigned = internals.type_from(Kind(U64))
        given = tuple(unsigned if n in function.indices else t for n, t in zip(names, given))  # noqa: B905
    dispatcher = function.dispatcher
    is_declared = compilation is not None
    if internals.is_dispatcher(dispatcher) and internals.has_fixed_signatures(dispatcher):
        compilation, is_declared = _declared_for(path, function, given), True
    elif compilation is None:
        compilation = _compiled_for(path, function, given, is_exact=caller is None)
    if is_declared:
        given = compilation.signature.args
        for name, kind in zip(names, map(internals.kind_from, given), strict=True):
            bound.arguments[name] = as_declared(path, bound.arguments[name], kind)
    body = _body(function, given, compilation, caller, raises)
    path.rely_on_globals(body)
    if body.frozen and (lost := body.frozen.lost()):
        path.refuse(
            f"this call to `{function.fn.__name__}`",
            f"`{'` or `'.join(lost)}` has changed since Numba compiled it, and the compiled "
            "function still has the old value.",
            "pass it as an argument, or call the function's `recompile()`.",
        )
    if caller and _is_callable_as_it_is(body) and path.is_constant(function, bound.args):
        for name in function.indices:
            bound.arguments[name] = as_declared(path, bound.arguments[name], Kind(U64))
        result = path.call(dispatcher, *bound.args)
        compilation = compilation or _compiled_for(path, function, given, is_exact=False)
        return as_declared(path, result, internals.kind_from(compilation.signature.return_type))
    result = path.run(body, bound.args, bound.kwargs)
    if compilation is not None:
        return as_declared(path, result, internals.kind_from(compilation.signature.return_type))
    return body.unified(path, result)


def _is_callable_as_it_is(body: Body) -> bool:
    """Whether a call from Python does what this call from Numba would."""
    function = body.function
    if not internals.is_dispatcher(function.dispatcher) or (body.frozen and body.frozen.changed()):
        return False
    if function.options.get("no_cpython_wrapper"):  # as the implementation of an overload is
        return False
    inherits = not body.raises and "error_model" not in function.options
    return not inherits and None not in map(internals.kind_from, body.given)


def _is_ordinary(path: Path, value: Value) -> bool:
    if isinstance(value, tuple):
        return all(_is_ordinary(path, part) for part in value)
    kind = path.kind(value)
    return kind is None or kind.ndim is not None or kind.dtype in (F64, I64, C128, BOOL)


def _may_widen(path: Path, value: Value) -> bool:
    """Typed code merges its own branches, so there only a constant can have missed the others."""
    if isinstance(value, tuple):
        return any(_may_widen(path, part) for part in value)
    is_whole = path.kind(value) in (Kind(I64), Kind(BOOL))
    return is_whole and (not path.is_typed or path.known(value) is not None)


def _bound(
    path: Path, function: Function, args: Sequence[Value], kwargs: dict[str, Value]
) -> inspect.BoundArguments:
    try:
        bound = function.parameters.bind(*args, **kwargs)
    except TypeError as error:
        path.fail(TypeError, str(error))
    for name, parameter in function.parameters.parameters.items():
        if name not in bound.arguments and parameter.default is not parameter.empty:
            bound.arguments[name] = path.default(function, name)
    bound.apply_defaults()
    return bound


def _body(
    function: Function, given: Types, compilation: Any, caller: Body | None, raises: bool | None
) -> Body:
    if raises is None:
        inherited = "python" if caller is None or caller.raises else "numpy"
        model = function.options.get("error_model", inherited)
        raises = model == "python" and not function.options.get("parallel")
    compiled = compilation and (compilation, function.dispatcher)
    if caller and function.options.get("inline") == "always":
        compiled = caller.compiled
    key = given, raises, compiled and id(compiled[0])
    if key not in function.bodies:
        function.bodies[key] = Body(function, given, raises, compiled)
    return function.bodies[key]


def _declared_for(path: Path, function: Function, given: Types) -> Any:
    """The compilation to whose signature Numba converts these arguments."""
    options = [c for c in function.compilations() if len(c.signature.args) == len(given)]
    if len(options) == 1 and all(map(_may_convert, given, options[0].signature.args)):
        return options[0]
    if None in given:
        cause = "the type that Numba gives one of its arguments is not known."
        path.refuse(f"this call to `{function.fn.__name__}`", cause, "give it one signature.")
    if (k := internals.closest(tuple(c.signature.args for c in options), given)) is None:
        path.fail(TypeError, f"No matching definition for argument type(s) {given}")
    return options[k]


def _may_convert(given: Any, declared: Any) -> bool:
    have, want = internals.kind_from(given), internals.kind_from(declared)
    if not isinstance(have, Kind) or not isinstance(want, Kind):
        return True
    return have == want or (have.ndim is want.ndim is None and have.dtype.kind != "c")


def _compiled_for(path: Path, function: Function, given: Types, is_exact: bool) -> Any:
    """The compilation that the plain call would run, or None if it would make a new one."""

    def fitting(keeps_layout: bool) -> list[Any]:
        ours = [t and internals.plain(t, keeps_layout) for t in given]
        return [
            compilation
            for compilation in function.compilations()
            if all(
                t is None or t == internals.plain(theirs, keeps_layout)
                for t, theirs in zip(ours, compilation.signature.args, strict=True)
            )
        ]

    found = fitting(False)
    if not any(function.frozen_in(c).changed() for c in found):
        return found[0] if found and None not in given else None
    exact = fitting(True)
    if is_exact and not path.is_typed:
        found = exact
    found = exact or found
    changes = {function.frozen_in(c).changed() for c in found}
    if len(found) > 1 and len(changes) > 1 or (is_exact and not exact and path.is_typed):
        cause = "Numba has compiled it more than once, with other values of its globals."
        path.refuse(f"this call to `{function.fn.__name__}`", cause, "call its `recompile()`.")
    return found[0] if found else None

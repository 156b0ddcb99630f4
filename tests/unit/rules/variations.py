"""Seeded variations on a call: other dtypes, orders, shapes, values, options and spellings."""

import contextlib
import copy
import inspect
import re
from dataclasses import dataclass, field, replace

import numpy as np


@dataclass(frozen=True)
class Call:
    args: tuple
    kwargs: dict
    changes: tuple = field(default=())  # what was done to the sample, for a report

    def fresh(self):
        """The arguments for one run, which may write to them."""
        return _copied(self.args), dict(
            zip(self.kwargs, _copied([*self.kwargs.values()]), strict=True)
        )

    def in_doubles(self):
        """The same call, with doubles for its arrays of integers and its narrow scalars."""

        def wide(value):
            if type(value) in (tuple, list):
                return type(value)(map(wide, value))
            is_whole = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iub"
            return value.astype(np.float64) if is_whole and value.dtype != np.int32 else value

        return replace(
            self, args=wide(self.args), kwargs={k: wide(v) for k, v in self.kwargs.items()}
        )

    def __str__(self):
        words = [*map(_shown, self.args), *(f"{k}={_shown(v)}" for k, v in self.kwargs.items())]
        return f"({', '.join(words)}) [{'; '.join(self.changes)}]"


def _shown(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if type(value) in (tuple, list):
        return f"[{', '.join(map(_shown, value[:4]))}]"
    if isinstance(value, float):
        return f"{value:.3g}"
    return repr(value) if np.isscalar(value) or value is None else type(value).__name__


def _copied(value):
    if type(value) in (tuple, list):
        return type(value)(map(_copied, value))
    if isinstance(value, np.ndarray):
        return value.copy(order="K") if value.flags.forc else with_gaps(value)
    is_generator = isinstance(value, np.random.Generator | np.random.RandomState)
    return copy.deepcopy(value) if is_generator else value


def with_gaps(a):
    wide = np.zeros((*a.shape[:-1], 2 * a.shape[-1]), a.dtype)[..., ::2]
    wide[...] = a
    return wide


def _with_entry(a, rng, value):
    a = a.astype(np.result_type(a, value))
    a.flat[rng.choice([0, -1, rng.integers(a.size)])] = value
    return a


def _with_repeat(a, rng):
    a, k = a.copy(), rng.integers(1, a.size)
    a.flat[k] = a.flat[k - 1]
    return a


def _cut(a, rng, stop):
    return a[(slice(None),) * rng.integers(a.ndim) + (slice(stop),)].copy()


def _stretched(a, low, high, dtype):
    """Integers in the same order as `a`, over most of a narrow type's range."""
    a = np.real(a)
    return np.rint(low + (high - low) * (a - a.min()) / (np.ptp(a) or 1)).astype(dtype)


OF_ARRAYS = {
    "single": lambda a, rng: a.astype(np.complex64 if np.iscomplexobj(a) else np.float32),
    "complex": lambda a, rng: a + 0.3j * np.flip(a),
    "uint8": lambda a, rng: _stretched(a, 3, 250, np.uint8),
    "falling uint8": lambda a, rng: _stretched(a, 250, 3, np.uint8),
    "int16": lambda a, rng: _stretched(a, -30000, 30000, np.int16),
    "small int64": lambda a, rng: np.rint(3 * np.real(a)).astype(np.int64),
    "large int64": lambda a, rng: np.rint(4e9 * np.real(a)).astype(np.int64),
    "bool": lambda a, rng: np.real(a) > np.median(np.real(a)),
    "Fortran order": lambda a, rng: np.asfortranarray(a),
    "gaps": lambda a, rng: with_gaps(a),
    "list": lambda a, rng: a.tolist(),
    "empty": lambda a, rng: _cut(a, rng, 0),
    "length 1": lambda a, rng: _cut(a, rng, 1),
    "length 2": lambda a, rng: _cut(a, rng, 2),
    "shorter": lambda a, rng: _cut(a, rng, -1),
    "axis more": lambda a, rng: np.stack([a, 0.7 * a + 0.1] if a.dtype.kind in "fc" else [a, a]),
    "axis of 1 more": lambda a, rng: a[None],
    "axis less": lambda a, rng: a[0],
    "reversed": lambda a, rng: np.flip(a).copy(),
    "negated": lambda a, rng: -a,
    "shifted": lambda a, rng: a + 9,
    "constant": lambda a, rng: np.full_like(a, a.flat[0]),
    "zeros": lambda a, rng: np.zeros_like(a),
    "near 1": lambda a, rng: 1.0 - 1e-12 * np.abs(a),
    "a repeat": _with_repeat,
    **{f"times {s:g}": lambda a, rng, s=s: s * a for s in (40.0, 1e3, 1e9, 1e200, 1e-12, 1e-200)},
    **{
        f"one {value}": lambda a, rng, value=value: _with_entry(a, rng, value)
        for value in (0, np.nan, np.inf, -np.inf)
    },
}
FLOATS = (0.0, 1.0, -0.7, -3.0, 1e-12, 1 - 1e-12, 40.0, -40.0, 520.5, 1e9, 1e200, np.nan, np.inf)
FLOATS += (-np.inf, 2, 100, np.float32(0.6), np.uint8(200), np.array([0.3, 1.7]))
INTEGERS = (0, 1, -1, 2, -2, 3, 4, 7, 30, -9)
AXES = (0, 1, -1, -2, 5, None, (0,), (0, -1), (0, 0), ())
DTYPES = (np.float32, np.float64, np.complex128, np.int64, np.int8, bool)


def _pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _words(fn):
    """The strings that the real function's documentation mentions."""
    text = (getattr(fn, "__doc__", None) or "").split("Examples\n")[0]
    return sorted({*re.findall(r"['\"`]([A-Za-z][\w\- ]{0,18})['\"`]", text), "unheard of"})


def _changed(value, name, fn, rng):
    """Another value of an argument, and words for the change."""
    if name.startswith("ax"):
        return (new := _pick(rng, AXES)), repr(new)
    if isinstance(value, np.ndarray):
        how = _pick(rng, list(OF_ARRAYS))
        return OF_ARRAYS[how](value, rng), how
    if type(value) in (tuple, list) and value:
        if rng.random() < 0.15:
            return value[:-1], "shorter"
        k = rng.integers(len(value))
        part, how = _changed(value[k], name, fn, rng)
        return type(value)([*value[:k], part, *value[k + 1 :]]), f"[{k}] {how}"
    if isinstance(value, bool):
        new = not value
    elif isinstance(value, str):
        new = _pick(rng, _words(fn))
    elif isinstance(value, float | complex):
        new = _pick(rng, FLOATS)
    elif isinstance(value, int):
        new = _pick(rng, INTEGERS)
        new = abs(new) if name in ("nu", "der") else new  # SciPy's splines crash on a negative one
    else:
        raise ValueError("this argument is left as it is")
    return new, repr(new)


def _parameters(fn):
    with contextlib.suppress(TypeError, ValueError):
        return list(inspect.signature(fn).parameters.values())
    return []


def _named(parameters):
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _with_argument_changed(call, fn, form, rng):
    k, names = rng.integers(len(call.args) + len(call.kwargs)), _named(_parameters(form))
    if k >= len(call.args):
        name = [*call.kwargs][k - len(call.args)]
        new, how = _changed(call.kwargs[name], name, fn, rng)
        return replace(call, kwargs=call.kwargs | {name: new}), f"{name}: {how}"
    new, how = _changed(call.args[k], names[k] if k < len(names) else "", fn, rng)
    return replace(call, args=(*call.args[:k], new, *call.args[k + 1 :])), f"{k}: {how}"


def _with_all_arrays_changed(call, fn, form, rng):
    how, seed = _pick(rng, list(OF_ARRAYS)), rng.integers(99)

    def changed(value):
        if type(value) in (tuple, list):
            return type(value)(map(changed, value))
        is_data = isinstance(value, np.ndarray) and value.dtype.kind in "fc"
        return OF_ARRAYS[how](value, np.random.default_rng(seed)) if is_data else value

    kwargs = {key: changed(value) for key, value in call.kwargs.items()}
    return replace(call, args=changed(call.args), kwargs=kwargs), f"all: {how}"


def _with_option(call, fn, form, rng):
    """One more keyword, of those that our form of the function takes."""
    taken = {*_named(_parameters(form))[: len(call.args)], *call.kwargs, "out"}
    free = [p for p in _parameters(form) if p.default is not p.empty and p.name not in taken]
    option = _pick(rng, [p for p in free if not p.name.startswith("overwrite")])
    like = option.default
    if option.name == "dtype":
        return replace(call, kwargs=call.kwargs | {"dtype": _pick(rng, DTYPES)}), "option"
    if option.name == "where":
        like = np.arange(np.shape(call.args[0])[-1]) % 3 > 0
    elif like is None:
        arrays = [np.abs(a) for a in call.args if isinstance(a, np.ndarray) and a.size]
        like = _pick(rng, [0.5, 2, True, "text", *arrays, *(a.flatten()[:4] for a in arrays)])
    if not isinstance(like, np.ndarray) or rng.random() < 0.3:
        like = _changed(like, option.name, fn, rng)[0]
    return replace(call, kwargs=call.kwargs | {option.name: like}), "option"


def _respelt(call, fn, form, rng):
    """The same call, with more or fewer arguments by position, as the real function has them."""
    parameters = _parameters(fn)
    names, count = _named(parameters), rng.integers(len(call.args) + len(call.kwargs) + 3)
    given = dict(zip(names[: len(call.args)], call.args, strict=True)) | call.kwargs
    args = tuple(given.pop(p.name, p.default) for p in parameters[: min(count, len(names))])
    if any(type(arg).__name__ == "_NoValueType" or arg is inspect.Parameter.empty for arg in args):
        raise ValueError("there is no value to spell out")
    return replace(call, args=args, kwargs=given), "respelt"


STEPS = (*[_with_argument_changed] * 5, *[_with_all_arrays_changed, _with_option] * 2, _respelt)


def varied(call, fn, form, rng):
    """`call` of `fn` with one or two things changed. `form` is our version of `fn`."""
    wanted = len(call.changes) + 1 + (rng.random() < 0.35)
    for _ in range(12):
        with contextlib.suppress(ValueError, TypeError, IndexError, OverflowError):
            call, how = _pick(rng, STEPS)(call, fn, form, rng)
            call = replace(call, changes=(*call.changes, how))
        if len(call.changes) == wanted:
            break
    return call

"""Whether our form of a library function does what the real one does, on one call.

A form that raises has refused, which is allowed: typed code then leaves the call to the real
function. What it answers must be the real answer.
"""

import contextlib
import operator
import re
import traceback
import zlib

import numpy as np
from variations import Call

from adcompiler.library.stand_ins import METHODS, OPERATORS, StandIn
from adcompiler.rules.limits import require

# A call that fails in these ways is no use of the function at all, whatever the values.
MISUSE = (TypeError, AttributeError, MemoryError, NotImplementedError, RecursionError)
MISUSE_WORDS = re.compile(
    "setting an array element|truth value of an array|not C-contiguous|out of bounds for uint8"
    "|cannot convert float|zero-size batches|no common type|Unknown dtype bool|an empty array"
    "|illegal value in|workers"
)


def is_misuse(error):
    return (
        isinstance(error, MISUSE)
        or isinstance(error, Exception)
        and MISUSE_WORDS.search(str(error))
    )


class Unlike(AssertionError):
    """The arguments are the kind of fault, and what was seen."""


def arrays_in(value):
    if isinstance(value, tuple | list):
        return [array for part in value for array in arrays_in(part)]
    return [value] if isinstance(value, np.ndarray) else []


def outcome(fn, call):
    """The result or the exception, and the arguments as the call left them."""
    args, kwargs = call.fresh()
    np.random.seed(0)
    try:
        return fn(*args, **kwargs), [*args, *kwargs.values()]
    except Exception as error:
        return error, []


def _was_required(error):
    """Whether a definition has said that the real function raises too."""
    frames = traceback.walk_tb(error.__traceback__) if isinstance(error, ValueError) else ()
    return any(frame.f_code is require.__code__ for frame, _ in frames)


def _result(outcome):
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def nudged(value, rng):
    """`value`, moved by a few units in the last place."""
    if type(value) in (tuple, list):
        return type(value)(nudged(part, rng) for part in value)
    if not isinstance(value, float | complex | np.inexact | np.ndarray):
        return value
    if (dtype := np.result_type(value)).kind not in "fc":
        return value
    moved = value * (1 + 8 * np.finfo(dtype).eps * rng.uniform(-1, 1, np.shape(value)))
    return np.asarray(moved, dtype) if isinstance(value, np.ndarray) else type(value)(moved)


class Comparison:
    def __init__(self, real, call, by_entry=False, is_scipys=False):
        """With `by_entry`, each entry keeps its digits, however small beside the others."""
        self.real, self.call, self.by_entry, self.is_scipys = real, call, by_entry, is_scipys
        self.theirs, self.their_args = None, []

    def check(self, form, in_order=False, only_values=False):
        """Returns whether `form` answered. With `in_order`, results in C order must be so too."""
        try:
            return self.compare(form, in_order, only_values)
        except Unlike:
            if not self.is_scipys or str(wide := self.call.in_doubles()) == str(self.call):
                raise
        # SciPy's own arithmetic may wrap integers around, or take them for halves or singles.
        again = Comparison(self.real, wide, self.by_entry, self.is_scipys)
        return again.compare(lambda *_, **__: _result(outcome(form, self.call)[0]), in_order, True)

    def compare(self, form, in_order, only_values=False):
        ours, our_args = outcome(form, self.call)
        if _was_required(ours) and not isinstance(outcome(self.real, self.call)[0], Exception):
            raise Unlike("needless", f"{ours}")
        if isinstance(ours, Exception) or ours is NotImplemented:
            return False  # before the real call, which may crash on arguments that we refuse
        self.theirs, self.their_args = outcome(self.real, self.call)
        if isinstance(self.theirs, Exception):
            if is_misuse(self.theirs):
                return False
            raise Unlike("raises", f"{type(self.theirs).__name__}: {str(self.theirs)[:70]}")
        if isinstance(ours, StandIn):
            self.objects(form, ours, only_values)
            return True
        self.values(ours, self.theirs)
        if only_values:
            return True
        given = list(zip(arrays_in(our_args), arrays_in(self.their_args), strict=True))
        for mine, real in given:
            if not np.allclose(mine, real, 1e-6, 0, equal_nan=True):
                raise Unlike("writes", "the arguments are left otherwise")
        if len(arrays_in(ours)) == len(arrays_in(self.theirs)):
            for mine, real in zip(arrays_in(ours), arrays_in(self.theirs), strict=True):
                self.memory(mine, real, given, in_order)
        return True

    def memory(self, ours, theirs, given, in_order):
        for mine, real in given:
            shared = np.shares_memory(ours, mine), np.shares_memory(theirs, real)
            # Typed code's `reshape` refuses writes where it cannot tell a view from a copy.
            is_reshaped = shared[1] and not real.flags.c_contiguous
            if shared[0] != shared[1] and ours.flags.writeable and not is_reshaped:
                raise Unlike("sharing", "ours is a view" if shared[0] else "theirs is a view")
        in_order = in_order and all(real.flags.c_contiguous for _, real in given)
        if in_order and ours.flags.c_contiguous and not theirs.flags.c_contiguous:
            raise Unlike("order", "only ours is in C order")

    def values(self, ours, theirs, path=()):
        if isinstance(theirs, tuple | list):
            if not isinstance(ours, tuple | list) or len(ours) != len(theirs):
                raise Unlike("shape", "another number of results")
            for k, part in enumerate(theirs):
                self.values(ours[k], part, (*path, k))
            return
        if theirs is None or isinstance(ours, StandIn):
            return
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        if theirs.dtype.kind == "O":
            return
        if ours.shape != theirs.shape:
            raise Unlike("shape", f"{ours.shape} for {theirs.shape}")
        if theirs.dtype == np.float16:  # which typed code does not have
            return
        if theirs.size and not self.has_the_dtype(ours.dtype, theirs.dtype):
            raise Unlike("dtype", f"{ours.dtype} for {theirs.dtype}")
        wrong = ~((ours == theirs) | ((ours != ours) & (theirs != theirs)))
        if wrong.any() and theirs.dtype.kind in "fc":
            wrong &= ~self.are_close(ours, theirs, path)
        if wrong.any():
            kind = "value" if np.isfinite(theirs[wrong]).any() else "not finite"
            wrong &= np.isfinite(theirs) | (kind != "value")
            raise Unlike(kind, f"{ours[wrong][0]:.12g} for {theirs[wrong][0]:.12g}")

    def has_the_dtype(self, ours, theirs):
        """Ours may be the more precise for SciPy, and where NumPy gives narrow integers singles."""
        if ours.kind != theirs.kind or ours.kind not in "fc":
            return _family(ours) == _family(theirs)
        given = [
            np.asarray(v).dtype for v in self.their_args if isinstance(v, np.ndarray | np.generic)
        ]
        is_narrow = any(d.kind in "iub" and d.itemsize < 4 for d in given)
        return ours == theirs or ours.itemsize > theirs.itemsize and (is_narrow or self.is_scipys)

    def are_close(self, ours, theirs, path):
        floats = [a for a in [ours, theirs, *arrays_in(self.their_args)] if a.dtype.kind in "fc"]
        floats += [np.array(v) for v in self.their_args if isinstance(v, float | np.float32)]
        coarsest = max((np.finfo(a.dtype) for a in floats), key=lambda info: info.eps)
        gap, sizes = np.abs(ours - theirs), np.where(np.isfinite(theirs), np.abs(theirs), 0)
        bound = coarsest.eps**0.56 * sizes + 1e8 * coarsest.tiny
        if not self.by_entry:
            # Terms may cancel, and in which order infinities and NaN meet is not the function's.
            inputs = [np.abs(a[np.isfinite(a)]).max(initial=0) for a in floats[2:]]
            bound = bound + 1e3 * coarsest.eps * max(sizes.max(), min([1, *inputs]))
            gap = np.where(~np.isfinite(theirs), 0, gap)
        elif self.is_scipys:
            # Where SciPy's own formula gives out or rounds to one, ours may keep more digits.
            lists = [v for v in self.their_args if type(v) is list]
            has_limit = any(not np.isfinite(a).all() for a in [*floats[2:], *lists])
            gap = np.where(
                np.isinf(theirs) & np.isfinite(ours) | np.isnan(theirs) & has_limit, 0, gap
            )
            bound = np.where(_is_rounded_off(theirs), np.maximum(bound, 4 * coarsest.eps), bound)
        rng = np.random.default_rng(0)
        for _ in range(4):
            if (gap <= bound).all():
                break
            values = nudged([*self.call.kwargs.values()], rng)
            call = Call(
                nudged(self.call.args, rng), dict(zip(self.call.kwargs, values, strict=True))
            )
            with contextlib.suppress(TypeError, ValueError):
                moved = outcome(self.real, call)[0]
                for k in path:
                    moved = moved[k]
                noise = np.nan_to_num(np.abs(moved - theirs), nan=0.0, posinf=0.0)
                bound = np.maximum(bound, 100 * (noise if self.by_entry else noise.max()))
        return gap <= bound

    def objects(self, form, ours, only_values):
        """Use both objects alike, also after their arguments have been overwritten."""
        uses = list(_uses(type(ours)))
        rng = np.random.default_rng(zlib.crc32(str(self.call).encode()))
        for label, use in [uses[k] for k in rng.permutation(len(uses))[:USES]]:
            for overwrites in (False, True)[: 2 - only_values]:

                def used(make, *args, use=use, overwrites=overwrites, **kwargs):
                    made = make(*args, **kwargs)
                    for a in arrays_in([*args, *kwargs.values()]) if overwrites else ():
                        a += (0.03 * np.linspace(1, 2, a.size).reshape(a.shape)).astype(a.dtype)
                    return _evaluated(use(made))

                real = lambda *args, **kwargs: used(self.real, *args, **kwargs)  # noqa: E731
                try:
                    Comparison(real, self.call, self.by_entry, self.is_scipys).values_of(
                        lambda *args, **kwargs: used(form, *args, **kwargs)
                    )
                except Unlike as fault:
                    kind = "sharing" if overwrites else fault.args[0]
                    raise Unlike(kind, f"{label}: {fault.args[1]}") from None
                if rng.random() < 0.6:
                    break

    def values_of(self, form):
        ours = outcome(form, self.call)[0]
        if isinstance(ours, Exception):
            return
        self.theirs, self.their_args = outcome(self.real, self.call)
        if is_misuse(self.theirs):
            return
        if isinstance(self.theirs, Exception):
            raise Unlike("raises", f"{type(self.theirs).__name__}: {str(self.theirs)[:70]}")
        self.values(ours, self.theirs)


def _is_rounded_off(x):
    """Whether it is the difference of a number near one from one, or the logarithm of such."""
    units = np.abs(x) * 2.0**53
    return (
        (units < 1e9)
        & (np.abs(units - np.rint(units)) <= units * np.abs(x) + 1e-15 * units)
        & ((units >= 1) | (x == 0))
    )


def _family(dtype):
    return "i" if dtype.kind in "iu" and dtype.itemsize >= 4 else dtype.char


USES = 6  # of each object
POINTS = np.array([0.3, 1.4, 2.6])
OPERANDS = (
    *((POINTS,), (np.array([[-2.0, np.nan, 9.0]]),), (0.7,), (), (2,), (-1,), (0.2, 1.9)),
    *((POINTS, 1), (POINTS, 4), (9.0, -2.0), (np.array([[0.9, 1.2]]),)),
)


def _uses(cls):
    """Each attribute and method of a stand-in, the latter with operands of several kinds."""
    for name in dir(cls):
        member = getattr(cls, name)
        if isinstance(member, property) and not name.startswith("_"):
            yield name, operator.attrgetter(name)
        elif callable(member) and member in METHODS:
            for k, operands in enumerate(OPERANDS):
                if len(operands) < member.__code__.co_argcount:
                    yield f"{name}{k}", _calling(name, operands)
            if name.startswith("__") and member.__code__.co_argcount == 2:
                yield f"{name} of itself", lambda made, name=name: getattr(made, name)(made)


def _calling(name, operands):
    if name[3:-2] in OPERATORS and name.startswith("__r") and operands:  # the left one comes first
        return lambda made: getattr(operator, name[3:-2])(operands[0], made)
    return operator.methodcaller(name, *operands)


def _evaluated(result):
    """Numbers that tell what a result is, if it is another such object."""
    if result is NotImplemented:
        raise TypeError
    if hasattr(type(result), "as_quat"):
        return result.as_quat()
    return result(POINTS) if callable(result) else result

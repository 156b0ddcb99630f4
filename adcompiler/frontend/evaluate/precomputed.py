"""Library calls that run in Python before the compiled code does, whose results are more inputs.

That suits a pure function whose arguments follow from inputs that are neither varied nor written.
"""

from __future__ import annotations

import contextlib
import inspect
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.analysis.aliases import Aliases
from adcompiler.frontend.inlined import prelude
from adcompiler.frontend.inputs.reading import Global, Path
from adcompiler.frontend.state.machine import Machine, Restart
from adcompiler.frontend.state.values import Items, Missing, Value, is_array, is_list, is_numeric
from adcompiler.ir.indexing import index_of
from adcompiler.ir.nodes import Atom, Op, Var, defined, type_of
from adcompiler.ir.types import is_inexact

LONGEST_TEXT = 4000
PURE_MODULES = re.compile(
    r"(math|numpy|numpy\.(linalg|fft|polynomial|lib\.(stride_tricks|scimath))(\..*)?"
    r"|scipy\.(special|signal|linalg|fft|ndimage|spatial|interpolate|integrate|stats)(\..*)?)"
)
# In the names of functions, and of parameters, that touch files, settings or generators.
IMPURE_NAMES = re.compile(
    r"load|save|(gen)?from|set[a-z_]*(err|opt|buf|work)|get(err|buf)|rvs|info|show|.*share"
)
IMPURE_PARAMETERS = {"rng", "seed", "random_state", "file", "fname"}


class Unknown(Exception):
    """This value shows only when the compiled code runs."""


@dataclass(frozen=True)
class Origin:
    """A library call that was compiled, and that `gather` can repeat if its result is needed."""

    fn: Any
    args: Sequence[Value]
    kwargs: dict[str, Value]
    end: Op
    part: str  # a subscript, if the call gave a tuple


def note_origin(
    m: Machine, fn: Any, args: Sequence[Value], kwargs: dict[str, Value], new: int, result: Value
) -> None:
    """`new` is how many variables the call defined."""

    def kept(value: Value) -> Value:
        if is_list(value) and isinstance(items := value.fields["items"], Items):
            return m.new_list(map(kept, items)) if not value.stale else value
        return tuple(map(kept, value)) if type(value) is tuple else value

    parts = {f"[{k}]": x for k, x in enumerate(result)} if type(result) is tuple else {"": result}
    fresh = set(itertools.islice(reversed(m.b.definitions), new))
    if parts := {k: x for k, x in parts.items() if isinstance(x, Var) and x in fresh}:
        end = m.b.add(Op("unwritten"))  # it assumes nothing, and only marks the place
        args, kwargs = kept(tuple(args)), {key: kept(x) for key, x in kwargs.items()}
        m.origins.update({x: Origin(fn, args, kwargs, end, part) for part, x in parts.items()})


class Recipe:
    """Writes values of the IR as expressions of `gather`, and notes the inputs that they read."""

    def __init__(self, m: Machine) -> None:
        self.inputs, self.definitions = m.inputs, m.b.definitions
        self.names = {leaf.var: leaf.local for leaf in m.inputs.leaves if not leaf.is_list}
        self.origins = m.origins
        self.read: list[Var] = []
        self.since: dict[Var, Op] = {}  # before which operation an array may have been written
        # An inner derivative is taken by copies of its arguments, which must stay in the IR.
        self.in_derivative = any(hasattr(fn, "wrt") for fn, _ in m.calls)

    def call(self, fn: Any, *texts: str) -> str:
        text = f"{self.inputs.named(fn)}({', '.join(texts)})"
        if len(text) > LONGEST_TEXT or len(self.read) > LONGEST_TEXT:
            raise Unknown
        return text

    def group(self, values: Iterable[Value]) -> str:
        return f"({''.join(self.of(value) + ', ' for value in values)})"

    def keywords(self, kwargs: dict[str, Value]) -> str:
        return f"dict({self.group(kwargs.items())})"

    def applied(self, fn: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> str:
        if any(key.startswith("overwrite") for key in kwargs):
            raise Unknown
        return self.call(_applied, self.inputs.named(fn), self.group(args), self.keywords(kwargs))

    def of(self, value: Value) -> str:
        if isinstance(value, Var):
            return self._of_variable(value)
        if type(value) is tuple:
            return self.group(value)
        if isinstance(value, slice):
            return self.call(slice, *map(self.of, (value.start, value.stop, value.step)))
        if is_list(value) and not value.stale and isinstance(value.fields["items"], Items):
            value.was_read = True
            return f"list({self.group(value.fields['items'])})"
        is_dtype = isinstance(value, type) and value.__module__ in ("builtins", "numpy")
        if is_dtype or is_numeric(value) or isinstance(value, str | np.dtype | range | None):
            return self.inputs.named(value)
        raise Unknown

    def _of_variable(self, var: Var) -> str:
        self.read.append(var)
        if var in self.names:
            if is_inexact(var.type) and self.inputs.root_of(var) in self.inputs.varied:
                raise Unknown
            return self.names[var]
        origin, mark = self.origins.get(var), len(self.read)
        if origin is None or not is_pure(origin.fn):
            return self._of_definition(var)
        if not is_array(var):  # such as a length, which needs no entries
            with contextlib.suppress(Unknown):
                return self._of_definition(var)
            del self.read[mark:]
        self.since[var] = origin.end
        return self.applied(origin.fn, origin.args, origin.kwargs) + origin.part

    def _of_definition(self, var: Var) -> str:
        match self.definitions.get(var):
            case Op("map", args, attr=fn):
                return self.call(fn, *map(self.of, args))
            case Op("dim", (array,), attr=axis):
                return f"{self.shape(array)}[{axis}]"
            case Op("view", (array,)):
                return self.of(array)
            case Op("getitem", (base, *_)) as op if is_array(base):
                return f"{self.of(base)}[{self.group(index_of(op))}]"
            case Op("transpose", (array,), attr=axes):
                return f"{self.of(array)}.transpose({axes})"
            case Op("reshape", (array, *lengths)):
                return f"{self.of(array)}.reshape({self.group(lengths)})"
            case Op("iota", (count,)):
                return f"np.arange({self.of(count)})"
            case Op("full", (entry, *lengths)):
                return self.call(np.full, *map(self.of, (tuple(lengths), entry, var.type.dtype)))
            case Op("pack", entries):
                flat = self.call(np.array, self.group(entries), self.of(var.type.dtype))
                return f"{flat}.reshape({var.type.shape})"
            case Op("cast", (x,)) if not self.in_derivative:
                cast = self.call(np.array, self.of(x), self.of(var.type.dtype))
                if is_array(var):
                    return cast
                return cast + (".item()" if var.type.origin == "python" else "[()]")
        raise Unknown

    def shape(self, array: Atom) -> str:
        """An array's shape, which is often known where its entries are not."""
        if not is_array(array) or None not in array.type.shape:
            return str(getattr(type_of(array), "shape", ()))
        if array in self.names:
            return f"{self.names[array]}.shape"
        match self.definitions.get(array):
            case Op("map" | "cast" | "view", args):
                shapes = dict.fromkeys(map(self.shape, filter(is_array, args)))
                return self.call(np.broadcast_shapes, *shapes) if len(shapes) > 1 else [*shapes][0]
            case Op("empty" | "iota", lengths) | Op(
                "full" | "reshape" | "broadcast", (_, *lengths)
            ):
                return self.group(lengths)
            case Op("matmul", (a, b)):
                return f"({self.shape(a)}[:-1] + {self.shape(b)}[1:])"
            case Op("getitem", (base, *_)) as op if is_array(base):
                index = [0 if is_numeric(e) and not is_array(e) else e for e in index_of(op)]
                return f"np.broadcast_to(0, {self.shape(base)})[{self.group(index)}].shape"
        return f"{self.of(array)}.shape"

    def rely(self, site: Any = None) -> None:
        """From here on, what was read may be neither written nor varied."""
        self.inputs.unwritten += [(var, site, self.since.get(var)) for var in self.read]
        floats = (var for var in self.read if is_inexact(var.type))
        self.inputs.entangled.update(
            filter(lambda r: r is not None, map(self.inputs.root_of, floats))
        )


def is_pure(fn: Any) -> bool:
    if isinstance(fn, np.ufunc) or fn is prelude.grid or fn is prelude.joined:
        return True
    module, name = getattr(fn, "__module__", None) or "", getattr(fn, "__name__", None)
    if isinstance(fn, type) or not name or IMPURE_NAMES.match(name):
        return False
    try:
        parameters = inspect.signature(fn).parameters
    except (TypeError, ValueError):
        return False
    return bool(PURE_MODULES.fullmatch(module)) and IMPURE_PARAMETERS.isdisjoint(parameters)


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return type(value)(map(_read_only, value)) if type(value) in (tuple, list) else value


def _applied(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return fn(*_read_only(args), **{key: _read_only(value) for key, value in kwargs.items()})


def _attempted(compute: Any) -> Any:
    """None if it raises: the plain call may not get that far, and the dynamic path will tell."""
    try:
        with np.errstate(all="ignore"):
            return compute()
    except Exception:
        return None


def called(m: Machine, fn: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
    """The result of the call as an input, or `Missing.UNBOUND` if it cannot be one."""
    site = f"call {id(m.node)}"
    if site in m.hints or not is_pure(fn):
        return Missing.UNBOUND
    recipe, inputs = Recipe(m), m.inputs
    try:
        text = recipe.applied(fn, args, kwargs)
    except Unknown:
        return Missing.UNBOUND
    path = Path(Global(fn, "result"), name=fn.__name__)
    result = inputs.computed(recipe.call(_attempted, f"lambda: {text}"), path)
    parts = result if isinstance(result, tuple) else (result,)
    if not all(is_numeric(part) or isinstance(part, bool) for part in parts):
        return Missing.UNBOUND
    recipe.rely(site)
    if any(map(is_array, recipe.read)):  # the result may be a view of one
        inputs.unwritten += [(part, site, None) for part in parts]
        return result
    fresh = [m.b.copy(part) if is_array(part) else part for part in parts]
    return tuple.__new__(type(result), fresh) if isinstance(result, tuple) else fresh[0]


def require_unwritten(m: Machine) -> None:
    """Once all the code has been seen, take back the calls that read what it writes."""
    if not (inputs := m.inputs).unwritten:
        return
    function = inputs.finished(m, [])
    aliases, kept = Aliases(function), defined(function)
    written = {site for site, writes in aliases.writes.items() if writes}
    calls = {
        call
        for var, call, since in inputs.unwritten
        if is_array(var) and var in kept
        if (var in written if var in function.params else aliases.overwritten(var, since or var))
    }
    if None in calls:
        m.refuse("a write to a structured array, a given buffer or the parameters of a draw")
    if calls:
        m.hints.update(dict.fromkeys(calls, False))
        raise Restart
    for leaf in inputs.leaves:
        for copied in inputs.copied if leaf.var in written else ():
            inputs.guard(f"not np.may_share_memory({leaf.local}, {copied})")

"""Operations that Python carries out before the generated code runs. Their results are inputs.

That suits a pure function whose arguments follow from inputs that are neither varied nor written.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.analysis.aliases import Aliases
from adcompiler.frontend.inputs.gathering import LONG_LIST, Global, Path
from adcompiler.frontend.python import columns, natures
from adcompiler.frontend.state.machine import IDENTITY, Machine, Restart
from adcompiler.frontend.state.values import (
    Counted,
    Items,
    Missing,
    Opaque,
    Ref,
    Value,
    class_at_run_time,
    is_array,
    is_constant,
    is_dict,
    is_list,
    is_numeric,
)
from adcompiler.ir.indexing import index_of
from adcompiler.ir.nodes import Atom, NotTyped, Op, Var, defined, type_of
from adcompiler.ir.types import is_inexact
from adcompiler.runtime import effects, trees

LONGEST_TEXT = 4000
MOST_SPELT = 8  # items of a container from outside, beyond which it is handed over as it is
MOST_LISTED = 1 << 22  # items of an iterator, which may have no end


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

    @property
    def is_pure(self) -> bool:
        return natures.is_pure(self.fn) and natures.is_passive((*self.args, *self.kwargs.values()))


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

    def __init__(self, m: Machine, takes_columns: bool = False) -> None:
        self.m, self.takes_columns = m, takes_columns
        self.items: dict[str, str] = {}  # for each list that it runs over, the name of an item
        self.index: Atom = None  # at which generated code reads those lists
        self.whole: list[str] = []  # the objects that it looks into
        self.copied: list[Ref] = []  # the lists and dicts that it writes out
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
        if any(natures.IMPURE_KEYWORDS.match(key) for key in kwargs):
            raise Unknown
        if fn is effects.item and not hasattr(class_at_run_time(args[0]), "default_factory"):
            return f"{self._protected(args[0])}[{self.of(args[1])}]"
        if fn is getattr:  # it writes nothing, and a view has another `base` and other `flags`
            return self.call(fn, *map(self.of, args))
        named = (f"**{{{self.of(key)}: {self._protected(x)}}}" for key, x in kwargs.items())
        return self.call(fn, *map(self._protected, args), *named)

    def _protected(self, value: Value) -> str:
        has_arrays = is_array(value) or type(value) is tuple or is_list(value)
        return self.call(read_only, self.of(value)) if has_arrays else self.of(value)

    @property
    def reads_memory(self) -> bool:
        return bool(self.whole) or any(map(is_array, self.read))

    def _item(self, column: str, index: Atom) -> str:
        if not isinstance(index, Var):
            return f"{column}[{index}]"
        if not self.takes_columns or self.items and index is not self.index:
            raise Unknown
        self.index = index
        return self.items.setdefault(column, f"item{len(self.items)}")

    def _whole(self, local: str) -> str:
        if self.inputs.paths[local].root in self.inputs.varied or self.in_derivative:
            if any(map(trees.is_float, trees.leaves(self.inputs.now(local)))):
                raise Unknown
        self.whole.append(local)
        return local

    def of(self, value: Value) -> str:
        if isinstance(value, Var):
            return self._of_variable(value)
        if type(value) is tuple:
            return self.group(value)
        if isinstance(value, slice):
            return self.call(slice, *map(self.of, (value.start, value.stop, value.step)))
        if isinstance(value, Opaque) and value.ahead:
            whole = self._whole(value.ahead)
            return whole if value.index is None else self._item(whole, value.index)
        if isinstance(value, Ref) and not value.stale:
            return self._of_object(value)
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return self.call(type(value)._make, self.group(value))  # type: ignore[attr-defined]
        if isinstance(value, Counted) and value.is_range and value.is_plain:
            return self.call(range, *map(self.of, (value.start, value.stop, value.step)))
        if is_constant(value) and not isinstance(value, Missing):
            return self.inputs.local_of(value)
        raise Unknown

    def _of_object(self, ref: Ref) -> str:
        content = self.m.read(ref) if is_list(ref) or is_dict(ref) else None
        self.m.read_from_outside.update((ref, key) for key in ref.fields)
        is_small = isinstance(content, Items | dict) and len(content) <= MOST_SPELT
        if ref in self.inputs.objects and not is_small:
            return self._whole(self.inputs.objects[ref][1])
        self.copied.append(ref)
        if is_list(ref) and isinstance(content, Items):
            return f"list({self.group(content)})"
        if is_dict(ref) and isinstance(content, dict):
            return f"dict({self.group(content.items())})"
        raise Unknown

    def _of_variable(self, var: Var) -> str:
        if var in self.m.columns:
            return self._item(*self.m.columns[var])
        self.read.append(var)
        if var in self.names:
            if is_inexact(var.type) and self.inputs.root_of(var) in self.inputs.varied:
                raise Unknown
            return self.names[var]
        origin, mark = self.origins.get(var), len(self.read)
        if origin is None or not origin.is_pure:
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
        for local in self.whole:
            self.inputs.look_into(local)
        floats = (var for var in self.read if is_inexact(var.type))
        self.inputs.entangled.update(
            filter(lambda r: r is not None, map(self.inputs.root_of, floats))
        )


def read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return type(value)(map(read_only, value)) if type(value) in (tuple, list) else value


@dataclass(frozen=True)
class Failed:
    """In place of a result. The plain call may not get that far."""

    error: type[Exception]


def attempted(compute: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return compute()
    except Exception as error:
        return Failed(type(error))


class Listed(list[Any]):
    """All the items of an iterator."""


def _listed(iterator: Iterator[Any]) -> Listed:
    if len(items := Listed(itertools.islice(iterator, MOST_LISTED + 1))) > MOST_LISTED:
        raise NotImplementedError("too many items")
    return items


def iterator_in(result: Any) -> Iterator[Any] | None:
    return next(trees.leaves(result, lambda part: isinstance(part, Iterator)), None)


def _worked_out(recipe: Recipe, text: str, path: Path) -> str | None:
    """The local with the result. A new iterator is listed, as one result serves each such call.

    One that was only fetched is the user's, and stays as it is. None if there are new ones inside.
    """
    inputs = recipe.inputs
    local = inputs.local(way := recipe.call(attempted, f"lambda: {text}"), path)
    found = iterator_in(inputs.now(local))
    if found is None or found is iterator_in(inputs.now(way)):
        return local
    if found is not inputs.now(local):
        return None
    local = inputs.local(recipe.call(attempted, f"lambda: {recipe.call(_listed, local)}"), path)
    return local if iterator_in(inputs.now(local)) is None else None


def called(m: Machine, fn: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
    """The result of a pure call as an input, or `Missing.UNBOUND` if it cannot be one."""
    if m.hints.get(site := ("not ahead", m.site(fn))):
        return Missing.UNBOUND
    if natures.is_memoised(fn) and m.sides:  # filling its memo may show, and may not be due
        return Missing.UNBOUND
    recipe, inputs = Recipe(m, takes_columns=True), m.inputs
    try:
        text = recipe.applied(fn, args, kwargs)
    except Unknown:
        return Missing.UNBOUND
    is_fetch = fn in (getattr, natures.field, natures.has_field, effects.item)
    if not is_fetch and (recipe.read or recipe.whole) and m.target.repeats:
        _require_reached(m)
    name = args[1] if is_fetch else None
    name = name if isinstance(name, str) else getattr(fn, "__name__", None) or fn.name
    path = Path(Global(fn, "result"), name=name)
    if recipe.items:
        rows = ", ".join(recipe.items)
        rows = f"zip({rows}, strict=True)" if len(recipe.items) > 1 else rows
        text = f"[{text} for {', '.join(recipe.items.values())} in {rows}]"
    if (local := inputs.once(("ahead", text), lambda: _worked_out(recipe, text, path))) is None:
        return Missing.UNBOUND
    if isinstance(outcome := inputs.now(local), Failed):
        inputs.guard(
            f"type({local}) is {inputs.named(Failed)} and {local} == {inputs.named(outcome)}"
        )
        if recipe.items or issubclass(outcome.error, NotImplementedError | Warning):
            return Missing.UNBOUND
        recipe.rely(site)
        # Arrays were handed over read-only, so a `ValueError` may be our doing.
        m.fail(outcome.error, f"`{name}` fails", certain=outcome.error is not ValueError)
    recipe.rely(site)
    if getattr(fn, "keeps_arguments", None) is False:  # see `quiet`
        recipe.copied = []
    elif fn in (sorted, list, dict, set):  # these take the items out, and keep no more
        recipe.copied = [ref for ref in recipe.copied if not args or ref is not args[0]]
    if recipe.items:
        inputs.guard(f"type({local}) is list")
        return m.may_hold(columns.item_of(m, local, recipe.index), recipe.copied)
    if type(outcome) is Listed:
        inputs.guard(f"type({local}) is {inputs.named(Listed)}")
        return m.may_hold(columns.iterator_over(m, local), recipe.copied)
    result = m.may_hold(inputs.computed(local, path), recipe.copied)
    if IDENTITY in m.hints and is_array(result) and inputs.now(text) is not outcome:
        result = m.new_view(result)  # one input serves each such call
    is_shared = recipe.reads_memory or natures.is_memoised(fn) or fn is getattr
    return _as_new(m, result, site if is_shared else None)


def _require_reached(m: Machine) -> None:
    """A test such as `n < 20` may keep off a costly call, so its outcome joins the signature."""
    for condition, side in m.conditions:
        recipe = Recipe(m)
        try:
            test = f"bool({recipe.of(condition)})"
        except Unknown:
            continue
        if recipe.reads_memory or any(is_inexact(var.type) for var in recipe.read):
            continue  # data would ask for ever more programs
        way = recipe.call(attempted, f"lambda: {test}")
        if type(holds := m.inputs.now(way)) is bool:
            m.inputs.once(way, functools.partial(m.inputs.guard, f"{way} is {holds}"))
            m.check(holds == side, NotImplementedError, "a branch that these inputs do not take")


def short_length(m: Machine, length: Var) -> int | None:
    """That of an array's axis, if it follows from the inputs. It joins the signature."""
    if (op := m.b.definitions.get(length)) is None or op.name != "dim" or not m.target.repeats:
        return None
    recipe, inputs = Recipe(m), m.inputs
    try:
        text = recipe.call(attempted, f"lambda: {recipe.of(length)}")
    except Unknown:
        return None
    if type(found := inputs.now(text)) is not int or found > LONG_LIST:
        return None
    inputs.guard(f"{text} == {found}")
    m.b.check(m.b.map(operator.eq, length, found), NotImplementedError, "a length has changed")
    return found


def _as_new(m: Machine, result: Value, site: Any) -> Value:
    """With a `site`, its arrays may be views of others, so none may be written."""
    if isinstance(result, tuple):
        return tuple.__new__(type(result), [_as_new(m, part, site) for part in result])
    if is_array(result) and site is None:
        return m.b.copy(result, layout=result.type.layout)
    if is_array(result):
        m.inputs.unwritten.append((result, site, None))
    return result


def require_unwritten(m: Machine) -> None:
    """Once all the code has been seen, take back the calls that read what it writes."""
    if not (inputs := m.inputs).unwritten and not inputs.read_whole and not m.acts:
        return
    function = inputs.finished(m, [])
    aliases, kept = Aliases(function), defined(function)
    written = {site for site, writes in aliases.writes.items() if writes}
    if inputs.read_whole or m.acts:
        changed = bool(inputs.appended_to) or any(ref in inputs.objects for ref, _, _ in m.journal)
        changed |= any(len(aliases.writes[column]) > 1 for column in inputs.long_lists)
        if changed or not written.isdisjoint(function.params):
            m.refuse("a change to an input, which Python may read by another way")
        if m.acts and inputs.variables:
            m.refuse("an assignment to a variable that Python may read by another way")
        named = (path for path in inputs.paths.values() if path.keys or not path.is_argument)
        if m.acts and (names := m.changed_outside & {(p.name, *p.keys)[-1] for p in named}):
            raise NotTyped(f"`{min(names)}`, which a generator from outside changes", m.acts[0])
    calls = {
        call
        for var, call, since in inputs.unwritten
        if is_array(var) and var in kept
        if (var in written if var in function.params else aliases.overwritten(var, since or var))
    }
    if None in calls:
        m.refuse("a write to a structured array, a given buffer or the parameters of a draw")
    if calls:
        m.hints.update(dict.fromkeys(calls, True))
        raise Restart
    for leaf in inputs.leaves:
        for copied in inputs.copied if leaf.var in written else ():
            inputs.guard(f"not np.may_share_memory({leaf.local}, {copied})")

"""The state of partial evaluation: the IR so far, the objects, and the place in the user's code.

Evaluation inlines every call and takes containers, records and closures apart, so the IR holds
only numbers, arrays and lists of them.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from adcompiler.frontend.state.values import (
    Choice,
    Items,
    Maybe,
    Missing,
    Opaque,
    Poison,
    Ref,
    Scope,
    Value,
    is_constant,
    is_numeric,
)
from adcompiler.ir.attributes import Failure
from adcompiler.ir.builder import Builder
from adcompiler.ir.indexing import completed, index_of
from adcompiler.ir.nodes import Atom, Block, NotTyped, Op, Var, type_of, variables
from adcompiler.ir.types import Array
from adcompiler.runtime.errors import Location, Obstacle

F = TypeVar("F", bound=Callable[..., Any])

MOST_STEPS = 60_000  # statements evaluated; beyond this, inlining would not pay
WRITTEN_OUT = "no object is stored in another way"  # a hint, for the last trace
IDENTITY = "the identity of arrays, tuples or numbers is tested"  # a hint
MOST_NESTING = 40  # Python allows 100 levels of indentation, and the adjoint adds some


class Raises(Exception):
    """Whenever this point is reached, the plain call raises."""

    def __init__(self, failure: Failure, where: Location | None, certain: bool = False) -> None:
        self.failure, self.where = failure, where
        self.certain = certain  # of the class, so that a handler may be compiled for it


class Exit(Raises):
    """What follows cannot be compiled, so generated code gives up if it gets here."""

    def __init__(self, refusal: NotTyped) -> None:
        super().__init__(
            Failure(NotImplementedError, refusal.obstacle.what), refusal.obstacle.where
        )
        self.refusal = refusal


class Unobserved(Raises):
    """Only a run can tell the kind of the last result. The code up to it is kept for that run."""

    def __init__(self, where: Location | None, ends_trace: bool) -> None:
        super().__init__(Failure(NotImplementedError, "a result of an unknown kind"), where)
        self.ends_trace = ends_trace  # otherwise a run has shown that it may not be reached
        self.block: Block | None = None  # the innermost one around it that has not been added yet

    def end(self, block: Block) -> None:
        """A run that gets past this point would make later calls out of their order."""
        block.ops.append(Op("check", (False,), attr=self.failure))


class AlwaysRaises(NotTyped):
    """The plain call raises for every such argument, and the dynamic path will do the same."""


class NeedsCases(NotTyped):
    """The operation at hand should be tried for each constant that `choice` may be."""

    def __init__(self, choice: Choice, where: Location | None) -> None:
        super().__init__("a variable that holds another name or function on each path", where)
        self.choice = choice


class Curable(NotTyped):
    """Another trace may succeed, with one of these hints. Each is a key and its value."""

    def __init__(
        self, what: str, where: Location | None, cures: Sequence[tuple[Any, Any]] = ()
    ) -> None:
        super().__init__(what, where)
        self.cures = cures

    @property
    def layouts(self) -> list[tuple[Any, Any]]:
        """Those that keep the code, and store its objects in another way."""
        return [cure for cure in self.cures if cure[0][0] != "exit"]


def is_news(hints: dict[Any, Any], key: Any, value: Any) -> bool:
    """A pool learns its own layout, so all that a cure can say is that there should be one."""
    return key not in hints or key[0] != "pool" and hints[key] != value


class RareCase(NotImplementedError):
    """What a check raises where the real result has another type than the code expects."""


class Unroll(Exception):
    """The loop with this index should be written out, so that its index is a constant."""

    def __init__(self, index: Var | None) -> None:
        self.index = index


class Unhandled(Exception):
    """An intrinsic leaves this use of its function to the library's definition."""


class Restart(Exception):
    """Something was learnt that changes what has been evaluated already."""


@dataclass(frozen=True)
class Target:
    native: bool = False
    tiny: int = 0  # axes of the arguments up to this length are part of their types
    repeats: bool = True  # the code may be run again, so it keeps a log of its calls to Python
    delegates: bool = False  # library calls stay calls: see `evaluate.delegating`

    @property
    def is_for_a_reader(self) -> bool:
        return not self.native and not self.repeats


# Handlers, by the class of a syntax node or the identity of a function. `vocabulary` fills them.
EXPRESSIONS: dict[type, Callable[..., Value]] = {}
STATEMENTS: dict[type, Callable[..., None]] = {}
INTRINSICS: dict[Any, Callable[..., Value]] = {}
HOOKS: list[Callable[[Any], Value]] = []  # see `vocabulary`


def handles(table: dict[Any, Any], *keys: Any) -> Callable[[F], F]:
    def register(handler: F) -> F:
        table.update(dict.fromkeys(keys, handler))
        return handler

    return register


def intrinsic(*functions: Any) -> Callable[[F], F]:
    return handles(INTRINSICS, *functions)


def _has_room(value: Value) -> bool:
    """Whether it may hold a list or dict, or read one later."""
    if isinstance(value, tuple):
        return any(map(_has_room, value))
    if isinstance(value, Opaque):
        return value.cls is not str and not value.cls.__module__.startswith(("numpy", "pandas"))
    return not is_numeric(value) and not is_constant(value)


class Machine:
    def __init__(self, builder: Builder, target: Target, inputs: Any) -> None:
        self.b, self.target, self.inputs = builder, target, inputs
        self.scope: Scope = None  # type: ignore[assignment]
        self.node: Any = None  # the user's expression or statement at hand
        self.file = ""
        self.caller: Location | None = None
        self.context: tuple[Any, ...] = ()  # tells apart the inlined copies of one statement
        self.calls: list[tuple[Any, int]] = []  # each open call, and the nesting at its start
        self.journal: list[tuple[Ref, Any, Value]] = []
        self.clock = itertools.count()
        self.nested_since: list[int] = []  # when each open branch or loop began
        self.conditions: list[tuple[Var, bool]] = []  # of the open branches, each with its side
        self.read_only: set[Var] = set()
        self.written_once: dict[Var, Ref] = {}  # by the frame that promised it, for its stores
        self.short_loops: set[Var] = set()
        self.loop_forms: dict[Any, dict[Any, Any]] = {}
        self.hints: dict[Any, Any] = {}  # what earlier tries learnt of a list, dict or call
        self.state = Ref(object, {"drawn": 0, "buffers": 0}, age=-1)  # of generators and the heap
        self.origins: dict[Var, Any] = {}  # the call in the user's code that gave each value
        self.threaded: list[Any] = []  # functions that Numba compiles with `parallel=True`
        self.helpers: dict[Any, Any] = {}  # what is known of each of the user's functions
        self.signatures: list[Any] = []  # those that are being evaluated as functions
        self.keeps_functions = True
        self.worked_out: Callable[[Var], int | None] = lambda var: None  # by Python, ahead
        self.steps = 0
        self.has_loop = False
        self.chosen: dict[Choice, Any] = {}  # on the path at hand
        self._numbers: dict[Any, tuple[int, Any]] = {}
        self.used_up: list[Any] = []  # iterators
        self.windows: dict[Var, tuple[Value, Value]] = {}  # sliding ones: the array, and their size
        self.nearest_floats: dict[Var, Callable[[], Value]] = {}  # of integers that may be huge
        # Floats and narrow integers that are plain integers on some paths, and which ones.
        # None is an integer not yet known. A list is here if that holds of its items.
        self.wholes: dict[Var, set[int | None]] = {}
        self.maybe_whole: dict[Op, Var] = {}  # arrays made of those, by the check that they are not
        self.exits: list[Obstacle] = []
        self.detours: list[Any] = []  # the places of exits, and of operations left to Python
        self.observed: dict[Any, list[Any]] = {}  # samples of what Python has given, by site
        self.sites: list[Any] = []  # by the number that generated code knows each by
        self.callbacks: dict[Op, Any] = {}  # the site of each
        self.acts: list[Location | None] = []  # the calls that may run the user's own code
        self.changed_outside: set[str] = set()  # the names that such code is seen to change
        self.columns: dict[Var, tuple[str, Atom]] = {}  # numbers that are items of `gather`'s lists
        self.discarded: Any = None  # the last expression that was a statement
        self.doubtful: list[Any] = []  # the sites where Python is handed a varied value
        self.sides = 0  # of branches that are open, and that may become exits
        self.pools: dict[Any, Any] = {}  # by site
        self.curable: list[Curable] = []  # the refusals behind exits
        self.read_from_outside: set[tuple[Ref, Any]] = set()
        # By `id`, where identity is tested: the tuples that were made, and copies of items.
        self.new_tuples: dict[int, Value] = {}
        self.picked: dict[int, tuple[Value, Sequence[Value], Atom]] = {}
        # Copies of lists of known length, by their first column: the original, and the element.
        self.list_copies: dict[Var, tuple[Any, Any]] = {}
        self.lent: set[Ref] = set()  # whose copies an object of Python's may hold
        self.seeds_globally = False
        self.has_handlers = False
        self.probes = False  # whether one of them catches `AttributeError`
        self.catching = 0  # open `catch_warnings`
        self.is_building_a_rule = False
        self.inner_derivatives = 0  # that are open

    @property
    def is_discarded(self) -> bool:
        return self.node is self.discarded and not self.scope_is_library

    @property
    def globals(self) -> dict[str, Any]:
        return self.scope.function.__globals__ if self.scope else {}

    def site(self, what: Any = None) -> Any:
        """Names this place in the user's code, as reached by these calls, in every trace."""
        return self.where, getattr(what, "__name__", None) or getattr(what, "name", None)

    def number_of(self, constant: Any) -> int:
        key = constant if type(constant) is str else id(constant)
        return self._numbers.setdefault(key, (len(self._numbers), constant))[0]

    def settled(self, value: Value) -> Value:
        """The constant that a choice is on the path at hand. Any other value stays as it is."""
        return self.chosen.get(value, value) if isinstance(value, Choice) else value

    def has_a_better_layout(self, refusal: Exception) -> bool:
        """Whether a later trace can get past it, by storing some objects in another way."""
        if not isinstance(refusal, Curable) or WRITTEN_OUT in self.hints:
            return False
        return any(is_news(self.hints, *cure) for cure in refusal.layouts)

    def note_detour(self) -> None:
        self.detours.append(self.where)

    def note_wholes(self, merged: Sequence[Var], given: Sequence[Atom | None]) -> None:
        """`max(x, 0)` is held as a float, though it may be an integer."""
        for var, atom in zip(merged, given, strict=True):
            kind = var.type.dtype
            if isinstance(atom, Var) and atom in self.wholes and atom.type.dtype == kind:
                self.wholes.setdefault(var, set()).update(self.wholes[atom])
            elif atom is not None and kind.kind == "f" and type_of(atom).dtype.kind in "iu":
                self.wholes.setdefault(var, set()).add(None if isinstance(atom, Var) else atom)
            elif type(atom) is int and kind.kind == "i" and kind.itemsize < 8:
                self.wholes.setdefault(var, set()).add(atom)

    def note_effect(self) -> None:
        """For those who watch the journal for any change."""
        self.write(self.state, "drawn", self.state.fields["drawn"])

    def _trails(self) -> tuple[list[Any], ...]:
        return self.exits, self.detours, self.acts, self.curable

    def mark(self) -> Any:
        """The present state, for `undo`."""
        counts = (
            len(self.journal),
            len(self.used_up),
            self.b.mark(),
            self.has_loop,
            next(self.clock),
        )
        return counts, tuple(map(len, self._trails())), self.place()

    def undo(self, mark: Any) -> None:
        (writes, iterators, built, self.has_loop, _), lengths, place = mark
        for ref, key, old in reversed(self.journal[writes:]):
            ref.fields[key] = old
        for iterator in self.used_up[iterators:]:
            iterator.used = False
        del self.journal[writes:], self.used_up[iterators:]
        for trail, length in zip(self._trails(), lengths, strict=True):
            del trail[length:]
        self.b.undo(built)
        self.go_to(place)

    def evaluated_since(self, mark: Any) -> list[Op]:
        return self.b.block.ops[mark[0][2][0] :]

    def has_changed_since(self, mark: Any) -> bool:
        """Whether an object from before has been written, or Python has been called on."""
        (writes, iterators, *_, now), lengths, _ = mark
        touched = [*(ref for ref, _, _ in self.journal[writes:]), *self.used_up[iterators:]]
        return any(x.age < now for x in touched) or lengths != tuple(map(len, self._trails()))

    @property
    def where(self) -> Location | None:
        if (node := self.node) is None:
            return self.caller
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        return Location(self.file, node.lineno, node.col_offset, end, self.caller)

    @property
    def scope_is_library(self) -> bool:
        return self.scope is None or self.scope.is_library

    def refuse(self, what: str) -> NoReturn:
        raise NotTyped(what, self.where)

    def fail(self, error: type[BaseException], message: str, certain: bool = False) -> NoReturn:
        raise Raises(Failure(error, message), self.where, certain)

    def check(
        self, holds: Atom, error: type[BaseException], message: str, certain: bool = False
    ) -> None:
        if not isinstance(holds, Var) and not holds:
            self.fail(error, message, certain)
        self.b.check(holds, error, message)

    def check_like_numpy(self, holds: Atom, error: type[BaseException], message: str) -> None:
        """For a case that NumPy's own operation sees to."""
        if self.target.native or not isinstance(holds, Var):
            self.check(holds, error, message)

    def evaluate(self, node: Any) -> Value:
        outer = self.node
        if not self.scope.is_library:
            self.node = node
        if (handler := EXPRESSIONS.get(type(node))) is None:
            self.refuse(f"this kind of expression ({type(node).__name__})")
        value = handler(self, node)
        self.node = outer
        return value

    def execute(self, node: Any) -> None:
        if (handler := STATEMENTS.get(type(node))) is None:
            self.refuse(f"this kind of statement ({type(node).__name__})")
        handler(self, node)

    def use(self, node: Any) -> Value:
        return self.definite(self.evaluate(node))

    def operand(self, node: Any) -> Value:
        return self.present(self.evaluate(node))

    def present(self, value: Value) -> Value:
        """`value` as an operand, which None or a value of no single type cannot be."""
        while isinstance(value, Maybe):
            self.check(value.flag, TypeError, "this value is None")
            value = value.value
        if value is Missing.UNREAD:  # an item of a list that has held nothing but None so far
            self.fail(TypeError, "this value is None")
        if isinstance(value, Poison):
            raise Curable(value.reason, self.where, value.cures)
        return self.settled(value)

    def definite(self, value: Value) -> Value:
        """`value` as the operand of a model, which must see into it."""
        if not isinstance(value, Maybe | Poison | Choice | Opaque):
            return value
        if isinstance(value := self.present(value), Choice):
            if len(value.options) > 1:
                raise NeedsCases(value, self.where)
            return value.options[0]
        if isinstance(value, Opaque):
            is_text = value.cls is str
            self.refuse(
                "text made at run time" if is_text else f"a value of type {value.cls.__name__}"
            )
        return value

    def constant(self, value: Value, what: str) -> Any:
        """`value`, which must be known now. An integer argument becomes part of the signature."""
        if isinstance(value := self.present(value), Opaque) and value.fold:
            return value.fold()
        value = self.definite(value)
        if isinstance(value, tuple):
            return tuple(self.constant(part, what) for part in value)
        if isinstance(value, Ref) and isinstance(items := value.fields.get("items"), Items):
            return self.constant(tuple(items), what)
        if not isinstance(value, Var):
            return value
        self.prefer_constant(value)
        if (op := self.b.definitions.get(value)) and op.name == "map":
            return op.attr(*(self.constant(arg, what) for arg in op.args))
        if op and op.name == "dim" and (length := self._length(op.args[0], op.attr)) is not None:
            return length
        if op is None and (number := self.inputs.specialised(value)) is not None:
            return number
        if (number := self.worked_out(value)) is not None:
            return number
        return self.refuse(f"{what} that is known only at run time")

    def _length(self, array: Var, axis: int) -> int | None:
        """A length that follows from a short argument's, which becomes part of the signature."""
        if (op := self.b.definitions.get(array)) is None:
            return self.inputs.specialised_length(array, axis)
        sources = [x for x in variables(op.args) if isinstance(x.type, Array)]
        if op.name in ("map", "cast") and len(sources) == 1:
            return self.constant(self.b.dim(sources[0], axis), "a length")
        if op.name == "getitem" and len(sources) == 1 and sources[0] is op.args[0]:
            index = completed(index_of(op), len(sources[0].type.shape))
            k = [k for k, entry in enumerate(index) if not isinstance(entry, Var | int)][axis]
            whole = self.b.dim(sources[0], sum(entry is not None for entry in index[:k]))
            ends = self.constant((whole, index[k].start, index[k].stop, index[k].step), "a length")
            return len(range(ends[0])[slice(*ends[1:])])
        return None

    def prefer_constant(self, value: Atom) -> None:
        """Unroll a short loop, if `value` depends on its index."""
        pending, seen = variables([value]), set()
        while pending and self.short_loops:
            if (var := pending.pop()) in self.short_loops:
                raise Unroll(var)
            if var not in seen and (op := self.b.definitions.get(var)) and op.name == "map":
                seen.add(var)
                pending += variables(op.args)

    def new(self, cls: type, fields: dict[Any, Value]) -> Ref:
        return Ref(cls, fields, next(self.clock))

    def new_list(self, items: Any = ()) -> Ref:
        return self.new(list, {"items": Items(items)})

    def new_dict(self, entries: dict[Any, Value]) -> Ref:
        made = self.new(dict, {"items": entries})
        for key, value in entries.items():
            self.name(value, key)
        return made

    def new_view(self, array: Var) -> Var:
        """Another object for the same entries. Only `is` can tell the two apart."""
        return self.b.emit("view", [array], array.type) if IDENTITY in self.hints else array

    def read(self, ref: Ref, key: Any = "items") -> Value:
        if ref.pool is not None:
            return ref.pool.read(self, ref, key)
        if ref.stale:
            self._refuse_sharing(ref)
        ref.was_read = True
        if ref.age < 0:
            self.read_from_outside.add((ref, key))
        return ref.fields.get(key, Missing.UNBOUND)

    def write(self, ref: Ref, key: Any, value: Value) -> None:
        if ref.pool is not None:
            ref.pool.write(self, ref, key, value)
            return
        if ref.frozen or any(stand_in.was_read for stand_in in ref.stand_ins):
            self._refuse_sharing(ref)
        if ref in self.lent:
            self.refuse("a change to a list or dict that Python has put in another object")
        for stand_in in ref.stand_ins:
            stand_in.stale = True
        if ref.cls is not object:
            self.name(value, key)
        self.journal.append((ref, key, ref.fields.get(key, Missing.UNBOUND)))
        ref.fields[key] = value

    def may_hold(self, result: Value, copied: Sequence[Ref]) -> Value:
        """`result`, which Python has made from copies of these. They must now stay as they are."""
        if _has_room(result):
            self.lent.update(copied)
        return result

    def _refuse_sharing(self, ref: Ref) -> NoReturn:
        sites = () if ref.cls is list else ref.sites
        cures: list[Any] = [(("pool", site), {}) for site in sites]
        raise Curable("a change to an object that only some paths share", self.where, cures)

    def name(self, value: Value, key: Any) -> None:
        """A value with no name yet takes that of the field or entry where the user keeps it."""
        if isinstance(value, Var) and value.name is None and not self.scope_is_library:
            if isinstance(key, str) and key.isidentifier():
                value.name = key

    def step(self) -> None:
        self.steps += 1
        if self.steps > MOST_STEPS:
            self.refuse(f"code that inlines to more than {MOST_STEPS:,} statements")
        if len(self.nested_since) > MOST_NESTING:
            self.refuse(f"branches and loops nested more than {MOST_NESTING} deep")

    @contextlib.contextmanager
    def restoring(self) -> Iterator[None]:
        """Come back to the present place in the code afterwards."""
        place = self.place()
        try:
            yield
        finally:
            self.go_to(place)

    def place(self) -> tuple[Any, ...]:
        return self.scope, self.node, self.file, self.caller, self.context, self.b.source

    def go_to(self, place: tuple[Any, ...]) -> None:
        self.scope, self.node, self.file, self.caller, self.context, self.b.source = place

"""Python's built-in functions, and the parts of its standard library that are written in C."""

from __future__ import annotations

import bisect
import collections
import contextvars
import dataclasses
import functools
import hashlib
import heapq
import inspect
import itertools
import math
import operator
import sys
import types
import weakref
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import HELPERS, Reason, is_ours
from adcompiler.dynamic.record.reach import CONTAINERS, NUMBERS, holds, named_in
from adcompiler.dynamic.record.substitutes import all_as_is, handles, handles_each
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import (
    calls,
    entrywise,
    implicit,
    mappings,
    opaque,
    operators,
    protocols,
    values,
)
from adcompiler.dynamic.semantics.iteration import each
from adcompiler.dynamic.semantics.wrappers import MEMOIZED
from adcompiler.frontend.source import nested_codes, remember
from adcompiler.library.stand_ins import StandIn
from adcompiler.runtime import memory

# These compute no float, or only keep what they are handed.
all_as_is(isinstance, issubclass, id, callable, range, slice, super, globals, dir)
all_as_is(object, property, staticmethod, classmethod, weakref.ref, weakref.proxy, itertools.repeat)
all_as_is(functools.partial, functools.update_wrapper, functools.cached_property, MEMOIZED)
all_as_is(dataclasses.dataclass, dataclasses.field, dataclasses.fields, collections.namedtuple)
all_as_is(types.SimpleNamespace, types.MethodType, types.MappingProxyType)
all_as_is(contextvars.ContextVar.get, contextvars.ContextVar.set, contextvars.ContextVar.reset)
all_as_is(operator.itemgetter, operator.attrgetter, operator.methodcaller, operator.index)
all_as_is(sys._getframe, inspect.currentframe, operator.is_, operator.is_not, MEMOIZED.cache_info)
all_as_is(memory.malloc, memory.calloc, memory.free, memory.whole_allocation, memory.Buffer)
all_as_is(memory.Allocation.live_content, memory.Buffer.array, memory.Buffer.__len__)
all_as_is(memory.track_allocations)

_READING_FRAMES = {"locals", "vars", "globals", "eval", "exec"}
_DYNAMIC_CODE = Reason(
    "cannot differentiate code that is given as text",
    "it can reach a varied value.",
    "write it as a function in a file.",
)


def _special(name: str, value: Any) -> Any:
    """The rewritten special method of `value`'s class, if that is the user's."""
    if type(value) in NUMBERS or type(value) in (list, np.ndarray):
        return None
    method = protocols.lookup(type(value), f"__{name}__")
    return calls.callee(method) if protocols.is_seen(method) else None


@handles(type)
def _type(*args: Any, **kwargs: Any) -> type:
    """A stand-in passes for the real object, except with our own code."""
    if len(args) == 1 and not kwargs and not issubclass(cls := type(args[0]), StandIn):
        return cls
    module = sys._getframe(1).f_globals.get("__name__")
    if len(args) == 3:  # Python takes the module of a new class from the calling frame
        return type(args[0], args[1], {"__module__": module, **args[2]}, **kwargs)
    cls = type(*args, **kwargs)
    return cls if is_ours(module) else args[0].__class__


# Numbers


@handles_each(len, bool, int, round, math.floor, math.ceil, math.trunc)
def _flat(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    if args and (special := _special(fn.__name__, args[0])):
        return special(*args, *kwargs.values())
    if fn is int and args and isinstance(args[0], str | bytes):
        return opaque.call(fn, *args, **kwargs)
    return fn(*args, **kwargs)


@handles(float)
def _float(value: Any = 0.0, /) -> float:
    if type(value) is np.float64:
        out, tape = float(value), current()
        if (source := tape.table.get(id(value))) is not None:
            tape.steps.append((tape.mark(out), source, 1.0, 0, 0.0))
        return out
    if special := _special("float", value):
        return _float(special(value))
    return values.converted(float, value)


_COMPLEX_PLAN = ((1.0, 0), (1j, 0))


@handles(complex)
def _complex(real: Any = 0.0, imag: Any = None) -> complex:
    if imag is not None:
        parts = [v if type(v) in NUMBERS else _complex(v) for v in (real, imag)]
        return entrywise.apply(complex, _COMPLEX_PLAN, tuple(parts))
    if special := _special("complex", real) or _special("float", real):
        return _complex(special(real))
    return values.converted(complex, real)


@handles(pow)
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    return operators.pow(base, exp) if mod is None else opaque.call(pow, base, exp, mod)


@handles(divmod)
def _divmod(a: Any, b: Any) -> Any:
    if not holds(current(), (a, b)):
        return divmod(a, b)
    if special := _special("divmod", a):
        return special(a, b)
    return operators.floordiv(a, b), operators.mod(a, b)


@handles(sum)
def _sum(terms: Any, /, start: Any = 0) -> Any:
    if type(terms) is range:
        return operators.add(start, sum(terms))
    add = operators.add
    for term in each(terms):
        start = add(start, term)
    return start


@handles(math.prod)
def _product(factors: Any, /, *, start: Any = 1) -> Any:
    return functools.reduce(operators.mul, each(factors), start)


@handles(math.fsum)
def _exact_sum(terms: Any, /) -> float:
    floats = tuple(map(_float, each(terms)))
    return entrywise.apply(lambda *v: math.fsum(v), ((1.0, 0),) * len(floats), floats)


# Iterables and callbacks


@handles_each(set, frozenset)
def _hashing_all(fn: Any, /, *args: Any) -> Any:
    return fn(*(map(mappings.hashed, each(arg)) for arg in args))


@handles_each(any, all)
def _testing_each(fn: Any, iterable: Any, /) -> bool:
    return fn(map(operators.truth, each(iterable)))


@handles_each(list, tuple, enumerate, collections.deque)
@handles_each(itertools.islice, itertools.cycle, itertools.tee, itertools.pairwise)
@handles_each(itertools.combinations, itertools.permutations)
@handles_each(
    itertools.combinations_with_replacement, *filter(None, [vars(itertools).get("batched")])
)
def _iterating_the_first(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    if "iterable" in kwargs:
        kwargs["iterable"] = each(kwargs["iterable"])
    return fn(each(args[0]), *args[1:], **kwargs) if args else fn(**kwargs)


@handles_each(zip, itertools.chain, itertools.product, itertools.zip_longest, itertools.compress)
def _iterating_all(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    return fn(*map(each, args), **kwargs)


@handles_each(list.extend, list.__iadd__, list.__init__, tuple.__new__, frozenset.__new__)
@handles_each(collections.deque.extend, collections.deque.extendleft, collections.deque.__iadd__)
def _iterating_the_rest(method: Any, owner: Any, /, *args: Any) -> Any:
    return method(owner, *map(each, args))


@handles_each(set.update, set.union, set.intersection, set.difference, set.symmetric_difference)
@handles_each(set.__init__, set.intersection_update, set.symmetric_difference_update)
@handles_each(frozenset.union, frozenset.intersection, frozenset.symmetric_difference)
def _hashing_the_rest(method: Any, owner: Any, /, *args: Any) -> Any:
    return method(owner, *(map(mappings.hashed, each(arg)) for arg in args))


@handles(collections.deque.__init__)
def _start_deque(deque: Any, iterable: Any = (), maxlen: Any = None) -> None:
    collections.deque.__init__(deque, each(iterable), maxlen)


@handles(list.__setitem__)
def _set_in_list(items: Any, index: Any, value: Any) -> None:
    list.__setitem__(items, index, each(value) if type(index) is slice else value)


@handles(itertools.chain.from_iterable)
def _chain(iterables: Any) -> Any:
    return itertools.chain.from_iterable(map(each, each(iterables)))


@handles(reversed)
def _reversed(sequence: Any) -> Any:
    if special := _special("reversed", sequence):
        return special(sequence)
    if isinstance(sequence, (*CONTAINERS, range)) or hasattr(sequence, "__reversed__"):
        return reversed(sequence)
    get = calls.callee(operator.getitem)
    return map(get, itertools.repeat(sequence), range(len(sequence) - 1, -1, -1))


@handles_each(map, filter, itertools.filterfalse, itertools.takewhile, itertools.dropwhile)
def _calling_the_first(fn: Any, callback: Any, /, *iterables: Any, **options: Any) -> Any:
    is_test = callback is None and fn in (filter, itertools.filterfalse)
    return fn(
        operators.truth if is_test else calls.callee(callback), *map(each, iterables), **options
    )


@handles(itertools.starmap)
def _starmap(callback: Any, iterable: Any, /) -> Any:
    return itertools.starmap(calls.callee(callback), map(each, each(iterable)))


@handles(functools.reduce)
def _reduce(callback: Any, iterable: Any, /, *initial: Any) -> Any:
    return functools.reduce(calls.callee(callback), each(iterable), *initial)


@handles(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    return itertools.accumulate(each(iterable), calls.callee(func or operator.add), initial=initial)


@handles(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Any:
    return itertools.accumulate(itertools.repeat(step), operators.add, initial=start)


@handles(itertools.groupby)
def _group_by(iterable: Any, key: Any = None) -> Any:
    return itertools.groupby(each(iterable), None if key is None else calls.callee(key))


@handles_each(min, max, sorted)
def _ordering(fn: Any, /, *args: Any, **options: Any) -> Any:
    if len(args) == 1:
        args = (list(each(args[0])),)
    elif not options and NUMBERS.issuperset(map(type, args)):
        return fn(*args)
    return _sorting(fn, *args, **options)


@handles_each(list.sort)
def _sorting(fn: Any, /, *args: Any, **options: Any) -> Any:
    if options.get("key") is None:
        return implicit.compare(fn, *args, **options)
    items = list.copy(args[0]) if len(args) == 1 else args
    keys = list(map(calls.callee(options["key"]), items))
    options["key"] = functools.partial(next, iter(keys))  # each is asked for once, in order
    return implicit.watching(keys, implicit.has_lazy(keys), lambda: fn(*args, **options))


@handles_each(bisect.bisect_left, bisect.bisect_right, bisect.insort_left, bisect.insort_right)
@handles_each(heapq.heappush, heapq.heappop, heapq.heapreplace, heapq.heappushpop)
def _searching(fn: Any, /, *args: Any, **options: Any) -> Any:
    if options.get("key") is None:
        return (implicit.search if args else implicit.compare)(fn, *args, **options)
    key = calls.callee(options.pop("key"))

    def keyed(a: Any, x: Any, *bounds: Any, **named: Any) -> Any:
        is_a_key = fn in (bisect.bisect_left, bisect.bisect_right)
        sought = implicit.Compared(x) if is_a_key else x
        return fn(a, sought, *bounds, **named, key=lambda item: implicit.Compared(key(item)))

    return keyed(*args, **options)


handles_each(heapq.heapify)(implicit.compare)


@handles(functools.cmp_to_key)
def _key_from_comparison(mycmp: Any) -> Any:
    return functools.cmp_to_key(calls.callee(mycmp))


@handles(operator.call)
def _call(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    return calls.call(fn, *args, **kwargs)


# Frames


def _callers_variables(depth: int) -> dict[str, Any]:
    variables = sys._getframe(depth + 1).f_locals
    return {name: value for name, value in variables.items() if not name.startswith(HELPERS)}


@handles(locals, vars)
def _variables(*owner: Any) -> dict[str, Any]:
    return vars(*owner) if owner else _callers_variables(1)


def _expression(text: str, names: tuple[str, ...], globals: dict[str, Any]) -> Any:
    """A function of `names` that has source, and returns what `eval` would."""
    return eval(_compiled_lambda(f"lambda {', '.join(names)}: (\n{text}\n)\n"), globals)


@functools.lru_cache(maxsize=256)
def _compiled_lambda(text: str) -> types.CodeType:
    file = f"<eval {hashlib.sha256(text.encode()).hexdigest()[:12]}>"
    remember(file, tuple(text.splitlines(keepends=True)))
    return compile(text, file, "eval", dont_inherit=True)


@handles_each(eval, exec)
def _run_text(run: Any, code: Any, globals: Any = None, locals: Any = None, /) -> Any:
    if globals is None:
        globals = sys._getframe(1).f_globals
        locals = _callers_variables(1) if locals is None else locals
    compiled = code
    if not isinstance(code, types.CodeType):
        compiled = compile(code.lstrip() if run is eval else code, "<string>", run.__name__)
    names = {name for part in nested_codes(compiled) for name in part.co_names}
    scopes = [globals] if locals is None else [globals, locals]

    is_constant = not holds(current(), (code,))
    if run is eval and isinstance(code, str) and is_constant and not names & _READING_FRAMES:
        given = {name: locals[name] for name in sorted(names) if locals and name in locals}
        return calls.call(_expression(code, tuple(given), globals), *given.values())

    def evaluate() -> Any:
        result = run(compiled, globals, locals)
        return result, [[scope[name] for name in names if name in scope] for scope in scopes]

    handed = [code, *(value for scope in scopes for value in named_in(scope, names))]
    if names & _READING_FRAMES:
        handed += scopes
    return opaque.run_unseen(evaluate, handed, _DYNAMIC_CODE)[0]

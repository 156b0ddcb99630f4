"""Makes a function again of each helper that the front end has inlined.

The front end inlines so that it sees constants, objects and closures across a call, and each
operation remembers its `Call`. Here the operations of one call become a function, whose parameters
are what they read and whose results are what is read of them. Calls that come out alike share it.

On NumPy that is for the reader. Native code is faster inlined, so there it is done only to helpers
whose copies would take long to compile.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

from adcompiler.analysis.aliases import is_memory
from adcompiler.ir.attributes import Function
from adcompiler.ir.functions import (
    bodies,
    callees,
    calls_in,
    can_cross,
    can_move,
    is_recursive,
    shared,
)
from adcompiler.ir.nodes import (
    Block,
    Call,
    Op,
    Var,
    blocks_of,
    copied,
    defined,
    is_named_constant,
    reads,
    substitute,
    type_of,
    walk,
)
from adcompiler.ir.operations import LOOPS

# Sizes are in operations. Natively, a loop or an operation on arrays counts as `HEAVY` of them.
FEWEST_ALONE, FEWEST_REPEATED, FEWEST_IN_LIBRARY = 5, 3, 16
FEWEST_IN_A_RULE = 8
HEAVY, FEWEST_NATIVE, NATIVE_BUDGET = 10, 20, 900
LARGE = 100
BUDGET_WITH_A_LOOP = 300  # for a large helper, whose own loop dwarfs the cost of calling it
MANY_COPIES = 16  # below this, a function must save more: it is more general than any one copy
MOST_PARAMETERS = 24  # on NumPy, where more would not be read


def worth_outlining(function: Block, native: bool) -> set[Call]:
    sizes: Counter[Call | None] = Counter()
    looping: set[Call] = set()
    for op in (op for body in bodies(function) for op in walk(body)):
        weight = _weight(op, native)
        for call in (*_calls_around(op), None):
            sizes[call] += weight
        looping.update(_calls_around(op) if op.name in LOOPS else ())
    return _too_costly(sizes, looping) if native else _worth_a_name(sizes)


def outline(function: Block, chosen: set[Call], native: bool) -> None:
    owners = {callee.body: callee for callee in callees(function)} | {function: None}
    known: dict[Hashable, Function] = {}
    for body, callee in owners.items() if chosen else ():
        body.ops = _Outliner(body, callee, chosen, known, native).visit(body.ops, None)


def fold_named_constants(function: Block) -> None:
    constants = {op.result: op.args[0] for op in walk(function) if is_named_constant(op)}
    for block in blocks_of(function) if constants else ():
        block.ops = [op for op in block.ops if not is_named_constant(op)]
    substitute(function, constants)


def _calls_around(op: Op) -> Iterator[Call]:
    call = op.source.call if op.source else None
    while call:
        yield call
        call = call.parent


def _weight(op: Op, native: bool) -> int:
    if op.name in ("dim", "check", "cast", "undefined") and not any(map(is_memory, op.results)):
        return 0
    on_arrays = any(map(is_memory, op.results)) and op.name not in ("getitem", "view", "pack")
    is_heavy = op.name in LOOPS or op.name == "reduce" or on_arrays
    return HEAVY if native and is_heavy else 1


def _by_helper(sizes: Counter[Call | None]) -> list[list[Call]]:
    found = defaultdict(list)
    for call in filter(None, sizes):
        found[call.helper].append(call)
    return list(found.values())


def _worth_a_name(sizes: Counter[Call | None]) -> set[Call]:
    def is_worth_it(call: Call, is_repeated: bool) -> bool:
        if call.is_library:
            return sizes[call] >= FEWEST_IN_LIBRARY // (1 + is_repeated)
        if is_repeated:
            return sizes[call] >= FEWEST_REPEATED
        is_wrapped = sizes[call.parent] - sizes[call] < 2
        return sizes[call] >= FEWEST_ALONE and not is_wrapped

    return {c for calls in _by_helper(sizes) for c in calls if is_worth_it(c, len(calls) > 1)}


def _too_costly(sizes: Counter[Call | None], looping: set[Call]) -> set[Call]:
    """The largest helpers first, as one copy of such a helper holds fewer of the others."""
    chosen: set[Call] = set()
    copies: set[Call] = set()  # the calls that are gone, once their helper is a function

    def remains(call: Call | None) -> bool:
        return call is None or (call not in copies and remains(call.parent))

    for calls in sorted(_by_helper(sizes), key=lambda calls: -max(map(sizes.__getitem__, calls))):
        large = [call for call in calls if sizes[call] >= FEWEST_NATIVE]
        # Copies of the helper around it may differ after all, and so large a call is cheap.
        repeats = [c for c in large if remains(c) or c.is_library and sizes[c] >= LARGE][1:]
        saving = sum(sizes[call] for call in repeats)
        budget = NATIVE_BUDGET * (1 if len(repeats) >= MANY_COPIES else 4)
        is_long = looping.issuperset(large) and all(sizes[call] >= LARGE for call in large)
        if saving > (BUDGET_WITH_A_LOOP if is_long else budget):
            chosen.update(large)
            copies.update(repeats)
    return chosen


class _Outliner:
    def __init__(
        self,
        body: Block,
        owner: Function | None,
        chosen: set[Call],
        known: dict[Hashable, Function],
        native: bool,
    ) -> None:
        self.owner, self.chosen, self.known, self.native = owner, chosen, known, native
        self.uses = Counter(reads(body))

    def _outermost(self, op: Op, within: Call | None) -> Call | None:
        found = None
        for call in _calls_around(op):
            if call is within:
                return found
            found = call if call in self.chosen else found
        return None if within else found

    def visit(self, ops: list[Op], within: Call | None) -> list[Op]:
        calls = [self._outermost(op, within) for op in ops]
        ends = {call: k + 1 for k, call in enumerate(calls)}
        result, k = [], 0
        while k < len(ops):
            if call := calls[k]:
                run, k = self.visit(ops[k : ends[call]], call), ends[call]
                result += self._extracted(run, call)
                continue
            is_threaded = self.native and ops[k].name == "for" and ops[k].attr.parallel
            for block in () if ops[k].name == "rule" or is_threaded else ops[k].blocks:
                block.ops = self.visit(block.ops, within)
            result.append(ops[k])
            k += 1
        return result

    def _extracted(self, run: list[Op], call: Call) -> list[Op]:
        def place(var: Var) -> float:
            return (var.known_as or {}).get(call, (math.inf,))[0]

        block = Block([], run)
        inside, uses = defined(block), Counter(reads(block))
        made = (var for op in run for var in op.results)
        results = sorted(
            (v for v in made if self.uses[v] > uses[v] or place(v) < math.inf), key=place
        )
        args = sorted((var for var in uses if var not in inside), key=place)
        if (
            not all(can_cross(var.type) for var in (*args, *results))
            or not all(can_move(op) and not self._leads_back(op) for op in walk(block))
            or (not self.native and len(args) + len(results) > MOST_PARAMETERS)
        ):
            return run
        self.uses.subtract(uses)
        self.uses.update(args)
        block.params, block.yields = args, list(results)
        function = self._function(block, call)
        return [Op("invoke", tuple(args), tuple(results), function, (), call.statement)]

    def _leads_back(self, op: Op) -> bool:
        return op.name == "invoke" and op.attr is self.owner

    def _function(self, block: Block, call: Call) -> Function:
        body = copied(block)
        for var in (*body.params, *body.yields):
            if var.known_as and call in var.known_as:
                var.name = var.known_as[call][1] or None
        if call.is_library:  # its statements are not the user's, so there is nothing to quote
            for op in walk(body):
                op.source = op.source and replace(op.source, text="")
        return shared(self.known, call.helper, Function(call.name, body), self.native)


def rule_as_function(name: str, body: Block) -> Block:
    """A library's rule, as one call if it is more than a short formula."""
    if sum(_weight(op, False) for op in walk(body)) < FEWEST_IN_A_RULE or not all(
        map(can_move, walk(body))
    ):
        return body
    read = set(reads(body))
    used = [param for param in body.params if param in read]
    inner = copied(Block(used, body.ops, body.yields))
    for op in walk(inner):
        op.source = None
    results = [Var(type_of(atom)) for atom in body.yields]
    function = Function(name, inner, "pullback")
    call = Op("invoke", tuple(used), tuple(results), function, derived=True)
    return Block(body.params, [call], list(results))


def merge_alike(function: Block, native: bool) -> None:
    """Functions of one name that have come out the same are written once."""
    known: dict[Hashable, Function] = {}
    twins: dict[Function, Function] = {}
    for callee in (*callees(function), None):
        for op in calls_in(callee.body if callee else function):
            op.attr = twins.get(op.attr, op.attr)
        if callee and not callee.in_cycle and not is_recursive(callee):
            twins[callee] = shared(known, (callee.name, callee.role), callee, exactly=native)

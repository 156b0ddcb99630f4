"""The passes for native code, in their order. Each function takes one lowered body."""

from __future__ import annotations

from adcompiler.ir.nodes import Block
from adcompiler.optimize.cutoffs import split_cutoffs
from adcompiler.optimize.dead import drop_dead
from adcompiler.optimize.finishing import assume_small_angles
from adcompiler.optimize.forwarding import forward_stores
from adcompiler.optimize.hoist import hoist
from adcompiler.optimize.independence import mark_independent
from adcompiler.optimize.lanes import vectorise_outer_loops
from adcompiler.optimize.long_loops import split_long_loops
from adcompiler.optimize.parallel import split_parallel
from adcompiler.optimize.precision import widen_sums
from adcompiler.optimize.private import privatise
from adcompiler.optimize.products import lift_products
from adcompiler.optimize.registers import sum_in_registers
from adcompiler.optimize.scatters import split_scatters
from adcompiler.optimize.selections import select_branches
from adcompiler.optimize.simplify import simplify
from adcompiler.optimize.wavefronts import run_in_wavefronts


def before_differentiation(body: Block, cautious: bool, is_kernel: bool) -> Block:
    body = simplify(body, native=True, unroll=True)
    body = simplify(forward_stores(body), native=True, unroll=True)
    body = select_branches(split_cutoffs(body), is_checked=True)
    body = simplify(hoist(body, loads=not cautious), native=True)
    body = privatise(body)
    return mark_independent(body if cautious else lift_products(body, is_kernel))


def after_differentiation(body: Block, cautious: bool, optimised: bool, is_kernel: bool) -> Block:
    """Two shadows that a function is handed may be one, so only a kernel reorders its additions."""
    if is_kernel:
        body = widen_sums(body)
    if optimised:
        body = hoist(select_branches(forward_stores(body), is_checked=False), loads=False)
        if is_kernel:
            body = vectorise_outer_loops(drop_dead(split_parallel(body)), not cautious)
            body = run_in_wavefronts(hoist(body, loads=False))
            body = split_scatters(sum_in_registers(body))
        if not cautious:
            body = assume_small_angles(body)
    return split_long_loops(body)

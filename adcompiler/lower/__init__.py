"""Whole-array operations as fused scalar loops over flat memory, for native code.

This runs before differentiation, so both sweeps get the fused loops.
"""

from adcompiler.lower.function import lower

__all__ = ["lower"]

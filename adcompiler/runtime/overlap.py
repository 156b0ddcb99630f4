"""The one store in which NumPy does not read all of its value before it writes.

Between two vectors of one array whose strides differ, as in `a[1] = a[:, 2]`, it copies entry by
entry. An entry may then be read after it has been overwritten, which is seldom what was meant.
"""

from __future__ import annotations

from typing import Any

import numpy as np

MESSAGE = "NumPy overwrites entries of this value before it reads them"


def reads_a_write(start: int, step: int, source: int, stride: int, count: int) -> bool:
    """For `count` entries that go from `source + k * stride` to `start + k * step`."""
    if step < 0:  # NumPy turns both round
        start, source = start + (count - 1) * step, source + (count - 1) * stride
        step, stride = -step, -stride
    found = False
    if stride > 0 and stride != step:
        goes_back = source < start and start < source + count * stride
        for written in range(count):
            gap = start + written * step - source
            read = gap // stride
            is_later = read < written if goes_back else read > written
            found = found | (is_later & (gap % stride == 0) & (read >= 0) & (read < count))
    return found


def is_unbuffered(target: Any, value: Any) -> bool:
    """Whether `target[...] = value` would read an entry that it has written."""
    if np.ndim(target) != 1 or value.size != target.size or not np.may_share_memory(target, value):
        return False
    start, source = (x.__array_interface__["data"][0] for x in (target, value))
    return reads_a_write(start, target.strides[0], source, value.strides[-1], target.size)


def require_buffered(target: Any, value: Any) -> None:
    if is_unbuffered(target, value):
        raise NotImplementedError(f"{MESSAGE}: store a copy")

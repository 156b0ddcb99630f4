"""Words that the translator of kernels knows, and the types that they speak of."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class pointer:  # noqa: N801
    """The type of a flat block of `element`: a NumPy scalar type, a pointer or a list."""

    element: Any


@dataclass(frozen=True)
class listof:  # noqa: N801
    """The type of a block that grows."""

    element: Any


@dataclass(frozen=True)
class Word:
    usage: str

    @property
    def name(self) -> str:
        return self.usage.partition("(")[0]

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"`{self.usage}` has a meaning only inside a kernel")


data = Word("data(array)")  # a pointer to a C-contiguous argument's entries
export = Word("export(pointer, *shape)")  # a result: a new array with a copy of them
require = Word("require(holds, error, message)")  # otherwise stop, and raise
expect = Word("expect(holds, error, message)")  # the same, but only once the loop has finished
independent = Word("independent(start, stop)")  # a range whose trips share no written memory
in_threads = Word("in_threads(count)")  # a range whose trips may each run in a thread
null = Word("null(type)")

# Memory lasts until the kernel returns, or until a `release` of an earlier `mark`.
alloc = Word("alloc(element, count)")
zeros = Word("zeros(element, count)")
scratch = Word("scratch(element, count)")  # the same memory each time that this line runs
zeroed_scratch = Word("zeroed_scratch(element, count)")
mark = Word("mark()")
release = Word("release(mark)")

record = Word("record(*items)")  # new memory, with a word for each
fields = Word("fields(record, *types)")  # its items, as a tuple

new_list = Word("new_list(element)")
append = Word("append(list, item)")
put = Word("put(list, index, item)")  # grows the list to hold that index

# For the run time's own functions.
Known = int  # a parameter for whose constant values the function is translated anew
fma = Word("fma(a, b, c)")  # a * b + c, rounded once where the processor can
exact_fma = Word("exact_fma(a, b, c)")  # rounded once on every processor
bits_of = Word("bits_of(float)")
from_bits = Word("from_bits(int)")
at_address = Word("at_address(element, int)")
address_of = Word("address_of(pointer, index)")
shifted = Word("shifted(pointer, count)")
width_of = Word("width_of(pointer)")  # in bytes, of one entry
element_of = Word("element_of(pointer)")
# A call to BLAS or LAPACK, which take numbers and letters by reference. A name that starts with
# "?" is that for the precision of the first pointer, as is each float.
fortran = Word("fortran(name, *args)")
external = Word("external(name or address, result type, *args)")  # a call to a C function


def inlined(fn: Any) -> Any:
    """Marks a function with no result, whose statements are translated in place of each call."""
    fn.is_inlined = True
    return fn

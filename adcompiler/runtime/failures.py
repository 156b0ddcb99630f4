"""Ways in which typed code asks for something else to be run in its place."""


class Speculation(Exception):
    """An assumption of the fast variant does not hold; the cautious variant makes none."""


class OverBudget(MemoryError):
    """The record of a derivative would pass `memory_limit`."""

"""A sum over shards of data, and its gradient, on a Dask cluster."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from typing import Any

from adcompiler.api.transforms import ValueAndGradient
from adcompiler.driver.arguments import as_floats
from adcompiler.driver.recorded import bare_leaves, shaped_like
from adcompiler.export import pickling
from adcompiler.interop._extras import needing
from adcompiler.runtime import forking, trees
from adcompiler.runtime.errors import ArgumentError

with needing("dask", "dask", "distributed", "cloudpickle"):
    from distributed import Client, Future, KilledWorker

    from adcompiler.interop._parcels import Parcel, local_modules, packed

__all__ = ["sum_over"]

MOST_FAILED_ROUNDS = 4  # in a row, with no shard finished

Term = tuple[Any, dict[trees.Path, Any]]  # a value, and the leaves of its gradient by their places


def sum_over(
    fn: Callable[[Any, Any], Any],
    shards: Iterable[Any],
    client: Client,
    *,
    backend: str = "auto",
    memory_limit: int | str | None = None,
) -> Callable[[Any], tuple[Any, Any]]:
    """`d(params)` gives the value and gradient of `sum(fn(params, s) for s in shards)`.

    `fn`, the globals that it reads and the shards are copied to the workers now, and a call sends
    only `params`. A shard may be or hold futures, for data that the workers load themselves. The
    terms are added in the order of `shards`. What a lost worker held is placed again.
    """
    return _Sum(ValueAndGradient(fn, backend=backend, memory_limit=memory_limit), shards, client)


class _Sum:
    def __init__(self, derivative: ValueAndGradient, shards: Iterable[Any], client: Client) -> None:
        if not isinstance(client, Client):
            raise ArgumentError(f"`sum_over` needs a distributed.Client, not {client!r:.60}")
        if not (shards := list(shards)):
            raise ArgumentError("`sum_over` needs at least one shard")
        self._client, self._modules = client, local_modules()
        self._lock = forking.Lock()
        # The shards, then the derivative. They are kept here as well, in case a worker is lost.
        self._parts = list(map(self._packed, shards))
        self._parts.append(self._packed(derivative))
        self._placed: list[Future | None] = [None] * len(self._parts)
        self._place_missing()

    def _packed(self, value: Any) -> Parcel:
        # Records have methods, and so source of their own.
        return packed((pickling.sources(value), value), self._modules)

    def _place_missing(self) -> None:
        with self._lock:
            missing = [k for k, f in enumerate(self._placed) if f is None or f.status != "finished"]
            if missing:
                futures = self._client.scatter([self._parts[k] for k in missing], hash=False)
                for k, future in zip(missing, futures, strict=True):
                    self._placed[k] = future

    def __call__(self, params: Any) -> tuple[Any, Any]:
        params = as_floats(params, 0)
        value, leaves = functools.reduce(_added, self._terms(params))
        places = _places(params)
        if lost := [place for place in places if place not in leaves]:
            raise ArgumentError(
                f"the floats at {list(lost[0])} in the parameters did not reach the workers, as "
                "their class leaves them out when it is pickled. Remove them, or pickle them too"
            )
        return value, shaped_like(params, (leaves[place] for place in places))

    def _terms(self, params: Any) -> list[Term]:
        """One for each shard, in order. Each round runs those that no worker has yet delivered."""
        sent = self._packed(params)
        count, failed_rounds = len(self._parts) - 1, 0
        terms: dict[int, Term] = {}
        while True:
            delivered = len(terms)
            try:
                self._place_missing()
                self._round([k for k in range(count) if k not in terms], sent, terms)
                return [terms[k] for k in range(count)]
            except (CancelledError, KilledWorker) as error:
                failed_rounds = 1 if len(terms) > delivered else failed_rounds + 1
                if failed_rounds == MOST_FAILED_ROUNDS:
                    error.add_note(
                        "adcompiler: a shard was lost again and again. If its workers run out of "
                        "memory, give `sum_over` a `memory_limit`."
                    )
                    raise

    def _round(self, wanted: list[int], params: Parcel, terms: dict[int, Term]) -> None:
        *shards, derivative = zip(self._placed, (p.futures for p in self._parts), strict=True)
        # As the result of a task, the parameters are sent once, and the scheduler can restore them.
        sent = self._client.submit(_same, params, pure=False), params.futures
        tasks = [
            self._client.submit(_term, *derivative, *sent, *shards[k], pure=False) for k in wanted
        ]
        loss = None
        for k, task in zip(wanted, tasks, strict=True):
            try:
                terms[k] = task.result()
            except (CancelledError, KilledWorker) as error:
                loss = error
        if loss is not None:
            raise loss


def _added(total: Term, term: Term) -> Term:
    return total[0] + term[0], {place: a + term[1][place] for place, a in total[1].items()}


def _places(value: Any) -> list[trees.Path]:
    """Where each float leaf is. Counting would not do: pickling may add, drop or reorder some."""
    waiting: list[tuple[trees.Path, Any]] = [((), value)]
    found, seen = [], set()
    while waiting:
        place, part = waiting.pop()
        if trees.is_float(part):
            found.append(place)
        elif isinstance(part, tuple) or id(part) not in seen:
            seen.add(id(part))
            items = enumerate(trees.children(part) or ())
            waiting += [((*place, key if type(key) is str else k), x) for k, (key, x) in items][
                ::-1
            ]
    return found


# The rest runs on the workers.


def _same(parcel: Parcel) -> Parcel:
    return parcel


def _opened(parcel: Parcel, results: list[Any]) -> Any:
    texts, value = parcel.content(results)
    pickling.receive(texts)
    return value


def _term(*parts: Any) -> Term:
    """The derivative, the parameters and a shard: each a parcel, then its futures' results."""
    derivative, params, shard = map(_opened, parts[::2], parts[1::2])
    value, gradient = derivative(params, shard)
    return value, dict(zip(_places(gradient), bare_leaves(gradient), strict=True))

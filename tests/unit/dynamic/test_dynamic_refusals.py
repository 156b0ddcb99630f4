"""Routes that have no derivative give an error that names the line, and never a zero."""

import array
import dataclasses
import functools
import heapq
import io
import json
import queue
import struct
import threading

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import adcompiler as ad

copy_over = eval("lambda a, b: a.__setitem__(..., b)")
MEMO = {}


class Event:
    def __init__(self, v):
        self.v = v

    @functools.cached_property
    def time(self):
        return self.v**2

    def __lt__(self, other):
        return self.time < other.time

    def __eq__(self, other):
        return self.time == other.time


def cached_while_searching(x, folder):
    a, b = map(Event, x)
    return a.time if a in [b] else 0.0


def by_the_order_of_a_special_function(x, folder):
    return special.jv(x[0], 2.0)


def cached_while_sorting(x, folder):
    return sorted(map(Event, x))[0].time


class Fixed:
    time = 5.0

    def __lt__(self, other):
        return self.time < other.time


@dataclasses.dataclass(order=True)
class Entry:
    event: Event


def cached_while_sorting_mixed_classes(x, folder):
    return sorted([Fixed(), Event(x[0])])[0].time


def cached_while_sorting_by_a_key(x, folder):
    return min(map(Entry, map(Event, x)), key=lambda entry: entry.event).event.time


def cached_in_a_field(x, folder):
    return sorted(map(Entry, map(Event, x)))[0].event.time


def cached_deep_in_a_heap(x, folder):
    heap = []
    for item in [(0, Fixed()), (1, event := Event(x[0])), (1, Fixed())]:
        heapq.heappush(heap, item)
    heapq.heappop(heap)
    return event.time


def cached_while_removing(x, folder):
    events = list(map(Event, x))
    events.remove(last := events[1])
    return last.time


LAZY = [cached_while_sorting, cached_while_sorting_by_a_key, cached_while_removing]


@pytest.mark.parametrize("fn", LAZY)
def test_a_lazy_attribute_in_a_comparison_is_refused_by_the_record(fn, dynamic_only):
    with pytest.raises(ad.ADError, match=r"test_dynamic_refusals.py:\d+"):
        ad.gradient(fn)(np.array([2.5, 1.5]), None)


@pytest.mark.parametrize("fn", LAZY)
def test_a_lazy_attribute_in_a_comparison_is_followed_by_typed_code(fn):
    assert list(ad.gradient(fn, backend="numpy")(np.array([2.5, 1.5]), None)) == [0.0, 3.0]


def through_the_owner_of_a_buffer(x, folder):
    owner = array.array("d", [0.0, 0.0])
    np.asarray(owner)[:] = x
    return owner[0]


def under_an_array_over_a_buffer(x, folder):
    view = np.frombuffer(owner := array.array("d", [1.0, 1.0]))
    owner[0] = x[0]
    return view.sum()


def summed_as_objects(x, folder):
    return np.cumsum(x, dtype=object)[1]


def items_of_a_series(x, folder):
    return sum(value for _, value in pd.Series(x).items())


def test_a_write_into_a_sparse_matrix_is_followed():
    def f(x):
        matrix = sparse.csr_array(np.eye(2))
        matrix.data[:] = x
        return (matrix @ x).sum()

    assert list(ad.gradient(f)(np.array([1.0, 3.0]))) == [2.0, 6.0]


def in_a_thread(x, folder):
    first, results = x[0], []
    worker = threading.Thread(target=lambda: results.append(first * 2))
    worker.start()
    worker.join()
    return results[0]


def through_a_queue(x, folder):
    tasks, results = queue.Queue(), queue.Queue()
    threading.Thread(target=lambda: results.put(tasks.get() * 2), daemon=True).start()
    tasks.put(x[0])
    return results.get(timeout=10)


def equal_values_written(x, folder):
    a = np.ones(2)
    copy_over(a, x)
    return a.sum()


def memo_by_value(x, folder):
    return MEMO.setdefault(x[0], x[0] ** 2) + MEMO[x[1]]


def through_a_file(x, folder):
    np.save(folder / "x", x)
    return np.load(folder / "x.npy").sum()


def through_a_stream(x, folder):
    print(x[0], file=(stream := io.StringIO()))
    return float(stream.getvalue().strip())


def through_percent(x, folder):
    return float(("%r" % float(x[0])).upper())  # noqa: UP031


def grouped(x, folder):
    return pd.Series(x).groupby([0, 0]).sum().iloc[0]


def unsupported_keyword(x, folder):
    return np.sum(np.add(x, x, signature="dd->d"))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "fn",
    [
        *(equal_values_written, memo_by_value, through_a_file, through_a_stream, through_percent),
        *(grouped, unsupported_keyword),
        *(by_the_order_of_a_special_function, cached_in_a_field),
        *(cached_while_sorting_mixed_classes, cached_deep_in_a_heap),
        *(in_a_thread, through_a_queue, items_of_a_series),
        *(through_the_owner_of_a_buffer, under_an_array_over_a_buffer, summed_as_objects),
    ],
)
def test_refused(fn, tmp_path):
    with pytest.raises(ad.ADError, match=r"test_dynamic_refusals.py:\d+"):
        ad.gradient(fn)(np.ones(2), tmp_path)


@pytest.mark.parametrize(
    "key", [np.ndarray.tobytes, str, lambda x: f"at {x[0]:.6f}", lambda x: hash(tuple(x))]
)
def test_memo_whose_key_is_made_from_varied_values_is_refused(key):
    memo = {}

    def f(x):
        if (name := key(x)) not in memo:
            memo[name] = x @ x
        return memo[name]

    assert ad.gradient(f)(np.ones(2)) == pytest.approx([2, 2])
    with pytest.raises(ad.NonDifferentiableError, match="do not memoize"):
        ad.gradient(f)(np.ones(2))


def test_generator_from_before_the_call_is_refused():
    def doubling():
        y = 0.0
        while True:
            y = 2 * (yield y)

    next(running := doubling())
    with pytest.raises(ad.NonDifferentiableError, match=r"running\.send"):
        ad.gradient(lambda x: running.send(x) + x)(1.0)


def test_every_obstacle_is_listed_with_its_callers():
    def packed(v):
        return struct.unpack("d", struct.pack("d", v))[0]

    def f(x):
        return packed(x) + json.loads(json.dumps(x))

    with pytest.raises(ad.NonDifferentiableError) as caught:
        ad.gradient(f)(2.0)
    for part in ("struct.pack", "json.dumps", "called from", "stop_gradient"):
        assert part in str(caught.value)


def test_lazy_attribute_that_a_search_fills_is_followed(tmp_path):
    assert ad.gradient(cached_while_searching)(np.ones(2), tmp_path).tolist() == [2, 0]

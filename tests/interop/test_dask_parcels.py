"""What `sum_over` does where pickling changes a value, or cannot carry it."""

import threading

import numpy as np
import pytest

import adcompiler as ad

distributed = pytest.importorskip("distributed")
from adcompiler.interop.dask import sum_over  # noqa: E402

MODEL = """
    import threading, types
    import numpy as np

    K = 2.0
    SOLVER = types.SimpleNamespace(lock=threading.Lock(), weight=1.0)

    def locked(x, shard):
        with SOLVER.lock:
            return K * SOLVER.weight * x * shard

    class Line:
        def __init__(self):
            self.slope, self.offset = 1.0, 2.0

        def __getstate__(self):
            return {"offset": self.offset, "slope": self.slope}

    def at(line, shard):
        return line.slope * shard + line.offset

    def fit(params, shard):
        return np.sum(params["data"] * params["w"]) * shard
"""


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(processes=False, n_workers=1, **local) as client:
        yield client


def test_only_the_lock_is_left_to_an_import(module_from, client):
    model = module_from(MODEL)
    model.K, model.SOLVER.weight = 3.0, 5.0
    d = sum_over(model.locked, [1.0], client)
    model.K, model.SOLVER.weight = 2.0, 1.0  # as a worker's own import would find them
    assert d(2.0) == (30.0, 15.0)
    with pytest.raises(ad.ArgumentError, match="cannot be sent"):
        sum_over(model.locked, [threading.Lock()], client)


def test_a_gradient_goes_to_its_own_place(module_from, client):
    model = module_from(MODEL)
    params = {"data": client.submit(np.full, 2, 7.0), "w": np.ones(2)}
    assert sum_over(model.fit, [1.0], client)(params)[1]["w"].tolist() == [7.0, 7.0]
    d, line = sum_over(model.at, [3.0, 4.0], client), model.Line()
    assert vars(d(line)[1]) == {"slope": 7.0, "offset": 2.0}
    line.kept = 1.0
    with pytest.raises(ad.ArgumentError, match="kept"):
        d(line)

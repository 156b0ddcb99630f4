"""`sum_over` on worker processes that cannot import the user's module."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad

distributed = pytest.importorskip("distributed")
from adcompiler.interop.dask import sum_over  # noqa: E402

MODEL = """
    import dataclasses, os, pathlib
    import numpy as np
    import adcompiler as ad

    @dataclasses.dataclass
    class Line:
        slope: float
        offset: np.ndarray
        name: str = "line"

        def at(self, x):
            return self.slope * x + self.offset[0]

    def misfit(line, shard):
        if shard.min() < 0:
            raise ValueError("negative data")
        return np.sum(line.at(shard) ** 2)

    def weighted(x, shard):
        return x * shard

    def of_line(x, line):
        return line.at(x)

    def rounded(x):
        return np.round(x)

    @ad.pullback_of(rounded)
    def _(d_y, y, x):
        return d_y

    def through_rule(x, shard):
        return rounded(x) * shard

    def fatal_once(x, shard):
        weight, marker = shard
        if marker and pathlib.Path(marker).exists():
            pathlib.Path(marker).unlink()
            os._exit(1)
        return x * weight
"""
DATA = np.linspace(0, 1, 40)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    options["local_directory"] = str(tmp_path_factory.mktemp("dask"))
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def model(module_from):
    return module_from(MODEL, "only_on_the_client")


def test_records_and_code_travel_and_shards_stay(client, model, monkeypatch):
    d = sum_over(model.misfit, np.split(DATA, 4), client, backend="numpy")
    monkeypatch.delattr(distributed.Client, "scatter")
    for slope in (2.0, -3.0):
        value, gradient = d(model.Line(slope, np.array([0.5])))
        y = slope * DATA + 0.5
        assert type(gradient) is model.Line and gradient.name is None
        assert_allclose(
            [value, gradient.slope, *gradient.offset], [y @ y, 2 * y @ DATA, 2 * y.sum()]
        )


def test_terms_are_added_in_order(client, model):
    weights = [1e16, 1.0, -1e16, 1.0, 3.0, 1e-3]  # another order gives another sum
    expected = np.cumsum(weights)[-1]
    assert sum_over(model.weighted, weights, client)(1) == (expected, expected)


def test_shards_that_are_futures(client, model):
    assert sum_over(model.weighted, client.map(float, "123"), client)(2.0) == (12.0, 6.0)


def test_futures_inside_shards(client, model):
    one, two = client.map(float, "12")
    shards = [(one, ""), [two, None], (3.0, "")]
    assert sum_over(model.fatal_once, shards, client, backend="numpy")(2.0) == (12.0, 6.0)
    line = model.Line(2.0, client.submit(np.ones, 1))
    assert sum_over(model.of_line, [line], client, backend="numpy")(3.0) == (7.0, 2.0)


def test_rules_travel(client, model):
    assert sum_over(model.through_rule, [1.0, 2.0], client)(1.2) == (3.0, 3.0)


def test_errors(client, model):
    d = sum_over(model.misfit, [DATA, -DATA], client, backend="numpy")
    with pytest.raises(ValueError, match="negative data"):
        d(model.Line(1.0, np.ones(1)))
    with pytest.raises(ad.ArgumentError, match=r"only_on_the_client.py:\d+.*returned a ndarray"):
        sum_over(model.weighted, [DATA], client)(1.0)
    with pytest.raises(ad.ArgumentError, match="at least one shard"):
        sum_over(model.weighted, [], client)
    with pytest.raises(ad.ArgumentError, match="distributed.Client"):
        sum_over(model.weighted, [1.0], None)


def test_a_worker_dies_during_a_call_and_all_between_calls(client, model, tmp_path):
    (marker := tmp_path / "die").touch()
    shards = [(1.0, ""), (2.0, str(marker)), (3.0, ""), (4.0, "")]
    d = sum_over(model.fatal_once, shards, client, backend="numpy")
    assert d(2.0) == (20.0, 10.0) and not marker.exists()
    client.wait_for_workers(2)
    client.restart_workers(list(client.nthreads()))
    assert d(3.0) == (30.0, 10.0)

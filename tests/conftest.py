"""Every test has a private cache folder, and fails if it leaks a buffer or a pullback."""

import gc
import importlib.util
import sys
import textwrap

import pytest

import adcompiler as ad
from adcompiler.api.derivative import Derivative
from adcompiler.driver.choosing import paths

pytest_plugins = ["shares", "statements"]


@pytest.fixture(params=["numpy", "numba", "auto"])
def backend(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ADCOMPILER_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def dynamic_only():
    with paths(typed=False):
        yield


@pytest.fixture
def stays_typed(monkeypatch):
    otherwise = Derivative._otherwise

    def checked(self, refusals, *call):
        assert not refusals, refusals
        return otherwise(self, refusals, *call)

    monkeypatch.setattr(Derivative, "_otherwise", checked)


def pytest_configure(config):
    config.addinivalue_line("markers", "leaks: the test leaks on purpose")


@pytest.fixture(autouse=True)
def no_leaks(request):
    with ad.track_allocations() as heap:
        yield
        if heap.leaks:
            gc.collect()  # a caught exception keeps the test's own variables in a cycle
    if not request.node.get_closest_marker("leaks"):
        assert heap.leaks == []


@pytest.fixture
def module_from(tmp_path, monkeypatch):
    """Writes text or bytes to a file, and imports it."""

    def load(text, name="model"):
        file = tmp_path / f"{name}.py"
        file.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        spec = importlib.util.spec_from_file_location(name, file)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, module)
        spec.loader.exec_module(module)
        return module

    return load

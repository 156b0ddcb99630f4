"""A pytest plugin: costly tests run for a share of their parameters, unless more is asked for.

`@pytest.mark.one_in(quick=20, ci=2)` keeps every twentieth by default, and every second under
`--share ci`. `--share all` keeps all. The choice follows from a test's name, so it lasts as others
are added. `--one-in 4` then keeps a quarter of the whole suite.
"""

import zlib

SHARES = ("quick", "ci", "all")


def pytest_addoption(parser):
    parser.addoption("--share", choices=SHARES, default="quick", help="how many costly tests run")
    parser.addoption("--one-in", type=int, default=1, help="run one in so many of all those tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "one_in(quick, ci): run this for a share of its parameters")


def is_chosen(item):
    marker, option = item.get_closest_marker("one_in"), item.config.option
    stride = marker.kwargs.get(option.share, 1) if marker else 1
    return zlib.crc32(item.name.encode()) % (stride * option.one_in) == 0


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_chosen(item)])
    items[:] = [item for item in items if is_chosen(item)]

"""A pytest plugin: a test states the path that its subject takes, and fails if it gets slower.

A right derivative does not show that the compiler made it, as the recorded path gives one too. So
tests watch what runs, and compare it with a table of statements. `--restate` writes what they saw
into those tables instead; `make paths` does so for all.
"""

import contextlib
import functools
from collections import defaultdict
from pathlib import Path
from unittest import mock

import pytest

from adcompiler.api.derivative import Derivative

PATHS = ("refused", "recorded", "mixed", "written", "native")  # slowest first
UNSTATED = "-"
LEGEND = """\
# Written by `make paths`, from what ran. A test fails if it finds less than is stated here.
# native: machine code; written: generated NumPy code; mixed: recorded, with native regions;
# recorded: all in Python; refused: a permitted error. 3/4: three of four calls ran as typed code.
"""


@contextlib.contextmanager
def watching(taken):
    """Appends to `taken` the path of the one derivative call that is made inside."""
    from adcompiler.runtime.native.launch import Kernel

    finished = set()

    def noted(owner, name):
        method = getattr(owner, name)

        def note(*args, **kwargs):
            result = method(*args, **kwargs)
            finished.add(owner)
            return result

        return mock.patch.object(owner, name, note)

    with noted(Derivative, "record"), noted(Kernel, "__call__"):
        yield
    if Derivative in finished:
        taken.append("mixed" if Kernel in finished else "recorded")
    else:
        taken.append("native" if Kernel in finished else "written")


def rank(statement):
    return PATHS.index(statement) if statement in PATHS else int(statement.partition("/")[0])


@functools.cache
def read(file):
    """For each subject, its statement in each column."""
    text = Path(file).read_text(encoding="utf-8") if Path(file).exists() else "subject"
    heading, *rows = (row for row in text.splitlines() if not row.startswith("#"))
    *columns, _ = heading.split()
    table = {}
    for row in rows:
        *cells, subject = row.split(maxsplit=len(columns))
        table[subject] = {c: s for c, s in zip(columns, cells, strict=True) if s != UNSTATED}
    return table


def write(file, table):
    columns = sorted({column for row in table.values() for column in row})
    rows = [[*columns, "subject"]]
    rows += [[*(table[name].get(c, UNSTATED) for c in columns), name] for name in sorted(table)]
    lines = ("".join(f"{cell:9}" for cell in row[:-1]) + row[-1] + "\n" for row in rows)
    Path(file).write_text(LEGEND + "".join(lines), encoding="utf-8")


@pytest.fixture
def stated(request, record_property):
    """Holds what was found to its statement in `file`. Only with a `default` may there be none."""

    def require(file, subject, column, found, default=None):
        if request.config.getoption("restate"):
            return record_property("statement", [str(file), subject, column, found])
        statement = read(file).get(subject, {}).get(column, default)
        assert statement, f"{subject} has no statement for {column}: run `make paths`"
        assert rank(found) >= rank(statement), (
            f"{subject} has fallen from {statement} to {found}, for {column}. "
            "If that is meant, run `make paths`"
        )
        return None

    return require


class Restater:
    """It reads the tests' reports, since those also come back from other processes."""

    def __init__(self):
        self.found = defaultdict(lambda: defaultdict(dict))

    def pytest_runtest_logreport(self, report):
        for key, value in report.user_properties:
            if key == "statement":
                file, subject, column, found = value
                self.found[file][subject][column] = found

    def pytest_sessionfinish(self, session, exitstatus):
        option = session.config.option
        is_whole = option.share == "all" and option.one_in == 1 and exitstatus == 0
        is_whole &= not (option.keyword or "::" in " ".join(session.config.args))
        for file, found in self.found.items():
            kept = {} if is_whole else read(file)  # so that what is gone is dropped
            write(file, kept | {name: kept.get(name, {}) | row for name, row in found.items()})


def pytest_addoption(parser):
    parser.addoption("--restate", action="store_true", help="rewrite the statements of paths")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "stated" in item.fixturenames:
            item.add_marker("states")


def pytest_configure(config):
    config.addinivalue_line("markers", "states: the test holds something to a stated path")
    if config.getoption("restate") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Restater())

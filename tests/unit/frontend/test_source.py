"""A function's source is found, and is what is running."""

from pathlib import Path

import gast
import pytest

from adcompiler import SourceError
from adcompiler.frontend.source import source_of


def test_lambdas_on_one_line():
    square, nested = lambda v: v * v, lambda v: lambda w: v + w  # noqa: E731
    assert [gast.unparse(source_of(f).tree.body) for f in (square, nested(1))] == ["v * v", "v + w"]


def test_assertions_that_pytest_has_rewritten():
    def f(x):
        assert x > 0
        return 2 * x

    assert source_of(f).tree.lineno == f.__code__.co_firstlineno


def test_encoding(module_from):
    model = module_from("# coding: latin-1\r\ndef f(é):\r\n\treturn é".encode("latin-1"))
    assert source_of(model.f).tree.body[0].value.id == "é"


def test_file_edited_after_import(module_from):
    model = module_from("def f(x):\n    return x * x\n")
    Path(model.__file__).write_text("def f(x):\n    return x + x\n")
    with pytest.raises(SourceError, match="has changed"):
        source_of(model.f)


def test_no_source():
    with pytest.raises(SourceError, match="eval"):
        source_of(eval("lambda x: x"))

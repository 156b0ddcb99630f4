"""The cache of generated modules, and the text that goes into it."""

import ast
import sys
from pathlib import Path

import gast
import pytest

from adcompiler import cache
from adcompiler.cache import storage
from adcompiler.emit.unparse import Comment, unparse


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_CACHE", str(tmp_path))
    return tmp_path


def test_damaged_entry_is_rewritten():
    module = cache.load("x = 1234\n", "damaged")
    Path(module.__file__).write_text("x = 12")
    del sys.modules[module.__name__]
    assert cache.load("x = 1234\n", "damaged").x == 1234
    assert Path(module.__file__).read_text() == "x = 1234\n"


def test_folder_that_others_can_write_is_not_used(folder):
    folder.chmod(0o777)
    assert cache.load("x = __cached_on_disk__\n", "shared").x is False
    assert list(folder.iterdir()) == [] and cache.info().is_shared


def test_size_is_bounded_and_clear_spares_other_files(folder, monkeypatch):
    monkeypatch.setattr(storage, "MOST_ENTRIES", 2)
    (mine := folder / "notes.py").touch()
    for k in range(4):
        cache.store(f"x = {k}\n", "many")
    storage.prune()
    assert cache.clear() == 2
    assert list(folder.iterdir()) == [mine]


def test_text_stays_inside_a_comment():
    module = gast.Module([Comment("a\nimport os\rb\0"), *gast.parse("y = a[1:, 2]").body], [])
    assert ast.unparse(ast.parse(unparse(module))) == "y = a[1:, 2]"

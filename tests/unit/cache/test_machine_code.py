"""Cached machine code is reused when it is sound, and never run when it is not."""

import os
import struct

import llvmlite
import numba
import pytest

from adcompiler.runtime.native import machine_code

TEXT = "def scaled(x):\n    return 1.2345 * x\n"


def flip_a_bit(content):
    constant = struct.pack("<d", 1.2345)
    return content.replace(constant, constant[:6] + bytes([constant[6] ^ 4]) + constant[7:])


def zero_a_block(content):
    middle = len(content) // 3
    return content[:middle] + bytes(64) + content[middle + 64 :]


@pytest.fixture
def load(module_from):
    """Returns the value at 2, and whether the code came from the cache."""
    fn = module_from(TEXT).scaled

    def load(fn=fn):
        found = machine_code.compiled(fn, (numba.float64,), {}, may_cache=True)
        return found(2.0), bool(found.stats.cache_hits)

    assert load() == (2.469, False)
    return load


@pytest.mark.parametrize(
    "suffix, damage",
    [("nbc", flip_a_bit), ("nbc", zero_a_block), ("nbi", zero_a_block), ("sha256", lambda _: b"")],
)
def test_damage_is_noticed_and_mended(load, tmp_path, suffix, damage):
    file = next(tmp_path.rglob(f"*.{suffix}"))
    assert (damaged := damage(file.read_bytes())) != file.read_bytes()
    file.write_bytes(damaged)
    assert [load(), load()] == [(2.469, False), (2.469, True)]


def test_code_from_another_version_is_rebuilt(load, monkeypatch):
    monkeypatch.setattr(llvmlite, "__version__", "0.1")
    assert [load(), load()] == [(2.469, False), (2.469, True)]


def test_a_new_source_with_the_old_size_and_time_is_compiled(load, tmp_path):
    """Packagers give every file one time, and that and the size are all that Numba looks at."""
    file, names = tmp_path / "model.py", {"__name__": "model"}
    before = file.stat()
    file.write_text(TEXT.replace("1.2345", "5.4321"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    exec(compile(file.read_text(), str(file), "exec"), names)
    assert load(names["scaled"]) == (10.8642, False)


def test_a_function_with_no_file_is_compiled():
    exec(TEXT, names := {})
    assert machine_code.compiled(names["scaled"], (numba.float64,), {}, True)(2.0) == 2.469

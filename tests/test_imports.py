"""Imports point one way, from the public interface down to the run time."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import adcompiler
from adcompiler.api.derivative import Derivative
from adcompiler.frontend import vocabulary

PACKAGE = Path(adcompiler.__file__).parent

# A part may import those on its own row, and those on the rows above.
LAYERS = [
    {"runtime"},
    {"rules", "cache", "sparsity"},
    {"ir", "library"},
    {"analysis"},
    {"frontend", "optimize", "lower", "emit"},
    {"transforms"},
    {"typed"},
    {"dynamic"},
    {"api", "driver", "inspection", "export", "singular"},
    {"__init__"},
    {"cli", "interop", "solvers"},
    {"__main__"},
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def imported_parts(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, part, *_ = [*(prefix + alias.name).split("."), "__init__"]
                if package == "adcompiler":
                    yield part if part in LEVELS else "__init__"


def upward(name, text):
    own = LEVELS[name.split("/")[0].removesuffix(".py")]
    return {f"{name} -> {part}" for part in imported_parts(text) if LEVELS[part] > own}


def test_imports_point_one_way():
    files = {file.relative_to(PACKAGE).as_posix(): file for file in PACKAGE.rglob("*.py")}
    found = [
        edge
        for name in sorted(files)
        for edge in upward(name, files[name].read_text(encoding="utf-8"))
    ]
    assert found == []


def test_an_upward_import_is_seen():
    text = "def f():\n    from adcompiler import ir, gradient\n    import adcompiler.runtime.trees"
    assert upward("runtime/a.py", text) == {"runtime/a.py -> ir", "runtime/a.py -> __init__"}


def test_only_the_vocabulary_adds_to_what_the_front_end_accepts():
    listed = {module.__name__ for module in vocabulary.MODULES}
    adds = re.compile(
        r"@intrinsic|INTRINSICS(\[.*\] =|\.update)|HOOKS\.|\((EXPRESSIONS|STATEMENTS),"
    )
    for file in PACKAGE.rglob("*.py"):
        text, name = file.read_text(encoding="utf-8"), file.relative_to(PACKAGE.parent)
        if "frontend.state.machine import" in text and adds.search(text):
            assert ".".join(name.with_suffix("").parts) in listed


def test_nothing_outside_a_derivative_reads_its_private_members():
    private = {name for name in vars(Derivative) if re.fullmatch(r"_[a-z_]*[a-z]", name)}
    reads = re.compile(rf"(?<!self)(?<!super\(\))\.({'|'.join(private - {'_in_typed_code'})})\b")
    texts = {file.name: file.read_text(encoding="utf-8") for file in PACKAGE.rglob("*.py")}
    assert [name for name, text in texts.items() if reads.search(text)] == []


def test_heavy_libraries_are_not_imported():
    script = "import sys, adcompiler, adcompiler.cli; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert not {"numba", "torch", "jax", "dask", "pandas"} & {*done.stdout.decode().split()}

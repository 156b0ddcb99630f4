"""The manual's code runs, and its links lead somewhere.

A page's `python` blocks run in order, as one module; `py` blocks are only shown.
Run this file as a script to rewrite the generated code in the README.
"""

import inspect
import re
import runpy
import tempfile
from pathlib import Path

import pytest

import adcompiler as ad

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
GENERATED = re.compile(r"(?<=rewrites this block -->\n```py\n).*?(?=^```$)", re.S | re.M)


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.S | re.M)


def generated_for_readme(folder):
    (file := folder / "readme.py").write_text(blocks(README)[0])
    names = runpy.run_path(str(file))
    text = ad.gradient(names["swing"], backend="numpy").source(names["x"])
    return text[text.index("def ") :]


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_code_runs(page, module_from):
    code = "\n".join(blocks(page))
    for library in re.findall(r"^(?:import|from) (torch|jax|distributed)\b", code, re.M):
        pytest.importorskip(library)
    module_from(code, "page")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!http)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_shows_what_is_printed_and_generated(tmp_path, capsys):
    shown = GENERATED.search(README.read_text())[0]
    assert shown == generated_for_readme(tmp_path), "run `python tests/test_docs.py`"
    assert f"  # {capsys.readouterr().out}" in blocks(README)[0]


def test_reference_names_all_that_is_exported():
    text = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in ad.__all__ if f"`{name}" not in text] == []


def test_exports_are_the_stable_names():
    stable = """
        ADError ArgumentError DeallocatedError LeakError NonDifferentiableError RuleError
        SourceError UnsupportedError calloc check_gradient custom_gradient flatten free gradient
        hessian hvp jacobian malloc pullback_of pushforward_of realloc stop_gradient
        track_allocations value_and_gradient value_and_pullback value_and_pushforward
    """.split()
    visible = [n for n, value in vars(ad).items() if n[0] != "_" and not inspect.ismodule(value)]
    assert sorted(visible) == sorted(ad.__all__) == stable


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        code = generated_for_readme(Path(folder))
    README.write_text(GENERATED.sub(lambda _: code, README.read_text()))

"""Replaces a module's imports of adcompiler by the source of the run-time code that it uses.

Each run-time module becomes the body of a function that declares all its names global, and that is
run on a new module's dictionary. So no names clash, and each definition has the source lines and
the globals from which the translator of kernels works.
"""

from __future__ import annotations

import ast
import builtins
import importlib.util
import itertools
import symtable
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from adcompiler.ir.nodes import NotTyped

RUNTIME = "adcompiler.runtime"
EVERYTHING = "*"
_ANNOTATIONS = "annotation", "returns"

_LOADER = '''\
# The part of adcompiler's run time that the derivative, further down, needs.
_runtime = {}


def _module(name):
    """Run the decorated body as a module of its own."""

    def run(body):
        import sys
        import types

        module = _runtime[name] = types.ModuleType(f"{__name__}.{name}")
        vars(module).update(_runtime=_runtime, __builtins__=__builtins__)
        sys.modules[module.__name__] = module
        types.FunctionType(body.__code__, vars(module))()

    return run
'''


def _is_ours(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and str(node.module).partition(".")[0] == "adcompiler"


def _spec(name: str) -> Any:
    return importlib.util.find_spec(name)


def _origin(node: Any, alias: ast.alias) -> tuple[str, str | None]:
    """The module that an import reads, and the name that it takes from it, if not the whole."""
    if not f"{node.module}.".startswith(f"{RUNTIME}."):
        raise NotTyped(f"`{alias.name}`, which is part of the compiler")
    inner = f"{node.module}.{alias.name}"
    is_module = _spec(node.module).submodule_search_locations and _spec(inner)
    return (inner, None) if is_module else (node.module, alias.name)


def _bound(text: str) -> set[str]:
    symbols = symtable.symtable(text, "<runtime>", "exec").get_symbols()
    return {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}


def _with_lazy_annotations(file: Path) -> str:
    """Its text with annotations in quotes. `__future__` won't do: a kernel's must stay live.

    Names that are there from the start stay as they are, for the translator of kernels reads them.
    """
    text = file.read_text(encoding="utf-8")
    lines, tree = text.encode().split(b"\n"), ast.parse(text)
    found = [getattr(n, key, None) for n in ast.walk(tree) for key in _ANNOTATIONS]
    head = itertools.takewhile(lambda s: not hasattr(s, "body"), tree.body)
    early = _bound("\n".join(map(ast.unparse, head))).union(dir(builtins))
    for node in sorted(filter(None, found), key=lambda n: (n.lineno, n.col_offset), reverse=True):
        if not isinstance(node, ast.Constant) and ast.unparse(node) not in early:
            first, last = node.lineno - 1, node.end_lineno - 1
            before, after = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
            lines[first : last + 1] = [before + repr(ast.unparse(node)).encode() + after]
    return b"\n".join(lines).decode()


class _Module:
    """The statements of one module that are needed."""

    def __init__(self, text: str) -> None:
        self.lines, self.body = text.splitlines(), ast.parse(text).body
        self.binds = {statement: _bound(ast.unparse(statement)) for statement in self.body}
        self.wanted: set[str] = set()
        self.kept: list[ast.stmt] = []

    def wants(self, name: str) -> bool:
        return bool({name, EVERYTHING} & self.wanted)

    def shake(self) -> None:
        """Keep what defines a wanted name, what is run for its effect, and all that those use."""
        count = -1
        while count != len(self.kept):
            count, self.kept = len(self.kept), list(filter(self._is_needed, self.body))
            self.wanted |= {n.id for n in self._nodes() if isinstance(n, ast.Name)}

    def _is_needed(self, statement: Any) -> bool:
        if getattr(statement, "module", None) == "__future__":
            return False
        names = self.binds[statement]
        is_declaration = not getattr(statement, "decorator_list", None) or isinstance(
            statement, ast.ClassDef
        )
        return not names or not is_declaration or any(map(self.wants, names))

    def _nodes(self) -> Iterator[Any]:
        return (node for statement in self.kept for node in ast.walk(statement))

    def _aliases(self, node: Any) -> list[ast.alias]:
        return [alias for alias in node.names if self.wants(alias.asname or alias.name)]

    def needs(self) -> dict[str, set[str]]:
        """The names that it takes from each of our modules."""
        attributes: dict[str, list[str]] = defaultdict(list)
        uses: dict[str, int] = defaultdict(int)
        for node in self._nodes():
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                attributes[node.value.id].append(node.attr)
            elif isinstance(node, ast.Name):
                uses[node.id] += 1
        found: dict[str, set[str]] = defaultdict(set)
        for node in filter(_is_ours, self._nodes()):
            for alias in self._aliases(node):
                (module, name), local = _origin(node, alias), alias.asname or alias.name
                is_handed_on = not 0 < uses[local] == len(attributes[local])
                found[module] |= {name} if name else {*attributes[local]}
                found[module] |= {EVERYTHING} if is_handed_on and not name else set()
        return found

    def rewritten(self, statement: Any) -> list[str]:
        """Its lines, with the comments above it, and with our imports as assignments."""
        lines = dict(enumerate(self.lines, 1))
        first = min(n.lineno for n in [statement, *getattr(statement, "decorator_list", ())])
        while first > 1 and (not lines[first - 1] or lines[first - 1].startswith("#")):
            first -= 1
        for node in ast.walk(statement):
            if _is_ours(node):
                rows = [self._assignment(node, alias) for alias in self._aliases(node)]
            elif node is statement and isinstance(node, ast.AnnAssign) and node.value:
                rows = [f"{ast.unparse(node.target)} = {ast.unparse(node.value)}"]  # it is global
            else:
                continue
            place: Any = node
            for k in range(place.lineno, place.end_lineno + 1):
                del lines[k]
            lines[place.lineno] = textwrap.indent(
                "\n".join(rows or ["pass"]), " " * place.col_offset
            )
        return [lines[k] for k in range(first, statement.end_lineno + 1) if k in lines]

    def _assignment(self, node: Any, alias: ast.alias) -> str:
        module, name = _origin(node, alias)
        value = f'_runtime["{_short(module)}"]' + (f".{name}" if name else "")
        return f"{alias.asname or alias.name} = {value}"

    def definition(self, name: str) -> str:
        body = "\n".join(row for statement in self.kept for row in self.rewritten(statement))
        names = textwrap.wrap(" ".join(sorted(_bound(body))), 72, break_long_words=False)
        lead = ast.get_docstring(ast.Module(self.kept, [])) is not None
        cut = len(self.rewritten(self.kept[0])) if lead else 0
        rows = body.split("\n")
        rows[cut:cut] = [f"global {', '.join(row.split())}" for row in names]
        indented = textwrap.indent("\n".join(rows).replace("\n\n\n", "\n\n") or "pass", "    ")
        return f'@_module("{_short(name)}")\ndef _():\n{indented}\n'


def _short(module: str) -> str:
    return module.removeprefix("adcompiler.")


def inlined(text: str) -> str:
    """`text`, which has no docstring, with nothing of adcompiler left to import."""
    main = _Module(text)
    main.wanted.add(EVERYTHING)
    modules: dict[str, _Module] = {}
    waiting = [main]
    while waiting:
        (module := waiting.pop()).shake()
        for name, wanted in module.needs().items():
            if name not in modules:
                modules[name] = _Module(_with_lazy_annotations(Path(_spec(name).origin)))
            if not wanted <= modules[name].wanted:
                modules[name].wanted |= wanted
                waiting.append(modules[name])
    order: dict[str, None] = {}

    def place(module: _Module, open_now: frozenset[str]) -> None:
        for name in sorted(module.needs().keys() - open_now):
            if name not in order:
                place(modules[name], open_now | {name})
                order[name] = None

    place(main, frozenset())
    own = "\n".join(row for statement in main.kept for row in main.rewritten(statement))
    parts = [_LOADER, *(modules[name].definition(name) for name in order), f"{own}\n"]
    return "\n\n".join(parts)

"""The text of a module that can be saved and imported: generated code, and a wrapper if need be."""

from __future__ import annotations

import builtins
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import gast
import numpy as np

from adcompiler.emit.unparse import unparse
from adcompiler.export import expressions
from adcompiler.export.expressions import group
from adcompiler.export.patterns import Patterns
from adcompiler.export.signature import RESERVED, Signature
from adcompiler.export.spelling import Speller, tuple_of
from adcompiler.export.way import WIDTH, Way
from adcompiler.frontend.state.forms import Leaf
from adcompiler.ir.functions import bodies
from adcompiler.ir.nodes import NotTyped, walk
from adcompiler.ir.types import Array, Scalar, is_inexact
from adcompiler.runtime import saved
from adcompiler.typed import pipeline
from adcompiler.typed.pipeline import Request
from adcompiler.typed.program import Declined, faults_as_refusals

if TYPE_CHECKING:
    from adcompiler.api.derivative import Derivative

# No constant or imported module may hide a built-in, or a name of a standalone module's loader.
TAKEN = {*dir(builtins), "_", "_module", "_runtime"}


def text(
    derivative: Derivative,
    signature: Signature,
    module: str,
    path: str,
    name: str,
    standalone: bool,
) -> str:
    """It defines `{name}_grad`, or `{name}_jvp` for a pushforward. Raises `NotTyped`.

    The function is at the attributes `path` of `module`; a closure or object has no other name.
    """
    if standalone:
        _require_globals_apart(signature)
        signature = signature.without_unused_globals()
    program, is_forward = signature.program, "tangent" in derivative.keywords
    request = Request("jvp" if is_forward else "grad", signature.wrt_leaves)
    title, native = f"{name}_{request.mode}", program.target.native
    with faults_as_refusals():
        imports, body = pipeline.definitions(
            program.function, name, request, pipeline.exported(native), native
        )
    head, flat = unparse(gast.Module(imports, [])), body[-1]
    names = [parameter.id for parameter in flat.args.args]
    taken = {*RESERVED, *TAKEN, *re.findall(r"\w+", head), *(p.name for p in signature.parameters)}
    defined = (x for node in body for x in getattr(node, "targets", [node]))
    speller = Speller(taken | {getattr(x, "name", None) or x.id for x in defined}, standalone)
    speller.places[id(derivative.primal)] = module, path
    wrapper = _Wrapper(signature, speller, isinstance(derivative.wrt, tuple), is_forward)
    tail = []
    inner = speller.fresh(f"{title}_renamed") if wrapper.is_renamed else title
    flat.name = inner
    if wrapper.is_needed(names):
        flat.name = speller.fresh(f"{title}_flat")
        tail.append(wrapper.definition(inner, flat.name, names))
    if wrapper.is_renamed:
        tail.append(wrapper.under_own_names(title, inner))
    flat.decorator_list.append(gast.parse(_accepts(signature, names, is_forward)).body[0].value)
    head = with_format(head).rstrip() + "".join(f"\n{row}" for row in speller.imports())
    parts = [head, "\n".join(wrapper.way.frozen), unparse(gast.Module(body, [])), *tail]
    return "\n\n\n".join(part.strip("\n") for part in parts if part) + "\n"


def require_answer(signature: Signature) -> None:
    """Raises `NotTyped` if the code gives up at its own sample, where a derivative falls back."""
    program, leaves = signature.program, [local.value for local in signature.leaves]
    ops = [op for body in bodies(program.function) for op in walk(body)]
    checks = (op.attr.error for op in ops if op.name == "check")
    may_give_up = any(issubclass(error, NotImplementedError) for error in checks)
    if (may_give_up or program.calls.has_handlers) and not any(op.name == "call" for op in ops):
        given = zip(leaves, program.inputs, strict=True)
        try:
            program.run(Request("value"), [np.array(x) if k.is_list else x for x, k in given])
        except Declined as declined:
            if program.calls.has_handlers or isinstance(declined.error, NotImplementedError):
                raise NotTyped(str(declined)) from None


def with_format(text: str) -> str:
    """`text` with its format stated, ahead of imports that an older release could not make."""
    ours = re.search(r"^(from|import) adcompiler|\Z", text, re.MULTILINE)
    assert ours is not None
    statement = f"from adcompiler.runtime import saved\nsaved.require_format({saved.FORMAT})"
    before, after = text[: ours.start()].rstrip(), text[ours.start() :]
    return f"{before}\n\n{statement}\n{after}"


def _require_globals_apart(signature: Signature) -> None:
    """Each global becomes a literal of its own, so a write to one would not show in its views."""
    arrays = {k: x for k, x in enumerate(signature.leaves) if isinstance(x.value, np.ndarray)}
    frozen = {k: x.value for k, x in arrays.items() if x.origin != "argument"}
    for k in filter(frozen.__contains__, signature.program.written):
        if any(np.may_share_memory(frozen[k], other) for j, other in frozen.items() if j != k):
            name = signature.program.inputs[k].var.name
            raise NotTyped(f"`{name}`, which is written, and shares memory with another global")


def _kind(kind: Any) -> str:
    if isinstance(kind, Array):
        layout = "" if kind.layout == "contiguous" else " strided"
        return f"{kind.dtype.name}[{', '.join(':' * len(kind.shape))}]{layout}"
    return str(kind)


def _accepts(signature: Signature, names: list[str], is_forward: bool) -> str:
    program = signature.program
    kinds = [_kind(leaf.var.type) for leaf in program.inputs]
    kinds += [kinds[k] for k in signature.wrt_leaves if is_forward]
    lists = {"apart": program.alone, "written": program.written}
    options = [f"{key}={[names[k] for k in found]}" for key, found in lists.items() if found]
    return f"saved.accepts({', '.join([*map(repr, kinds), *options])})"


def _call(start: str, arguments: list[str], end: str = ")") -> list[str]:
    """One row if it fits, and otherwise rows that are filled with the arguments."""
    if len(row := start + ", ".join(arguments) + end) <= WIDTH - 4:
        return [row]
    rows = ["   "]
    for argument in arguments:
        if rows[-1].strip() and len(rows[-1]) + len(argument) + 2 > WIDTH - 4:
            rows.append("   ")
        rows[-1] += f" {argument},"
    return [start, *rows, end]


class _Wrapper:
    """Checks what types cannot say, takes the arguments apart, and puts the results together."""

    def __init__(
        self, signature: Signature, speller: Speller, several: bool, is_forward: bool
    ) -> None:
        self.signature, self.program, self.speller = signature, signature.program, speller
        self.several, self.is_forward = several, is_forward
        self.way = Way(signature, speller)
        for guard in signature.conditions(frozen=speller.standalone):
            self.way.require(guard)
        self.leaves = list(map(self.way.to_input, self.program.inputs))
        for parameter, leaves in signature.wrt.items():
            for k in () if signature.is_leaf(parameter) else leaves:
                kind = self.program.inputs[k].var.type
                if isinstance(kind, Scalar) and kind.dtype == float:  # an int has no gradient
                    self.way.add_condition(f"isinstance({self.leaves[k]}, float)")

    @property
    def is_renamed(self) -> bool:
        return self._own_names() != [p.name for p in self.signature.parameters]

    def _own_names(self) -> list[str]:
        """As far as they can be kept: a parameter may be called `max`, but not `tangent` too."""
        is_taken = {"tangent"} if self.is_forward else set()
        names = [p.name if p.keyword in is_taken else p.keyword for p in self.signature.parameters]
        return (
            names if len(set(names)) == len(names) else [p.name for p in self.signature.parameters]
        )

    def under_own_names(self, title: str, inner: str) -> str:
        """A function that takes the user's keywords, which would hide names that `inner` needs."""
        pairs = list(zip(self.signature.parameters, self._own_names(), strict=True))
        passed = [own if isinstance(p.key, int) else f"{p.name}={own}" for p, own in pairs]
        own, extra = [replace(p, name=name) for p, name in pairs], ("tangent",) * self.is_forward
        declared = expressions.parameter_list(own, self.speller.text, extra)
        rows = _call(f"return {inner}(", passed + [f"{x}={x}" for x in extra])
        return "\n    ".join([f"def {title}({declared}):", *rows])

    def is_needed(self, names: list[str]) -> bool:
        signature = self.signature
        declared = expressions.parameter_list(signature.parameters, self.speller.text)
        takes_the_same = declared == ", ".join(names) == ", ".join(self.leaves)
        returns_the_same = all(map(signature.is_leaf, signature.wrt)) and self.several == (
            len(signature.wrt) > 1
        )
        is_plain = not (self.is_forward or self.way.rows or self.program.written_back)
        has_lists = any(leaf.is_list for leaf in self.program.inputs)
        return has_lists or not (takes_the_same and returns_the_same and is_plain)

    def definition(self, title: str, flat: str, names: list[str]) -> str:
        signature, program, speller = self.signature, self.program, self.speller
        patterns = Patterns(speller.text, self.way.evaluated)
        rows = patterns.merged(self.way.rows)
        passed = [
            f"np.array({text})" if leaf.is_list else text
            for text, leaf in zip(self.leaves, program.inputs, strict=True)
        ]
        passed, kinds = patterns.spread(passed), program.output_types
        own = len(kinds) - len(program.written_back)
        is_one = isinstance(program.form, Leaf)
        outputs = [speller.fresh("value" if is_one else f"value{k}") for k in range(own)]
        contents = [speller.fresh(f"new_{names[k]}") for k in program.written_back]
        if self.is_forward:
            passed.append(f"*{self._tangents(rows)}")
            of = [y for y, kind in zip(outputs + contents, kinds, strict=True) if is_inexact(kind)]
        else:
            of = [names[k] for k in signature.wrt_leaves]
        derivatives = [speller.fresh(f"d_{name}") for name in of]
        value = expressions.rebuilt(program.form, iter(outputs), speller.text)
        if self.is_forward:
            result = expressions.tangent_of(program.form, value, iter(derivatives), speller.text)
        else:
            result = self._gradient(dict(zip(signature.wrt_leaves, derivatives, strict=True)))
        targets = f"{group(outputs + contents)}, {group(derivatives)}"
        if targets == f"{value}, {result}":
            rows += _call(f"return {flat}(", passed)
        else:
            rows += _call(f"{targets} = {flat}(", passed)
            back = zip(program.written_back, contents, strict=True)
            rows += [f"{self.leaves[k]}[...] = {content}" for k, content in back]
            rows.append(f"return {value}, {result}")
        extra = ("tangent",) * self.is_forward
        declared = expressions.parameter_list(signature.parameters, speller.text, extra)
        return "\n    ".join([f"def {title}({declared}):", *rows])

    def _tangents(self, rows: list[str]) -> str:
        name, primals = self.speller.fresh("tangents"), [p.name for p in self.signature.wrt]
        leaves = f"[{', '.join(self.leaves[k] for k in self.signature.wrt_leaves)}]"
        given = [tuple_of(primals), leaves, "several=True"] if self.several else [*primals, leaves]
        rows += _call(f"{name} = saved.along(", ["tangent", *given])
        return name

    def _gradient(self, derivatives: dict[int, str]) -> str:
        parts = []
        for parameter, leaves in self.signature.wrt.items():
            flat = ", ".join(
                f"*{derivatives[k]}.tolist()" if self.program.inputs[k].is_list else derivatives[k]
                for k in leaves
            )
            is_leaf = self.signature.is_leaf(parameter)
            parts.append(flat if is_leaf else f"saved.mirror({parameter.name}, [{flat}])")
        return tuple_of(parts) if self.several else parts[0]

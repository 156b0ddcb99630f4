"""Objects that many paths or lists share, and that change: each is a row of one table.

Most objects are taken apart into variables. That fails for the cells in a list of unknown length,
so all objects from such a site are kept in a pool, with a list for each field. A reference to one
is then the number of its row, which lists, fields and variables can hold like any integer.
"""

from __future__ import annotations

from typing import Any

from adcompiler.frontend.state import forms
from adcompiler.frontend.state.forms import Form
from adcompiler.frontend.state.machine import Machine, Restart
from adcompiler.frontend.state.values import Missing, Ref, Value
from adcompiler.ir.nodes import Atom
from adcompiler.ir.types import BOOL, INT


class Pool:
    def __init__(self, m: Machine, site: Any) -> None:
        self.site, self.cls = site, site if isinstance(site, type) else dict
        self.layout: dict[Any, Form] = m.hints["pool", site]
        new_list = m.inputs.prologue.new_list
        self.columns = {
            key: [new_list(kind) for kind in forms.leaf_types(form)]
            for key, form in self.layout.items()
        }
        self.rows = new_list(BOOL)  # only its length counts
        for key, columns in self.columns.items():
            for column in columns:
                column.name = key if isinstance(key, str) and key.isidentifier() else None

    def row(self, m: Machine, index: Atom) -> Ref:
        ref = m.new(self.cls, {})
        ref.pool, ref.index = self, index
        return ref

    def read(self, m: Machine, ref: Ref, key: Any) -> Value:
        if self.cls is dict:
            ref.last_read = {name: self._field(m, ref, name) for name in self.layout}
            return dict(ref.last_read)
        return self._field(m, ref, key) if key in self.layout else Missing.UNBOUND

    def _field(self, m: Machine, ref: Ref, key: Any) -> Value:
        atoms = [m.b.getitem(column, [ref.index]) for column in self.columns[key]]
        for atom in atoms:
            m.b.definitions[atom].derived = True  # the row is there, so this cannot raise
        return forms.build(m, self.layout[key], iter(atoms))

    def write(self, m: Machine, ref: Ref, key: Any, value: Value) -> None:
        changes = {key: value}
        if self.cls is dict:
            if list(value) != list(self.layout):
                m.refuse("a shared dict whose keys change")
            changes = {k: v for k, v in value.items() if v is not ref.last_read.get(k)}
        for name, atoms in self._as_atoms(m, changes).items():
            for column, atom in zip(self.columns[name], atoms, strict=True):
                m.b.store(column, [ref.index], atom)

    def _as_atoms(self, m: Machine, fields: dict[Any, Value]) -> dict[Any, list[Atom]]:
        """If a field does not fit its column, the trace starts again with a wider one."""
        seen = {key: forms.form_of(value) for key, value in fields.items()}
        first = forms.Fixed(Missing.UNBOUND) if self.layout else forms.UNREAD
        wider = {key: forms.widened(self.layout.get(key, first), seen[key]) for key in seen}
        if None in wider.values():
            m.refuse("a field of shared objects whose kind differs from one to the next")
        if any(form != self.layout.get(key) for key, form in wider.items()):
            m.hints["pool", self.site] = self.layout | wider
            raise Restart
        return {key: forms.stored(m, seen[key], self.layout[key]) for key in seen}

    def adopt(self, m: Machine, ref: Ref) -> None:
        """Make a new object a row."""
        if ref.frozen or ref.stand_ins:
            m.refuse("an object that is shared before it is complete")
        fields = ref.fields["items"] if self.cls is dict else ref.fields
        if self.cls is dict and self.layout and list(fields) != list(self.layout):
            m.refuse("shared dicts with different keys")
        atoms = self._as_atoms(m, dict.fromkeys(self.layout, Missing.UNBOUND) | fields)
        index = m.b.emit("length", [self.rows], INT)
        m.b.effect("append", [self.rows, True])
        for key, columns in self.columns.items():
            for column, atom in zip(columns, atoms[key], strict=True):
                m.b.effect("append", [column, atom])
        ref.pool, ref.index, ref.fields = self, index, {}


def made(m: Machine, ref: Ref, site: Any) -> Ref:
    """`ref`, which has just been made at `site`, where objects of that site are kept."""
    ref.sites = (site,)
    if site in m.pools:
        m.pools[site].adopt(m, ref)
    return ref


def prepare(m: Machine) -> None:
    """Make the pools that earlier traces have asked for."""
    sites = [key[1] for key in m.hints if type(key) is tuple and key[0] == "pool"]
    m.pools = {site: Pool(m, site) for site in sites}
    m.keeps_functions &= not sites  # a function would have to be handed them all

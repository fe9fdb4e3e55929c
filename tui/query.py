"""The filter: words that must all match, in any spelling, and `source:`, `rule:` and `state:` selectors."""

import re
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from gpudrift.collectors.slurm.hostlist import expand
from gpudrift.model.identifiers import parse_address
from gpudrift.tui.sheet import FACETS, Row

_UUID_PART = re.compile(r"(?:gpu-|mig-)[0-9a-f-]+|[0-9a-f-]{6,}")
_LONG_DOMAIN = re.compile(r"^0000(?=[0-9a-f]{4}:)")
_QUALIFIED_HOST = re.compile(r"([a-z][\w-]*)\.[a-z][\w.-]*")


class Word(Struct, frozen=True):
    needles: tuple[str, ...]  # any one will do
    uuid: str | None = None
    negated: bool = False
    hosts: frozenset[str] = frozenset()  # of a node set; the needle is then what they all start with

    def keep(self, rows: Sequence[Row]) -> list[Row]:
        """The rows that match, and those with children, which are judged later."""
        uuid, negated = self.uuid, self.negated
        # This runs over every row at each key press, so the usual case avoids a call per row.
        if self.hosts:
            needle, absent = self.needles[0], self.hosts.isdisjoint
            return [
                row for row in rows if (needle not in row.terms or absent(row.terms.split())) == negated or row.children
            ]
        if len(self.needles) == 1:
            needle = self.needles[0]
            if uuid:
                return [row for row in rows if (needle in row.terms or uuid in row.uuids) != negated or row.children]
            return [row for row in rows if (needle in row.terms) != negated or row.children]
        search = re.compile("|".join(map(re.escape, self.needles))).search
        return [row for row in rows if (not search(row.terms)) == negated or row.children]

    def matches(self, row: Row) -> bool:
        if self.hosts:
            return self.hosts.isdisjoint(row.terms.split()) == self.negated
        for needle in self.needles:
            if needle in row.terms:
                return not self.negated
        return bool(self.uuid and self.uuid in row.uuids) != self.negated


class Query(Struct, frozen=True):
    words: tuple[Word, ...] = ()
    subject: str = ""  # the text without its selectors: what Enter asks about

    def narrow(self, rows: Sequence[Row]) -> Sequence[Row]:
        """The matching rows. A row stays, too, to hold those of its children that match."""
        if not self.words:
            return rows
        for word in self.words:
            rows = word.keep(rows)
        return [kept for row in rows if (kept := self._family(row) if row.children else row)]

    def _family(self, row: Row) -> Row | None:
        children: Sequence[Row] = row.children
        for word in self.words:
            children = word.keep(children)
        if children or (row.terms and all(word.matches(row) for word in self.words)):
            return replace(row, children=tuple(children))
        return None


def parse_query(text: str) -> Query:
    words, subject = [], []
    for typed in text.split():
        negated = typed.startswith("!")
        token = typed.removeprefix("!").lower()
        facet, colon, values = token.partition(":")
        if colon and facet in FACETS:
            if needles := tuple(FACETS[facet] + value for value in values.split(",") if value):
                words.append(Word(needles, negated=negated))
        elif token:
            parts = [token] if negated else _parts(token)
            words += (_free_word(part, negated) for part in parts)
            if not negated:
                subject.append(typed)
    return Query(tuple(words), " ".join(subject))


def _parts(token: str) -> list[str]:
    """`pod/web` is the pod, and `g014/3b:00.0` a host and an address. Any other slash is part of a name."""
    before, _, after = token.partition("/")
    if after and before in ("node", "pod", "job", "vm"):
        return [after]
    return [before, after] if before and parse_address(after) else [token]


def _free_word(token: str, negated: bool) -> Word:
    if "[" in token or "," in token:
        with suppress(ValueError):
            hosts = frozenset(expand(token))
            start, last = min(hosts), max(hosts)
            while not last.startswith(start):
                start = start[:-1]
            return Word((f" {start}",), None, negated, hosts)
    if address := parse_address(token):
        return Word((address,), negated=negated)
    if _UUID_PART.fullmatch(token):
        return Word((token,), token.removeprefix("gpu-").removeprefix("mig-"), negated)
    if host := _QUALIFIED_HOST.fullmatch(token):
        return Word((token, f" {host[1]} "), negated=negated)
    return Word((_LONG_DOMAIN.sub("", token),), negated=negated)

"""Decides which host names, across sources, are one machine."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

SourceHost = tuple[str, str]  # a source's name, and its name for a host


class HostNames(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[hosts]` table."""

    aliases: dict[str, list[str]] = {}  # a machine's name: its other names
    domains: dict[str, str] = {}  # a source's name: the domain of its short host names


def short_name(name: str) -> str:
    first = name.partition(".")[0]
    return name if first.isdigit() or ":" in name else first  # an IP address has no short form


def match_hosts(hosts: Mapping[SourceHost, Iterable[str]], configured: HostNames) -> dict[SourceHost, str]:
    """The machine's name for each host, given each host's aliases: by exact name, then alias, then short name."""
    renamed = {other.lower(): name for name, others in configured.aliases.items() for other in others}
    spelled: dict[SourceHost, str] = {}
    for source, name in hosts:
        domain = configured.domains.get(source)
        full = f"{name}.{domain.strip('.')}" if domain and "." not in name else name
        spelled[source, name] = renamed.get(full.lower(), full).rstrip(".")

    groups = _Groups((source, name.lower()) for (source, _), name in spelled.items())
    claimed: dict[tuple[str, str], list[str]] = {}
    for host, aliases in hosts.items():
        if host[0] not in configured.domains:
            for alias in set(aliases):
                claimed.setdefault((host[0], renamed.get(alias.lower(), alias).lower()), []).append(
                    spelled[host].lower()
                )
    for (_, alias), names in sorted(claimed.items()):
        if len(names) == 1:  # several nodes can share one address, as on a test cluster
            groups.join(names[0], alias)
    by_short: dict[str, set[str]] = {}
    for name in groups.names():
        if (short := short_name(name)) != name:
            by_short.setdefault(short, set()).add(groups.root(name))
    for short, full_names in sorted(by_short.items()):
        if len(full_names) == 1:
            groups.join(short, full_names.pop())

    best: dict[str, str] = {}
    for name in sorted(set(spelled.values()), key=lambda name: (name not in configured.aliases, len(name), name)):
        best.setdefault(groups.root(name.lower()), name)
    return {host: best[groups.root(name.lower())] for host, name in spelled.items()}


def one_name_each(hosts: Mapping[str, Iterable[str]], configured: HostNames) -> tuple[str, ...]:
    """A name for each machine that these sources list, so that none is probed twice."""
    known = {(source, name): () for source, names in hosts.items() for name in names}
    return tuple(sorted(set(match_hosts(known, configured).values())))


class _Groups:
    """Disjoint sets of names. Two names that one source keeps apart are never joined."""

    def __init__(self, hosts: Iterable[SourceHost]) -> None:
        self._parent: dict[str, str] = {}
        self._sources: dict[str, set[str]] = {}
        for source, name in hosts:
            self._sources.setdefault(name, set()).add(source)

    def names(self) -> list[str]:
        return list(self._sources)

    def root(self, name: str) -> str:
        while name in self._parent:
            name = self._parent[name]
        return name

    def join(self, one: str, other: str) -> None:
        if one in self._sources and other in self._sources:
            one, other = self.root(one), self.root(other)
            if self._sources[one].isdisjoint(self._sources[other]):
                self._parent[other] = one
                self._sources[one] |= self._sources[other]

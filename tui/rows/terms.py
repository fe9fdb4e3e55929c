"""Every spelling by which a device can be found."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from gpudrift.model.facts import Facts
from gpudrift.model.gpus import Gpu


class Spellings:
    """The other names of hosts and owners, which the joined inventory leaves out."""

    def __init__(self, facts: Mapping[str, Facts]) -> None:
        self._hosts: dict[str, list[str]] = defaultdict(list)
        self._owners: dict[str, list[str]] = defaultdict(list)
        for source in facts.values():
            for host in source.hosts:
                for name in {host.name, host.name.partition(".")[0], *host.aliases}:
                    self._hosts[name] += (host.name, *host.aliases)
            for owner in source.owners:
                self._owners[owner.label] += filter(None, (owner.id, owner.title, owner.user, *owner.aliases))

    def of_host(self, host: str | None) -> list[str]:
        return [host, *self._hosts.get(host, ())] if host else []

    def of_gpus(self, gpus: Iterable[Gpu]) -> list[str | None]:
        words: list[str | None] = []
        for gpu in gpus:
            words += (gpu.address, gpu.uuid, gpu.serial, gpu.model, gpu.profile, gpu.vendor)
            labels = [label for view in gpu.views for label in view.owners]
            for process in gpu.processes:
                words += (str(process.pid or ""), process.name, process.user)
                labels += process.chain
            for label in dict.fromkeys(labels):
                words += (label, *self._owners.get(label, ()))
        return words


def gpu_facets(gpus: Iterable[Gpu], rules: Mapping[str, str]) -> dict[str, list[str]]:
    """What `source:`, `state:` and `rule:` select. `rules` gives each finding's rule by its id."""
    facets: dict[str, list[str]] = {"source": [], "state": [], "rule": []}
    for gpu in gpus:
        facets["source"] += [view.source for view in gpu.views]
        facets["state"].append(gpu.state)
        facets["rule"] += [rules[finding] for finding in gpu.findings]
    return facets

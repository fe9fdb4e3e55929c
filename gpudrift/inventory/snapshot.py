"""One complete look at a fleet: what every output, the console and the executor work from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gpudrift.inventory.gpus import gpus_of
from gpudrift.inventory.join import Inventory
from gpudrift.model.findings import Finding, SourceStatus
from gpudrift.model.gpus import Gpu
from gpudrift.model.reading import Reading

Origin = Literal["live", "files", "demo"]


@dataclass(frozen=True)
class Snapshot:
    origin: Origin
    readings: tuple[Reading, ...]
    sources: tuple[SourceStatus, ...]
    inventory: Inventory  # .now, .facts[source name], .machines[host name], .machine(any spelling)
    findings: tuple[Finding, ...]  # worst first; silenced ones included
    unchecked: tuple[str, ...] = ()  # what nobody asked to read: no failure
    pending: tuple[str, ...] = ()  # in an early snapshot, the sources that have not answered yet

    @property
    def complete(self) -> bool:
        return not self.pending and all(source.status == "ok" for source in self.sources)

    def gpus(self) -> Iterator[Gpu]:
        """Every device by host, each card before its partitions. Built on demand: a report needs none."""
        by_host: dict[str | None, list[Finding]] = {}
        for finding in self.findings:
            by_host.setdefault(finding.host, []).append(finding)
        for machine in self.inventory.machines.values():
            yield from gpus_of(machine, by_host.get(machine.name, ()))

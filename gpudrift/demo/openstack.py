"""A made-up OpenStack cloud with vGPUs, as Placement and Nova answer."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gpudrift.demo.dice import MINUTE, USERS, ago
from gpudrift.demo.machines import T4, Card, Domain, Machine, Partition, Rack

VGPU_TYPE = "nvidia-232"
_PER_CARD = 4
_SERVER_SHARE = {"VCPU": 4, "MEMORY_MB": 16384}


@dataclass
class Provider:
    uuid: str
    name: str
    root: str | None
    totals: dict[str, int]
    allocations: dict[str, dict[str, int]] = field(default_factory=dict)


class OpenStack:
    def __init__(self, rack: Rack) -> None:
        self.rack, self.dice = rack, rack.dice
        self._providers: dict[str, Provider] = {}  # by the host's name or the card's UUID
        self._servers: list[dict[str, Any]] = []
        self._services: list[dict[str, Any]] = []

    def host(self) -> Machine:
        machine = self.rack.add("nova-{:02}", T4, 2)
        machine.domains, machine.vgpu_type = [], VGPU_TYPE
        root = Provider(self.dice.uuid(), machine.name, None, {"VCPU": 96, "MEMORY_MB": 515_000})
        self._providers[machine.name] = root
        for card in machine.cards:
            name = f"{machine.name}_pci_0000_{card.bus:02x}_00_0"
            self._providers[card.uuid] = Provider(self.dice.uuid(), name, root.uuid, {"VGPU": _PER_CARD})
        state = {"status": "enabled", "state": "up", "updated_at": ago(6)[:-1], "disabled_reason": None}
        self._services.append({"binary": "nova-compute", "host": machine.name, "id": self.dice.uuid()} | state)
        return machine

    def allocate(self, machine: Machine, card: Card) -> Domain:
        """One vGPU for a new consumer, and the domain that it would run as."""
        consumer = self.dice.uuid()
        self._providers[machine.name].allocations[consumer] = _SERVER_SHARE
        self._providers[card.uuid].allocations[consumer] = {"VGPU": 1}
        card.partitions.append(Partition(self.dice.uuid(), VGPU_TYPE, T4.memory_mib // _PER_CARD))
        return Domain(f"instance-{len(self._servers) + 1:08x}", consumer, card.partitions[-1])

    def boot(self, machine: Machine, card: Card, running: bool = True) -> None:
        domain, user = self.allocate(machine, card), self.dice.choice(USERS)
        if running and machine.domains is not None:
            machine.domains.append(domain)
        self._servers.append(
            {
                "id": domain.uuid,
                "name": f"{user}-desk{len(self._servers) + 1}",
                "status": "ACTIVE" if running else "SHUTOFF",
                "tenant_id": "5f1c9a70d2e84b6c9d3a7e0b41c28f66",
                "user_id": user,
                "updated": ago(self.dice.age() if running else 20 * MINUTE),
                "flavor": {"original_name": "t4-4q", "vcpus": 4, "extra_specs": {"resources:VGPU": "1"}},
                "host_status": "UP",
                "OS-EXT-SRV-ATTR:host": machine.name,
                "OS-EXT-SRV-ATTR:hypervisor_hostname": machine.name,
                "OS-EXT-SRV-ATTR:instance_name": domain.name,
                "OS-EXT-STS:vm_state": "active" if running else "stopped",
                "OS-EXT-STS:task_state": None,
                "OS-EXT-STS:power_state": 1 if running else 4,
            }
        )

    def files(self) -> Iterator[tuple[str, str]]:
        if not self._providers:
            return
        listed = [
            {"uuid": provider.uuid, "name": provider.name, "generation": 9}
            | {"parent_provider_uuid": provider.root, "root_provider_uuid": provider.root or provider.uuid}
            for provider in self._providers.values()
        ]
        lists = {"resource_providers": listed, "servers": self._servers, "services": self._services, "migrations": []}
        for name, items in lists.items():
            yield f"openstack/{name}.json", json.dumps({name: items})
        for provider in self._providers.values():
            for name, body in _details(provider).items():
                text = json.dumps({name: body, "resource_provider_generation": 9})
                yield f"openstack/resource_providers/{provider.uuid}/{name}.json", text


def _details(provider: Provider) -> dict[str, Any]:
    limits = {"reserved": 0, "min_unit": 1, "step_size": 1, "allocation_ratio": 1.0}
    return {
        "inventories": {name: {"total": total, "max_unit": total} | limits for name, total in provider.totals.items()},
        "allocations": {
            consumer: {"resources": resources, "consumer_generation": 1}
            for consumer, resources in provider.allocations.items()
        },
        "traits": ["OWNER_NOVA"],
    }

"""Writes a small cloud as saved API answers, for the shapes that the lab cannot take."""

import json
import uuid
from pathlib import Path

from gpudrift.engine.selection import Selection
from gpudrift.engine.session import Session

HOST, OTHER = "hv1.example.org", "hv2.example.org"
CARD = "0000:84:00.0"


def uuid_of(name):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


class Sketch:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.providers, self.details = [], {}
        self.lists = {"servers": [], "migrations": [], "services": []}

    def host(self, name=HOST, service=None, traits=("COMPUTE_NODE",), totals=None, **state):
        """`service=False` leaves the host without one."""
        if service is not False:
            record = {"binary": "nova-compute", "host": service or name, "status": "enabled", "state": "up"}
            self.lists["services"].append(record | {"id": uuid_of(f"service {name}")} | state)
        return self.provider(name, None, {"VCPU": 64} | (totals or {}), traits)

    def provider(self, name, host, totals, traits=(), reserved=0, ratio=1.0):
        made = uuid_of(name)
        root = uuid_of(host or name)
        self.providers.append({"uuid": made, "name": name, "generation": 1, "root_provider_uuid": root})
        limits = {"reserved": reserved, "allocation_ratio": ratio}
        inventories = {resource_class: {"total": total} | limits for resource_class, total in totals.items()}
        self.details[made] = {"inventories": inventories, "allocations": {}, "traits": list(traits)}
        return made

    def vgpu(self, host=HOST, address=CARD, total=4, resource_class="VGPU", **more):
        name = f"{host}_pci_{address.replace(':', '_').replace('.', '_')}"
        return self.provider(name, host, {resource_class: total}, **more)

    def pci(self, resource_class="CUSTOM_PCI_10DE_20B5", host=HOST, address="0000:3B:00.0", total=1, **more):
        return self.provider(f"{host}_{address}", host, {resource_class: total}, **more)

    def allocate(self, name, provider, units=1):
        resource_class = list(self.details[provider]["inventories"])[-1]
        self.details[provider]["allocations"][uuid_of(name)] = {"resources": {resource_class: units}}

    def server(self, name, on=None, host=HOST, status="ACTIVE", task=None, specs=None, service=None, **more):
        self.lists["servers"].append(
            {
                "id": uuid_of(name),
                "name": name,
                "status": status,
                "user_id": "tenant-user",
                "updated": "2026-03-02T09:00:00Z",
                "flavor": {"extra_specs": {"resources:VGPU": "1"} if specs is None else specs},
                "metadata": {"key": "CANARY"},
                "OS-EXT-SRV-ATTR:user_data": "CANARY",
                "OS-EXT-SRV-ATTR:host": service or host,
                "OS-EXT-SRV-ATTR:hypervisor_hostname": host,
                "OS-EXT-SRV-ATTR:instance_name": f"instance-{len(self.lists['servers']) + 1:08x}",
                "OS-EXT-STS:task_state": task,
            }
            | more
        )
        if on:
            self.allocate(name, on)

    def migration(self, name, server, status, kind="resize", source=HOST, destination=OTHER):
        record = {"uuid": uuid_of(name), "instance_uuid": uuid_of(server), "status": status, "migration_type": kind}
        self.lists["migrations"].append(record | {"source_node": source, "dest_node": destination})

    def domain(self, server, devices=""):
        named = f"<name>guest</name><uuid>{uuid_of(server)}</uuid>"
        self.write(f"hosts/{HOST}/dom.xml", f"<domain type='kvm' id='1'>{named}<devices>{devices}</devices></domain>")

    def write(self, path, content):
        path = self.folder / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        return path

    def save(self):
        for key, rows in (self.lists | {"resource_providers": self.providers}).items():
            self.write(f"{key}.json", {key: rows})
        for provider, details in self.details.items():
            for key, body in details.items():
                self.write(f"resource_providers/{provider}/{key}.json", {key: body, "resource_provider_generation": 1})
        return self.folder

    def report(self):
        return report_of(self.save())


def report_of(*paths):
    with Session(Selection(paths=tuple(map(str, paths)))) as session:
        return session.collect()

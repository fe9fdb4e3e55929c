"""gpudrift's view of the lab: its configuration, and a host for the probe that mirrors the simulated cards."""

import json
import shutil

from gpudrift.engine.selection import Selection
from gpudrift.engine.session import Session
from gpudrift.model.findings import Severity
from gpudrift.model.identifiers import parse_address
from tests.lab.gpu_host import GpuHost


def alarms(snapshot):
    """The rule, host and number of GPUs of each finding that would page someone."""
    return sorted((each.rule, each.host, each.gpus) for each in snapshot.findings if each.severity is not Severity.INFO)


class Site:
    def __init__(self, cloud, folder):
        self.cloud, self.folder = cloud, folder
        self.config = folder / "config.toml"
        self._probe = ""
        self.configure()

    def configure(self, entry=None, **more):
        """`entry` replaces the administrator's entry of clouds.yaml; `more` adds to it."""
        clouds = {"clouds": {"lab": (entry or self.cloud.clouds_entry()) | more}}
        (self.folder / "clouds.yaml").write_text(json.dumps(clouds))
        self._write_config()

    def probe(self, name, passed_through=None):
        """Adds a host's cards, mdevs, domains and nova.conf, as they are now. The lab's guests hold no PCI devices."""
        shutil.rmtree(self.folder / name, ignore_errors=True)
        host, truth = GpuHost(self.folder / name, name), self.cloud.hardware()[name]
        for address, product in truth["pci"].items():
            host.add_function(address, device=f"0x{product}")
        for address, sizes in truth["gpus"].items():
            host.add_card(address)
            made = [mdev["type"] for mdev in truth["mdevs"].values() if parse_address(mdev["parent"]) == address]
            for kind, size in sizes.items():
                host.add_mdev_type(address, kind, 0 if set(made) - {kind} else size - len(made))
        for uuid, mdev in truth["mdevs"].items():
            host.add_mdev(uuid, parse_address(mdev["parent"]), mdev["type"])
        for uuid, mdevs in truth["guests"].items():
            host.add_domain(f"guest-{uuid[:8]}", uuid, mdevs + (passed_through or {}).get(uuid, []))
        host.write("etc/nova/nova.conf", (self.cloud.services.folder / "nova.conf").read_text())
        self._probe = host.table()
        self._write_config()
        return host

    def session(self, **options):
        return Session(Selection(config=str(self.config), settle=0, **options))

    def report(self, **options):
        with self.session(**options) as session:
            return session.collect()

    def _write_config(self):
        table = f'[[openstack]]\ncloud = "lab"\nclouds_file = "{self.folder}/clouds.yaml"\n'
        self.config.write_text(f"settle = 0\ntimeout = 120\n{table}{self._probe}")

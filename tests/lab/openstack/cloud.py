"""What a test does to the lab, as its administrator."""

import json
import os
import sqlite3
import uuid
from contextlib import closing, contextmanager

import httpx

from tests.lab.openstack.configuration import HOSTS, PASSWORD
from tests.lab.servers import wait_until

FLAVORS = {
    "plain": {},
    "vgpu": {"resources:VGPU": "1"},
    "a100": {"pci_passthrough:alias": "a100:1"},
    "h100": {"pci_passthrough:alias": "h100:1"},
}
_CELL_TABLES = ("instances", "services", "migrations", "compute_nodes")


class Cloud:
    def __init__(self, services):
        self.services = services
        token, about = services.sign_in()
        self.user, self.project = about["user"]["id"], about["project"]["id"]
        headers = {"X-Auth-Token": token, "OpenStack-API-Version": "placement 1.29, compute 2.80"}
        self._client = services.enter_context(httpx.Client(headers=headers, timeout=60))

    def call(self, service, method, path, body=None):
        response = self._client.request(method, self.services.urls[service] + path, json=body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def get(self, service, path):
        return self.call(service, "GET", path)

    def create_flavors(self):
        for name, specs in FLAVORS.items():
            self.call(
                "compute",
                "POST",
                "/flavors",
                {"flavor": {"id": name, "name": name, "ram": 2048, "vcpus": 2, "disk": 1}},
            )
            self.call("compute", "POST", f"/flavors/{name}/os-extra_specs", {"extra_specs": specs})

    def clouds_entry(self, user="admin", **more):
        auth = {"auth_url": self.services.auth_url, "username": user, "password": PASSWORD, "project_name": "admin"}
        return {"auth": auth, "region_name": "One", **more}

    def boot(self, name, flavor, host, ends_as="ACTIVE"):
        server = {"name": name, "flavorRef": flavor, "imageRef": str(uuid.uuid4()), "networks": "none", "host": host}
        server |= {"user_data": "Q0FOQVJZ", "metadata": {"key": "CANARY-metadata"}}
        created = self.call("compute", "POST", "/servers", {"server": server})["server"]["id"]
        self.await_status(created, ends_as)
        return created

    def act(self, server, action, ends_as):
        self.call("compute", "POST", f"/servers/{server}/action", {action: None})
        self.await_status(server, ends_as)

    def await_status(self, server, status):
        def settled():
            record = self.get("compute", f"/servers/{server}")["server"]
            assert status == "ERROR" or record["status"] != "ERROR", record.get("fault")
            return record["status"] == status and not record["OS-EXT-STS:task_state"]

        wait_until(settled, f"a server to be {status}")

    def delete(self, *servers):
        for server in servers:
            self.call("compute", "DELETE", f"/servers/{server}")
        wait_until(lambda: not self.servers() & set(servers), "servers to go")

    def servers(self):
        return {server["id"] for server in self.get("compute", "/servers")["servers"]}

    def providers(self):
        return {
            each["name"]: each["uuid"] for each in self.get("placement", "/resource_providers")["resource_providers"]
        }

    def vgpu_provider(self, host, address):
        return self.providers()[f"{host}_pci_{address.replace(':', '_').replace('.', '_')}"]

    def pci_provider(self, host, address):
        return self.providers()[f"{host}_{address.upper()}"]

    def inventory(self, provider):
        """Of a provider's only class."""
        (inventory,) = self.get("placement", f"/resource_providers/{provider}/inventories")["inventories"].values()
        return inventory

    def change_inventory(self, provider, **changes):
        body = self.get("placement", f"/resource_providers/{provider}/inventories")
        for inventory in body["inventories"].values():
            inventory |= changes
        self.call("placement", "PUT", f"/resource_providers/{provider}/inventories", body)

    def allocations(self, consumer):
        held = self.get("placement", f"/allocations/{consumer}")["allocations"]
        return {provider: share["resources"] for provider, share in held.items()}

    def allocate(self, consumer, shares):
        """Replaces a consumer's allocations."""
        body = {
            "allocations": {provider: {"resources": resources} for provider, resources in shares.items()},
            "consumer_generation": self.get("placement", f"/allocations/{consumer}").get("consumer_generation"),
            "project_id": self.project,
            "user_id": self.user,
        }
        self.call("placement", "PUT", f"/allocations/{consumer}", body)

    def orphan(self, shares):
        consumer = str(uuid.uuid4())
        self.allocate(consumer, shares)
        return consumer

    def service(self, host):
        return self.get("compute", f"/os-services?binary=nova-compute&host={host}")["services"][0]

    def set_service(self, host, **body):
        self.call("compute", "PUT", f"/os-services/{self.service(host)['id']}", body)

    def hardware(self):
        return json.loads((self.services.folder / "hardware.json").read_text())

    def _replace_hardware(self, hardware):
        staged = self.services.folder / "hardware.staged"
        staged.write_text(json.dumps(hardware))
        os.replace(staged, self.services.folder / "hardware.json")

    def sync(self):
        """Runs what nova-compute runs every minute. Left to itself it would only race with the tests."""
        self._client.post(self.services.urls["compute"].replace("/v2.1", "/lab/sync")).raise_for_status()

    def writes(self):
        """How many requests from gpudrift could have changed something in Placement or Nova."""
        log = self.services.folder / "gpudrift-writes.log"
        return len(log.read_text().splitlines()) if log.exists() else 0

    @contextmanager
    def extra_provider(self, name, parent, totals, traits=()):
        body = {"name": name, "parent_provider_uuid": self.providers().get(parent)}
        provider = self.call("placement", "POST", "/resource_providers", body)["uuid"]
        path, inventories = f"/resource_providers/{provider}", {key: {"total": total} for key, total in totals.items()}
        self.call(
            "placement", "PUT", f"{path}/inventories", {"resource_provider_generation": 0, "inventories": inventories}
        )
        self.call("placement", "PUT", f"{path}/traits", {"resource_provider_generation": 1, "traits": traits})
        try:
            yield provider
        finally:
            self._empty(provider)
            self._client.delete(self.services.urls["placement"] + path)  # Nova may have deleted it already

    @contextmanager
    def vgpu_type(self, name):
        """Has Nova take another type from nova.conf."""
        conf = self.services.folder / "nova.conf"
        original = conf.read_text()
        try:
            conf.write_text(original.replace("nvidia-232", name))
            self.sync()
            yield
        finally:
            conf.write_text(original)
            self.sync()

    @contextmanager
    def card_pulled(self, host, address):
        hardware = self.hardware()
        card = hardware[host]["gpus"].pop(address)
        self._replace_hardware(hardware)
        try:
            yield
        finally:
            hardware = self.hardware()
            hardware[host]["gpus"][address] = card
            self._replace_hardware(hardware)

    @contextmanager
    def cell_down(self):
        def rename(old, new):
            with closing(sqlite3.connect(self.services.folder / "nova_cell1.db", timeout=60)) as database:
                for table in _CELL_TABLES:
                    database.execute(f"alter table {old}{table} rename to {new}{table}")

        rename("", "down_")
        try:
            yield
        finally:
            rename("down_", "")

    def reset(self):
        """Removes what a test left: servers, mdevs, orphans, reservations and disabled services."""
        self.delete(*self.servers())
        self._replace_hardware({name: host | {"mdevs": {}} for name, host in self.hardware().items()})
        for name, provider in self.providers().items():
            self._empty(provider)
            if name not in HOSTS and self.inventory(provider)["reserved"]:
                self.change_inventory(provider, reserved=0)
                self.sync()
        for host in HOSTS:
            if self.service(host)["status"] != "enabled":
                self.set_service(host, status="enabled")

    def _empty(self, provider):
        held = self._client.get(f"{self.services.urls['placement']}/resource_providers/{provider}/allocations").json()
        for consumer in held.get("allocations", ()):
            self._client.delete(f"{self.services.urls['placement']}/allocations/{consumer}")

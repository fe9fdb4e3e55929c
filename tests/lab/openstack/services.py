"""Sets the three services up in a folder, and starts and stops them."""

import os
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import httpx

from tests.harness import clean_environment
from tests.lab import servers
from tests.lab.openstack import configuration
from tests.lab.openstack.configuration import PASSWORD

VENV = servers.LAB / "openstack"


class Services(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.ports = {}
        while len(set(self.ports.values())) < 3:
            self.ports = {name: servers.free_port() for name in ("keystone", "placement", "nova")}
        self.auth_url = f"http://127.0.0.1:{self.ports['keystone']}/v3"
        self.urls = {
            "identity": self.auth_url,
            "placement": f"http://127.0.0.1:{self.ports['placement']}",
            "compute": f"http://127.0.0.1:{self.ports['nova']}/v2.1",
        }
        self._environment = clean_environment(folder) | {
            f"OS_{name.upper()}_CONFIG_DIR": os.fspath(folder) for name in self.ports
        }

    def set_up(self):
        servers.require("nova-manage", VENV / "bin")
        configuration.write_all(self.folder, self.auth_url)
        shutil.copy(VENV / "etc/nova/api-paste.ini", self.folder)
        for name in ("keystone", "placement", "nova_api", "nova_cell0", "nova_cell1"):
            with closing(sqlite3.connect(self.folder / f"{name}.db")) as database:
                database.execute("pragma journal_mode=wal")
        with ThreadPoolExecutor() as pool:
            for step in [pool.submit(self._set_up_keystone), pool.submit(self._set_up_nova_databases)]:
                step.result()
        self.start("placement")
        self.start("nova")
        self.manage("nova", "cell_v2", "discover_hosts")

    def start(self, name):
        log = self.folder / f"{name}.log"
        argv = [VENV / "bin/python", "-P", Path(__file__).with_name("serve.py"), name, self.ports[name], self.folder]
        process = self.enter_context(servers.running(argv, log, env=self._environment))

        def answers():
            assert process.poll() is None, log.read_text()[-3000:]
            try:
                return httpx.get(f"http://127.0.0.1:{self.ports[name]}/", timeout=60, verify=False)
            except httpx.TransportError:
                return None

        servers.wait_until(answers, name, timeout=240)

    def manage(self, name, *arguments):
        argv = [VENV / f"bin/{name}-manage", "--config-file", self.folder / f"{name}.conf", *arguments]
        result = subprocess.run(argv, env=self._environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    def sign_in(self):
        """The administrator's token, and what Keystone says of it."""
        domain = {"domain": {"id": "default"}}
        identity = {"methods": ["password"], "password": {"user": {"name": "admin", "password": PASSWORD, **domain}}}
        body = {"auth": {"identity": identity, "scope": {"project": {"name": "admin", **domain}}}}
        response = httpx.post(f"{self.auth_url}/auth/tokens", json=body, timeout=60).raise_for_status()
        return response.headers["X-Subject-Token"], response.json()["token"]

    def _set_up_keystone(self):
        self.manage("keystone", "db_sync")
        options = {"password": PASSWORD, "region-id": "One", "public-url": self.auth_url, "internal-url": self.auth_url}
        self.manage("keystone", "bootstrap", *(f"--bootstrap-{name}={value}" for name, value in options.items()))
        self.start("keystone")
        token, about = self.sign_in()
        with httpx.Client(base_url=self.auth_url, headers={"X-Auth-Token": token}, timeout=60) as keystone:

            def create(kind, **fields):
                return keystone.post(f"/{kind}s", json={kind: fields}).raise_for_status().json()[kind]["id"]

            roles = {role["name"]: role["id"] for role in keystone.get("/roles").json()["roles"]}
            # Nova needs the service role for Placement's reshaper.
            for name, granted in (("services", ("admin", "service")), ("reader", ("reader",))):
                user = create("user", name=name, password=PASSWORD, domain_id="default")
                for role in granted:
                    keystone.put(f"/projects/{about['project']['id']}/users/{user}/roles/{roles[role]}")
            for kind in ("placement", "compute"):
                service = create("service", type=kind, name=kind)
                for interface in ("public", "internal"):
                    create("endpoint", service_id=service, interface=interface, url=self.urls[kind], region_id="One")

    def _set_up_nova_databases(self):
        self.manage("nova", "api_db", "sync")
        self.manage("nova", "cell_v2", "map_cell0", "--database_connection", f"sqlite:///{self.folder}/nova_cell0.db")
        self.manage("nova", "cell_v2", "create_cell", "--name", "cell1")
        self.manage("nova", "db", "sync")

"""A strict stand-in for CloudStack's management API, over the lab's real database.

It checks every signature with code of its own, and fails the test on a call, parameter or method that it does not
expect. It follows CloudStack's source, and has not been compared with a running management server.
"""

import base64
import hashlib
import hmac
import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote_plus, urlsplit

import pytest

from tests.lab.mariadb import toml_table

API_KEY, SECRET_KEY = "CANARY-api-key", "CANARY-secret-key"
KEYS = {"LAB_API_KEY": API_KEY, "LAB_SECRET_KEY": SECRET_KEY}

_SIGNED = {"command", "apiKey", "response", "signatureVersion", "expires", "signature"}
_PAGED = {"page", "pagesize"}
_CALLS = {
    "listGpuDevices": ("GET", _PAGED | {"hostid"}),
    "listHosts": ("GET", _PAGED | {"type"}),
    "listVirtualMachines": ("GET", _PAGED | {"listall", "gpuenabled", "projectid"}),
    "listConfigurations": ("GET", {"name", "domainid"}),
    "listApis": ("GET", {"name"}),
    "unmanageGpuDevice": ("POST", {"ids"}),
    "manageGpuDevice": ("POST", {"ids"}),
    "discoverGpuDevices": ("POST", {"id"}),
}
_DOMAIN = "CONCAT('0000000d-aaaa-4bbb-8ccc-', LPAD({}, 12, '0'))"
_DEVICES = """
SELECT d.uuid id, d.bus_address busaddress, d.type gpudevicetype, d.state, d.managed_state managedstate,
  h.uuid hostid, h.name hostname, c.uuid gpucardid, c.name gpucardname, p.uuid vgpuprofileid, p.name vgpuprofilename,
  parent.uuid parentgpudeviceid, v.uuid virtualmachineid, v.instance_name virtualmachinename, v.state vmstate
FROM gpu_device d JOIN host h ON h.id = d.host_id JOIN gpu_card c ON c.id = d.card_id
LEFT JOIN vgpu_profile p ON p.id = d.vgpu_profile_id LEFT JOIN gpu_device parent ON parent.id = d.parent_gpu_device_id
LEFT JOIN vm_instance v ON v.id = d.vm_id AND v.removed IS NULL ORDER BY d.id"""
_HOSTS = """
SELECT uuid id, name, status state, resource_state resourcestate, type, version, hypervisor_type hypervisor,
  private_ip_address ipaddress FROM host WHERE removed IS NULL AND type = 'Routing' ORDER BY id"""
_VMS = f"""
SELECT v.uuid id, v.name, v.instance_name instancename, v.state, h.uuid hostid, v.hypervisor_type hypervisor,
  o.uuid serviceofferingid, o.gpu_count gpucount, p.uuid vgpuprofileid, {_DOMAIN.format("v.domain_id")} domainid,
  DATE_FORMAT(v.update_time, '%Y-%m-%dT%H:%i:%s+0000') lastupdated, v.vnc_password password, 'CANARY' userdata
FROM vm_instance v JOIN service_offering o ON o.id = v.service_offering_id
JOIN vgpu_profile p ON p.id = o.vgpu_profile_id LEFT JOIN host h ON h.id = v.host_id
WHERE v.removed IS NULL ORDER BY v.id"""


class Refusal(Exception):
    """(error code, text)"""


class ManagementServer:
    def __init__(self, cloud):
        self.cloud = cloud
        self.url = None
        self.calls = []  # commands, in order
        self.unexpected = []
        self.secret_key = SECRET_KEY
        self.page_size = 500
        self.root_admin = True
        self.unknown = set()  # commands that this version or role lacks
        self.in_projects = set()  # instance names
        self.discovered = {}  # what the host's script says: the instance name on each bus_address that is in use
        self.before = lambda command, parameters: None
        self._lock = threading.Lock()

    @property
    def writes(self):
        return [command for command in self.calls if _CALLS[command][0] == "POST"]

    def settings(self, **more):
        return {"api_url": self.url, "api_key_env": "LAB_API_KEY", "secret_key_env": "LAB_SECRET_KEY"} | more

    def config(self, **more):
        return toml_table(self.settings(**more))

    def answer(self, method, parameters):
        command = parameters.get("command", "")
        try:
            with self._lock:
                self._check(method, command, parameters)
                self.calls.append(command)
                self.before(command, parameters)
                return 200, {f"{command.lower()}response": getattr(self, f"_{command}")(parameters)}
        except Refusal as refusal:
            code, text = refusal.args
            return code, {f"{command.lower()}response": {"uuidList": [], "errorcode": code, "errortext": text}}

    def _check(self, method, command, parameters):
        pairs = sorted((name, value) for name, value in parameters.items() if name != "signature")
        text = "&".join(f"{name}={quote_plus(value, safe='*').replace('+', '%20')}" for name, value in pairs).lower()
        right = base64.b64encode(hmac.new(self.secret_key.encode(), text.encode(), hashlib.sha1).digest()).decode()
        expires = datetime.strptime(parameters["expires"], "%Y-%m-%dT%H:%M:%S%z")
        if (parameters["signature"], parameters["apiKey"]) != (right, API_KEY) or expires < datetime.now(UTC):
            raise Refusal(401, "unable to verify user credentials and/or request signature")
        allowed_method, allowed = _CALLS.get(command, (None, set()))
        if method != allowed_method or not _SIGNED <= set(parameters) <= _SIGNED | allowed:
            self.unexpected.append((method, command, sorted(parameters)))
            raise Refusal(431, "unexpected call")
        if command in self.unknown:
            raise Refusal(432, "The given command does not exist or it is not available for the user")

    def _paged(self, key, rows, parameters):
        page, size = int(parameters["page"]), int(parameters["pagesize"])
        if size > self.page_size:
            raise Refusal(431, f"Page size can't exceed max allowed page size value: {self.page_size}")
        items = [{name: value for name, value in row.items() if value is not None} for row in rows]
        shown = items[(page - 1) * size : page * size]
        return {"count": len(items), key: shown} if shown else {}

    def _listGpuDevices(self, parameters):
        rows = [row for row in self.cloud.sql(_DEVICES) if parameters.get("hostid", row["hostid"]) == row["hostid"]]
        if not self.root_admin:
            rows = [{name: row[name] for name in ("id", "gpucardname")} for row in rows]
        return self._paged("gpudevice", rows, parameters)

    def _listHosts(self, parameters):
        return self._paged("host", self.cloud.sql(_HOSTS), parameters)

    def _listVirtualMachines(self, parameters):
        projects = parameters.get("projectid") == "-1"
        rows = [row for row in self.cloud.sql(_VMS) if (row["instancename"] in self.in_projects) == projects]
        return self._paged("virtualmachine", rows if parameters.get("listall") == "true" else [], parameters)

    def _listConfigurations(self, parameters):
        name, domain = parameters["name"], parameters["domainid"]
        own = f"SELECT name, value FROM domain_details WHERE name = %s AND {_DOMAIN.format('domain_id')} = %s"
        rows = self.cloud.sql(own, name, domain)
        rows = rows or self.cloud.sql("SELECT name, value FROM configuration WHERE name = %s", name)
        return {"count": len(rows), "configuration": rows}

    def _listApis(self, parameters):
        if parameters["name"] in self.unknown:
            raise Refusal(530, "Unable to find API or it is not available for the user")
        return {"count": 1, "api": [{"name": parameters["name"], "isasync": False}]}

    def _unmanageGpuDevice(self, parameters):
        return self._set_managed(parameters["ids"].split(","), "Unmanaged")

    def _manageGpuDevice(self, parameters):
        return self._set_managed(parameters["ids"].split(","), "Managed")

    def _set_managed(self, uuids, managed_state):
        rows = self.cloud.sql("SELECT id, vm_id FROM gpu_device WHERE uuid IN %s", uuids)
        if len(rows) != len(uuids):
            raise Refusal(431, "Unable to find GPU device")
        if held := [row for row in rows if row["vm_id"]]:
            raise Refusal(530, f"Cannot change resource state of GPU device as it is in use by VM {held[0]['vm_id']}")
        self.cloud.update("gpu_device", *(row["id"] for row in rows), managed_state=managed_state)
        return {"success": "true"}

    def _discoverGpuDevices(self, parameters):
        """For devices that the script lists: a stopped VM keeps its rows, and any other loses those shown unused."""
        vms = {vm["instance_name"]: vm["id"] for vm in self.cloud.sql("SELECT id, instance_name FROM vm_instance")}
        rows = self.cloud.sql(
            "SELECT d.id, d.bus_address, v.state FROM gpu_device d JOIN host h ON h.id = d.host_id"
            " LEFT JOIN vm_instance v ON v.id = d.vm_id AND v.removed IS NULL WHERE h.uuid = %s",
            parameters["id"],
        )
        for row in rows:
            user = self.discovered.get(row["bus_address"])
            if user in vms:
                self.cloud.update("gpu_device", row["id"], vm_id=vms[user], state="Allocated")
            elif user:
                self.cloud.update("gpu_device", row["id"], state="Error")
            elif row["state"] != "Stopped":
                self.cloud.update("gpu_device", row["id"], vm_id=None, state="Free")
        return self._listGpuDevices({"hostid": parameters["id"], "page": "1", "pagesize": str(self.page_size)})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._respond(urlsplit(self.path).query)

    def do_POST(self):
        self._respond(self.rfile.read(int(self.headers["Content-Length"])).decode())

    def _respond(self, query):
        if urlsplit(self.path).path != "/client/api":
            return self.send_error(404)
        status, answer = self.server.management.answer(self.command, dict(parse_qsl(query)))
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def management(cloud, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.management = stand_in = ManagementServer(cloud)
        stand_in.url = f"http://127.0.0.1:{server.server_port}/client/api"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield stand_in
        server.shutdown()
    assert not stand_in.unexpected

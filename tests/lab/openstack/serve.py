"""Runs one OpenStack service on loopback, under the lab's own Python: serve.py NAME PORT DIR.

Keystone, Placement and Nova (API, conductor, scheduler, two computes) are the real
code. Stand-ins: Glance, Neutron, the message bus and the hypervisor. The vGPU inventory
and mdev choice run Nova's libvirt-driver logic over DIR/hardware.json (re-read each time).
POST /lab/sync runs each compute's periodic sync, with nova.conf read again and its cache of Placement expired.
"""

import json
import os
import socketserver
import sys
import threading
import traceback
import uuid
from wsgiref import simple_server

NAME, PORT, DIR = sys.argv[1], int(sys.argv[2]), sys.argv[3]
del sys.argv[1:]
LOCK = threading.RLock()


class Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    daemon_threads = True
    request_queue_size = 128


def hardware(change=None):
    path = os.path.join(DIR, "hardware.json")
    with LOCK:
        with open(path) as f:
            data = json.load(f)
        if change:
            change(data)
            with open(path + ".new", "w") as f:
                json.dump(data, f, indent=1)
            os.replace(path + ".new", path)
        return data


def start_nova():
    import collections

    from nova.wsgi.osapi_compute import application  # first: it picks the threading backend

    # isort: split
    from nova import context, service
    from nova.compute import manager, power_state, rpcapi
    from nova.image import glance
    from nova.network import neutron
    from nova.virt import fake
    from nova.virt.libvirt.driver import LibvirtDriver
    from oslo_config import cfg
    from sqlalchemy import Engine, event

    # SQLite fails at once when two reading transactions both start to write; autocommit waits.
    @event.listens_for(Engine, "before_cursor_execute", retval=True)
    def autocommit(conn, cursor, statement, parameters, *_):
        return ("SELECT 1" if statement == "BEGIN" else statement), parameters

    class NoNetworks:
        def __getattr__(self, name):
            if not name.startswith("list_"):
                raise AttributeError(name)
            return lambda *a, **k: {name[5:]: []}

    neutron.get_client = lambda *a, **k: NoNetworks()
    glance.API.get = lambda self, ctx, image, **k: {
        "id": image,
        "name": "lab",
        "status": "active",
        "size": 1,
        "min_ram": 0,
        "min_disk": 0,
        "container_format": "bare",
        "disk_format": "raw",
        "properties": {},
    }
    glance.API.generate_image_url = lambda self, image, ctx: image
    glance.API.create = lambda self, ctx, meta, **k: {**meta, "id": str(uuid.uuid4())}
    glance.API.delete = lambda *a, **k: None
    # Two computes share this process, so there is no per-host identity file.
    manager.ComputeManager._ensure_existing_node_identity = lambda *a: None

    def nodedev(address):
        return "pci_" + address.replace(":", "_").replace(".", "_")

    class Gpus(LibvirtDriver):
        def __init__(self, node):
            self.node = node
            self.pgpu_type_mapping = collections.defaultdict(str)
            self.mdev_class_mapping = collections.defaultdict(lambda: "VGPU")
            self.mdev_type_max_mapping = collections.defaultdict(str)
            self.mdev_classes, self.virtual_mdevs = set(), set()
            self.pgpu_type_default = None
            self.supported_vgpu_types = self._get_supported_vgpu_types()

        def _get_mediated_devices(self, types=None):
            return [
                {"uuid": u, "parent": m["parent"], "type": m["type"]}
                for u, m in hardware()[self.node]["mdevs"].items()
                if not types or m["type"] in types
            ]

        def _get_mdev_capable_devices(self, types=None):
            found = []
            for address, sizes in hardware()[self.node]["gpus"].items():
                live = [m["type"] for m in self._get_mediated_devices() if m["parent"] == nodedev(address)]
                # One type per card: any mdev of another type leaves no room.
                offered = {
                    t: {"availableInstances": 0 if set(live) - {t} else n - len(live)}
                    for t, n in sizes.items()
                    if not types or t in types
                }
                if offered:
                    found.append({"dev_id": nodedev(address), "types": offered})
            return found

        def _get_all_assigned_mediated_devices(self, instance=None):
            return {m: g for g, ms in hardware()[self.node]["guests"].items() for m in ms}

        def _create_mdev(self, dev_name, mdev_type, **_):
            new = str(uuid.uuid4())
            hardware(lambda h: h[self.node]["mdevs"].update({new: {"parent": dev_name, "type": mdev_type}}))
            return new

    class LabDriver(fake.PredictableNodeUUIDDriver):
        vcpus, memory_mb, local_gb = 64, 262144, 2000

        def init_host(self, host):
            super().init_host(host)
            self.gpus = Gpus(host)
            for guest in hardware()[host]["guests"]:
                self.instances[guest] = fake.FakeInstance(guest, power_state.RUNNING, guest)

        def get_available_resource(self, nodename):
            state = super().get_available_resource(nodename)
            state["uuid"] = str(uuid.uuid5(uuid.NAMESPACE_DNS, nodename))
            state["pci_passthrough_devices"] = json.dumps(
                [
                    {
                        "address": a,
                        "dev_id": nodedev(a),
                        "vendor_id": "10de",
                        "product_id": p,
                        "label": "label_10de_" + p,
                        "dev_type": "type-PCI",
                        "numa_node": 0,
                    }
                    for a, p in hardware()[nodename]["pci"].items()
                ]
            )
            return state

        def get_nodenames_by_uuid(self, refresh=False):
            return {str(uuid.uuid5(uuid.NAMESPACE_DNS, n)): n for n in self._nodes}

        def update_provider_tree(self, provider_tree, nodename, allocations=None):
            super().update_provider_tree(provider_tree, nodename, allocations)
            self.gpus._update_provider_tree_for_vgpu(provider_tree, nodename, allocations)
            self.gpus.provider_tree = provider_tree

        def spawn(self, ctx, instance, image_meta, files, password, allocations, *a, **k):
            with LOCK:
                mdevs = self.gpus._allocate_mdevs(allocations or {}) or []
                hardware(lambda h: h[self._host]["guests"].update({instance.uuid: mdevs}))
            super().spawn(ctx, instance, image_meta, files, password, allocations, *a, **k)

        def destroy(self, ctx, instance, *a, **k):
            hardware(lambda h: h[self._host]["guests"].pop(instance.uuid, None))
            super().destroy(ctx, instance, *a, **k)

    fake.LabDriver = LabDriver
    roles = [("nova-conductor", "ctl"), ("nova-scheduler", "ctl")]
    computes = []
    for binary, host in roles + [("nova-compute", h) for h in hardware()]:
        alt = rpcapi.RPC_TOPIC_ALT if binary == "nova-compute" else None
        started = service.Service.create(host=host, binary=binary, topic_alt=alt, periodic_enable=False)
        started.start()
        computes += [started.manager] if alt else []

    def with_sync(environ, start_response):
        if environ["PATH_INFO"] != "/lab/sync":
            return application(environ, start_response)
        cfg.CONF.reload_config_files()
        for compute in computes:
            compute.driver.gpus = Gpus(compute.host)
            compute.reportclient.clear_provider_cache()
            compute.update_available_resource(context.get_admin_context())
        start_response("204 No Content", [])
        return []

    return with_sync


def counting_writes(application):
    """Lets a test show that gpudrift wrote nothing."""

    def counted(environ, start_response):
        if environ["REQUEST_METHOD"] != "GET" and environ.get("HTTP_USER_AGENT") == "gpudrift":
            with open(os.path.join(DIR, "gpudrift-writes.log"), "a") as log:
                print(environ["REQUEST_METHOD"], environ["PATH_INFO"], file=log)
        return application(environ, start_response)

    return application if NAME == "keystone" else counted


if NAME == "keystone":
    from keystone.wsgi.api import application as app
elif NAME == "placement":
    from placement.wsgi.api import application as app
else:
    try:
        app = start_nova()
    except BaseException:  # service threads would keep a half-started process alive
        traceback.print_exc()
        os._exit(1)
simple_server.make_server("127.0.0.1", PORT, counting_writes(app), Server).serve_forever()

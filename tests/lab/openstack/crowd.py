"""Grows the lab to a large cloud, by copying the database rows that Nova made for one host and one server."""

import sqlite3
import uuid
from contextlib import ExitStack, closing

from tests.lab.openstack.configuration import HOSTS

CARDS = 8  # on each added host
_SERVER_TABLES = ("instance_extra", "instance_info_caches", "instance_metadata", "instance_system_metadata")


def grow(cloud, providers, in_use):
    """Adds hosts until there are this many GPU providers, and servers with one vGPU each on `in_use` of them."""
    server = cloud.boot("desk", "vgpu", HOSTS[0])
    hosts = (providers - len(cloud.providers()) + len(HOSTS)) // CARDS
    with ExitStack() as stack:
        databases = []
        for name in ("placement", "nova_api", "nova_cell1"):
            database = stack.enter_context(closing(sqlite3.connect(cloud.services.folder / f"{name}.db", timeout=60)))
            database.row_factory = sqlite3.Row
            databases.append(stack.enter_context(database))
        copier = _Copier(*databases, server)
        added = [copier.add_host(f"gpu{number + 100}.example.org") for number in range(hosts)]
        for number in range(in_use - 1):
            copier.add_server(*added[number % hosts][number // hosts])


class _Copier:
    def __init__(self, placement, api, cell, server):
        self._placement, self._api, self._cell, self._server = placement, api, cell, server
        held = "SELECT resource_provider_id FROM allocations WHERE consumer_id = ? ORDER BY 1"
        self._root, self._card = dict.fromkeys(row[0] for row in placement.execute(held, [server]))

    def add_host(self, name):
        """Returns the arguments of `add_server` for each of its cards."""
        like, node_uuid = {"host": HOSTS[0]}, str(uuid.uuid4())
        _copy(self._api, "host_mappings", like, host=name)
        service = _copy(self._cell, "services", like, host=name, uuid=str(uuid.uuid4()))
        node = _copy(
            self._cell, "compute_nodes", like, host=name, hypervisor_hostname=name, uuid=node_uuid, service_id=service
        )
        root = self._add_provider(self._root, name=name, uuid=node_uuid)
        self._placement.execute("UPDATE resource_providers SET root_provider_id = id WHERE id = ?", [root])
        under = {"root_provider_id": root, "parent_provider_id": root}
        names = (f"{name}_pci_0000_{bus + 0x41:02x}_00_0" for bus in range(CARDS))
        cards = [self._add_provider(self._card, name=each, uuid=str(uuid.uuid4()), **under) for each in names]
        return [(name, node, root, card) for card in cards]

    def add_server(self, host, node, root, card):
        new = str(uuid.uuid4())
        _copy(self._cell, "instances", {"uuid": self._server}, uuid=new, host=host, node=host, compute_id=node)
        for database, table in [(self._api, "instance_mappings"), *((self._cell, each) for each in _SERVER_TABLES)]:
            _copy(database, table, {"instance_uuid": self._server}, instance_uuid=new)
        _copy(self._placement, "consumers", {"uuid": self._server}, uuid=new)
        for original, provider in ((self._root, root), (self._card, card)):
            like = {"consumer_id": self._server, "resource_provider_id": original}
            _copy(self._placement, "allocations", like, consumer_id=new, resource_provider_id=provider)

    def _add_provider(self, original, **changes):
        made = _copy(self._placement, "resource_providers", {"id": original}, **changes)
        for table in ("inventories", "resource_provider_traits"):
            _copy(self._placement, table, {"resource_provider_id": original}, resource_provider_id=made)
        return made


def _copy(database, table, like, **changes):
    """Inserts each matching row again with these changes, and returns the last one's id."""
    condition = " AND ".join(f"{column} = :{column}" for column in like)
    made = None
    for row in database.execute(f"SELECT * FROM {table} WHERE {condition}", like).fetchall():
        values = {column: value for column, value in dict(row).items() if column != "id"} | changes
        columns = ", ".join(f"`{column}`" for column in values)
        insert = f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(values))})"
        made = database.execute(insert, list(values.values())).lastrowid
    return made

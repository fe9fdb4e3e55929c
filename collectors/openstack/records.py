"""The fields of Placement's and Nova's answers that gpudrift reads.

Every answer is cut down to these as it arrives, so user data and metadata never reach a snapshot.
"""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

Amount = Annotated[int, Meta(ge=0, le=1 << 62)]
Resources = dict[str, Amount]

SYNC_FAULT = "Failed to synchronize the placement service"
NO_HOST_FAULT = "No valid host was found"
_REQUEST_KEY = re.compile(r"resources[\w-]*:\w+|pci_passthrough:alias")


class Record(Struct, omit_defaults=True):
    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


class Context(Record):
    """What the reader knows and no answer says."""

    identity: str
    gpu_classes: tuple[str, ...] = ()
    other_classes: tuple[str, ...] = ()


class Provider(Record):
    uuid: str
    name: str
    root_provider_uuid: str | None = None  # from microversion 1.14


class Providers(Record):
    resource_providers: list[Provider]


class Usage(Record):
    capacity: Amount  # (total - reserved) x ratio
    used: Amount


class Summary(Record):
    resources: dict[str, Usage]
    traits: list[str] = []


class Summaries(Record):
    provider_summaries: dict[str, Summary]


class Inventory(Record):
    total: Amount
    reserved: Amount
    allocation_ratio: Annotated[float, Meta(ge=0, le=1e39)]
    used: Amount | None = None  # only the openstack client adds it


class Inventories(Record):
    inventories: dict[str, Inventory]


class Traits(Record):
    traits: list[str]


class Share(Record):
    resources: Resources


class Allocations(Record):
    """Of one provider by consumer, or of one consumer by provider."""

    allocations: dict[str, Share]


class Flavor(Record):
    extra_specs: dict[str, Any] = {}  # from microversion 2.47

    def __post_init__(self) -> None:
        self.extra_specs = {key: str(value) for key, value in self.extra_specs.items() if _REQUEST_KEY.fullmatch(key)}


class Fault(Record):
    message: str = ""

    def __post_init__(self) -> None:
        # A fault can quote anything, a connection string included.
        self.message = next((known for known in (SYNC_FAULT, NO_HOST_FAULT) if known in self.message), "")


class Server(Record):
    id: str
    status: str
    name: str | None = None
    user_id: str | None = None
    updated: str | None = None
    flavor: Flavor | None = None
    fault: Fault | None = None
    # Unset: hidden from this account. None: the server is on no host.
    host: str | msgspec.UnsetType | None = field(default=msgspec.UNSET, name="OS-EXT-SRV-ATTR:host")
    node: str | None = field(default=None, name="OS-EXT-SRV-ATTR:hypervisor_hostname")
    domain: str | None = field(default=None, name="OS-EXT-SRV-ATTR:instance_name")
    task: str | None = field(default=None, name="OS-EXT-STS:task_state")

    def __post_init__(self) -> None:
        self.id, self.status = self.id.lower(), self.status.upper()


class Link(Record):
    rel: str
    href: str = ""


class Servers(Record):
    servers: list[Server]
    links: list[Link] = field(default=[], name="servers_links")


class OneServer(Record):
    server: Server


class Migration(Record):
    instance_uuid: str
    status: str
    uuid: str | None = None  # from microversion 2.59
    migration_type: str | None = None
    source_node: str | None = None
    dest_node: str | None = None
    updated_at: str | None = None

    def __post_init__(self) -> None:
        self.instance_uuid, self.status = self.instance_uuid.lower(), self.status.lower()
        self.uuid = self.uuid and self.uuid.lower()

    @property
    def active(self) -> bool:
        """Nova's own list of ends. `finished` is not one: it awaits confirmation, perhaps for days."""
        return self.status not in ("confirmed", "reverted", "error", "failed", "completed", "cancelled", "done")


class Migrations(Record):
    migrations: list[Migration]
    links: list[Link] = field(default=[], name="migrations_links")


class Service(Record):
    binary: str
    host: str
    status: str
    id: str | int | None = None
    state: str | None = None
    disabled_reason: str | None = None
    updated_at: str | None = None

    def __post_init__(self) -> None:
        self.status, self.state = self.status.lower(), self.state and self.state.lower()


class Services(Record):
    services: list[Service]


class ServiceHost(Record):
    host: str


class Hypervisor(Record):
    hypervisor_hostname: str
    service: ServiceHost | None = None


class Hypervisors(Record):
    hypervisors: list[Hypervisor]
    links: list[Link] = field(default=[], name="hypervisors_links")


Page = Servers | Migrations | Hypervisors

# By `Reply.topic`.
BODIES: dict[str, type[Record]] = {
    "context": Context,
    "providers": Providers,
    "summaries": Summaries,
    "inventories": Inventories,
    "traits": Traits,
    "allocations": Allocations,
    "consumer": Allocations,
    "servers": Servers,
    "server": OneServer,
    "migrations": Migrations,
    "services": Services,
    "hypervisors": Hypervisors,
}


def decode(topic: str, body: str) -> Any:
    """The record in a body. The ValueError is a clause that quotes no value."""
    try:
        return msgspec.json.decode(body, type=BODIES[topic])
    except msgspec.ValidationError as error:
        raise ValueError(f"is not in the expected form ({error})") from None
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        raise ValueError("is cut off or is not JSON") from None


def next_link(page: Page) -> str | None:
    return next((link.href for link in page.links if link.rel == "next"), None)


def trimmed(record: Record) -> str:
    """The body to keep. A link only has to show that another page follows."""
    if isinstance(record, Page):
        record = msgspec.structs.replace(record, links=[Link("next")] if next_link(record) is not None else [])
    return str(record)

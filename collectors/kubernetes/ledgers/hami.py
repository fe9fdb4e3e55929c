"""HAMi: a register annotation for each vendor on the node, and allocation annotations on pods."""

from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from gpudrift.collectors.kubernetes.ledgers import records, sharing
from gpudrift.collectors.kubernetes.ledgers.books import Books, created
from gpudrift.collectors.kubernetes.ledgers.records import Card, Share
from gpudrift.collectors.kubernetes.ledgers.sharing import Grant, Register
from gpudrift.collectors.kubernetes.objects import keys
from gpudrift.collectors.kubernetes.objects.nodes import Node
from gpudrift.collectors.kubernetes.objects.pods import Pod
from gpudrift.model.facts import Topic
from gpudrift.model.hardware import DeviceKind
from gpudrift.model.identifiers import device_id
from gpudrift.model.ledger import Fence, FencedBy
from gpudrift.model.signs import BadRecord, Layout
from gpudrift.model.text import listing

LEDGER = "HAMi"


class _Vendor(Struct, frozen=True):
    name: str
    stem: str  # of its pods' annotations
    resource: str = ""  # the default one, which counts cards


# By the word in the register's key. For Ascend and Iluvatar that word is the model.
_VENDORS = {
    "nvidia": _Vendor("nvidia", "vgpu", "nvidia.com/gpu"),
    "xpu": _Vendor("kunlunxin", "xpu", "kunlunxin.com/vxpu"),
    "amd": _Vendor("amd", "amd", "amd.com/gpu"),
    "dcu": _Vendor("hygon", "dcu", "hygon.com/dcunum"),
    "mlu": _Vendor("cambricon", "cambricon-mlu"),
    "biren": _Vendor("biren", "Biren"),
    "va": _Vendor("vastai", "Vastai"),
}


def read(books: Books) -> None:
    grants = sharing.grants_by_host(books, _stem)
    version, installed = _installation(books, grants)
    for node in books.nodes:
        here = grants.get(node.name, [])
        registered = set()
        for key in node.metadata.annotations:
            if match := keys.HAMI_REGISTER.fullmatch(key):
                word = match[1] or match[2]
                vendor = _vendor(word)
                if vendor.stem.lower() not in registered:
                    registered.add(vendor.stem.lower())
                    _read_register(books, node, key, word, [g for g in here if g.stem == vendor.stem.lower()], version)
        for vendor in _VENDORS.values():
            if vendor.resource and vendor.stem not in registered:
                _note_lost_register(books, node, vendor, [grant for grant in here if grant.stem == vendor.stem])
        if version and LEDGER in books.served[node.name].values():
            books.versions[node.name] = version
        sharing.note_binds(books, LEDGER, node, here)
        sharing.note_bypasses(books, LEDGER, node.name, here, installed)


@lru_cache(maxsize=256)
def _stem(key: str) -> str | None:
    match = keys.HAMI_ALLOCATION.fullmatch(key)
    return (match[1] or match[2]).lower() if match else None


def _vendor(word: str) -> _Vendor:
    if word.startswith("Ascend"):
        return _Vendor("ascend", word, f"huawei.com/{word}")
    return _VENDORS.get(word) or _Vendor("iluvatar" if word.startswith(("BI-", "MR-")) else word.lower(), word)


def _installation(books: Books, grants: dict[str, list[Grant]]) -> tuple[str | None, float | None]:
    """The version in the image tags of HAMi's own pods, where they agree, and the oldest trace of it."""
    own = [pod for pod in books.cluster.all(Pod) if any(container.image for container in pod.spec.containers)]
    if not own:
        return None, None
    tags = {c.image.removeprefix("hami:").lstrip("v") for p in own if not p.has_ended for c in p.spec.containers} - {""}
    times = [*map(created, own), *(grant.since for here in grants.values() for grant in here)]
    return tags.pop() if len(tags) == 1 else None, min(filter(None, times), default=None)


def _read_register(books: Books, node: Node, key: str, word: str, grants: list[Grant], version: str | None) -> None:
    vendor = _vendor(word)
    register = Register(books, LEDGER, node, key, vendor.name)
    cards, whole = register.decode(records.HAMI_FORMS)
    resource = _resource(node, vendor, cards) if whole else vendor.resource or key
    if not resource and all(grant.pod.has_ended for grant in grants):
        books.facts.notes.append("HAMi annotations on nodes where its plugin offers nothing are taken as leftovers")
        return
    resource = resource or vendor.resource or key
    books.served[node.name][resource] = LEDGER

    outage = _outage(node, key, word, resource)
    cordoned = {device_id(card) for card in node.metadata.annotations.get("hami.io/device-cordon", "").split(",")}
    for card in cards:
        register.offer(
            card, Fence(FencedBy.PERSON, "listed in hami.io/device-cordon") if card.id in cordoned else outage
        )
    sums_all = version is not None and tuple(map(int, version.split("."))) < (2, 10)
    for grant in grants:
        register.enter(grant, sharing.every_container if sums_all else _containers_at_once)
    if vendor.name == "kunlunxin":
        _note_slices(books, register)


def _resource(node: Node, vendor: _Vendor, cards: list[Card]) -> str | None:
    """The resource that HAMi's plugin advertises for these cards, perhaps renamed; None if it advertises none."""
    domain = keys.VENDOR_DOMAINS.get(vendor.name)
    if not node.status or not domain:
        return vendor.resource or vendor.stem
    amounts = {name: n for name, n in sorted(node.capacity.items()) if n and name.startswith(domain)}
    slots = sum(card.count for card in cards)
    if by_slots := [name for name in (vendor.resource, *amounts) if amounts.get(name) == slots]:
        return by_slots[0]
    if vendor.name in ("nvidia", "amd"):
        return vendor.resource if _counts_slots(node, vendor.resource, cards) else None
    if vendor.resource in amounts:
        return vendor.resource
    return None if vendor.name == "kunlunxin" else next(iter(amounts), None)


def _counts_slots(node: Node, resource: str, cards: list[Card]) -> bool:
    """The vendor's own plugin has the same name for its resource, and counts cards, MIG instances or replicas."""
    capacity, replicas = node.capacity.get(resource, 0), max(1, node.number_label(f"{resource}.replicas"))
    if capacity in (0, len(cards) * replicas, node.number_label(f"{resource}.count") * replicas):
        return False
    # The register may lag behind the plugin by whole cards. MIG cards differ in their counts.
    return not cards or any(card.mode == "mig" or capacity % max(1, card.count) == 0 for card in cards)


def _outage(node: Node, key: str, word: str, resource: str) -> Fence | None:
    """A handshake's age proves nothing: it has no time zone, and NVIDIA's plugin stopped answering it in 2.8."""
    annotations, prefix = node.metadata.annotations, key.partition("/")[0]
    if node.is_down:
        return None
    if node.allocatable(resource) == 0:
        return Fence(FencedBy.LEDGER, f"the device plugin has no allocatable {resource}")
    handshake = annotations.get(f"{prefix}/node-handshake-{word}", "")
    if word == "nvidia":
        handshake = "" if annotations[key].startswith("[") else annotations.get(f"{prefix}/node-handshake", handshake)
    if handshake.startswith("Deleted"):
        return Fence(FencedBy.LEDGER, "the scheduler dropped the node's cards: its device plugin did not answer")
    return None


def _containers_at_once(pod: Pod, containers: list[list[Share]]) -> Iterator[list[Share]]:
    """As 2.10 counts, which is the least of any version: the app containers, or one init container if larger."""
    inits = len(pod.spec.init_containers) if len(containers) > len(pod.spec.containers) else 0
    phases = [containers[inits:], *([shares] for shares in containers[:inits] if not pod.is_initialised)]
    by_card: dict[str, list[Share]] = {}
    for phase in phases:
        for shares in sharing.every_container(pod, phase):
            by_card[shares[0].card] = max(by_card.get(shares[0].card, shares), shares, key=_memory)
    return iter(by_card.values())


def _memory(shares: list[Share]) -> int:
    return sum(share.memory or 0 for share in shares)


def _note_slices(books: Books, register: Register) -> None:
    """A Kunlunxin card is split into equal VFs of the size that its pods were given."""
    host = register.node.name
    for identifier, sizes in register.sizes_in_use.items():
        size, proof = min(sizes.items(), key=lambda entry: entry[0])
        if len(sizes) > 1:
            what = (
                f"card {identifier} splits into equal slices, but has {listing(map(str, sorted(sizes)))} MiB allocated"
            )
            books.facts.bad_records.append(BadRecord(host, LEDGER, what, proof, offer=identifier))
        elif size < register.cards[identifier].devmem:
            books.facts.layouts.append(Layout(host, DeviceKind.VF, proof, LEDGER, identifier, memory_mib=size))
        else:
            books.facts.layouts.append(Layout(host, DeviceKind.CARD, proof, LEDGER, identifier))


def _note_lost_register(books: Books, node: Node, vendor: _Vendor, grants: list[Grant]) -> None:
    """The plugin writes its register only when the cards change, so a deleted one stays missing."""
    if holders := [grant.pod.title for grant in grants if not grant.pod.has_ended]:
        what = f"node {node.name} has no {vendor.name} register, though HAMi gave cards there to {listing(holders, 2)}"
        books.facts.bad_records.append(BadRecord(node.name, LEDGER, what, books.cluster.proof(node)))
        books.doubt(node.name, LEDGER, Topic.OFFERS, Topic.CLAIMS)
        books.served[node.name][vendor.resource] = LEDGER

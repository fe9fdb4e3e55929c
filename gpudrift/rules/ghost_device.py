from collections.abc import Iterator

from msgspec.structs import replace

from gpudrift.inventory.book import Book
from gpudrift.inventory.join import Inventory
from gpudrift.inventory.machine import Machine
from gpudrift.inventory.presence import disproves, out_of_sight
from gpudrift.inventory.seats import Pool, Seat, slot_key
from gpudrift.inventory.source import ANY_VENDOR, Source
from gpudrift.model.facts import Topic
from gpudrift.model.findings import Evidence, Severity
from gpudrift.model.hardware import Device, DeviceKind, Health
from gpudrift.model.ledger import FencedBy, HostState, Offer, OwnerState
from gpudrift.model.text import count, listing
from gpudrift.rules.base import Rule, Symptom, offer_keys, place_of, said

_OTHER_VENDORS = "other vendors' cards (lspci -nn, unfiltered)"


def check(inventory: Inventory) -> Iterator[Symptom]:
    for machine in inventory.machines.values():
        for book in machine.books:
            if book.host and book.host.state is HostState.GONE:
                yield from _on_gone_host(machine, book)
                continue
            for offer in book.offers.values():
                if offer.missing and not is_whole_again(machine, offer) and not lacks_instances(machine, offer):
                    yield fewer_than_configured(book, offer, "not-found")
            if book.up:
                yield from _unlisted_claims(machine, book)
                if len(machine.names) > 1 or machine.hardware.devices:
                    yield from _against_hardware(machine, book)


def is_whole_again(machine: Machine, offer: Offer) -> bool:
    """Whether the host now has the devices that the ledger once missed."""
    hardware = machine.hardware
    working = sum(len(hardware.children(card.key)) or 1 for card in hardware.cards if card.health != "lost")
    return working >= offer.devices + offer.missing


def lacks_instances(machine: Machine, offer: Offer) -> bool:
    """A pool of MIG instances that came up short with no card lost has another layout than is configured."""
    lost = any(card.health is Health.LOST for card in machine.hardware.cards)
    return offer.kind is DeviceKind.MIG and not lost and not is_whole_again(machine, offer)


def _on_gone_host(machine: Machine, book: Book) -> Iterator[Symptom]:
    assert book.host
    for offer in book.offers.values():
        if not offer.fence:
            evidence = [said(offer.proof, f"{book.ledger} lists {offer.id}"), said(book.host.proof, "the host is gone")]
            yield Symptom(place_of(book), "no-host", "", evidence, offer_keys(machine, book, offer))


def fewer_than_configured(book: Book, offer: Offer, pattern: str) -> Symptom:
    detail = f"{offer.devices + offer.missing} configured, {offer.devices} found"
    evidence = [said(offer.proof, f"{book.ledger} has {detail}")]
    return Symptom(place_of(book), pattern, detail, evidence, gpus=offer.missing, pool=offer.id)


def _unlisted_claims(machine: Machine, book: Book) -> Iterator[Symptom]:
    for offer_id, claims in book.held.items():
        if offer_id in book.offers or not book.whole(Topic.OFFERS):
            continue
        for claim in claims:
            owner = book.owner(claim)
            if owner.state is OwnerState.GONE or any(map(machine.hardware.find, claim.devices)):
                continue
            what = listing(claim.devices) or offer_id
            evidence = [said(claim.proof, f"{owner.label} holds {what}, which {book.ledger} does not list")]
            gpus = None if claim.devices else claim.units
            yield Symptom(
                place_of(book), "claimed", f"{what} to {owner.label}", evidence, claim.devices, (owner,), gpus
            )


def _against_hardware(machine: Machine, book: Book) -> Iterator[Symptom]:
    seating = machine.seating(book)
    absent = {
        key: (seat, witness)
        for key, seats in seating.seats.items()
        for seat in seats
        if seat.device is None and not machine.hardware.uses_on(key) and (witness := disproves(machine, seat.offer))
    }
    presumed = {key: each for key, each in _absent_like_the_rest(machine, book) if key not in absent}
    absent |= presumed
    for key, (seat, witness) in absent.items():
        set_aside = seat.offer.fence and seat.offer.fence.by is not FencedBy.LEDGER and not seat.claims
        if seat.offer.parent not in absent and not set_aside:
            symptom = _absent(machine, book, seat, witness)
            yield replace(symptom, unchecked=_OTHER_VENDORS) if key in presumed else symptom
    for pool in seating.pools:
        short = len(pool.members) < pool.size and (_counts_cards(machine, pool.offer) or _has_its_partitions(pool))
        if short and (counter := disproves(machine, pool.offer)):
            yield from _short(machine, book, pool, counter)
    for offer in book.offers.values():
        if offer.is_pool and not offer.passthrough:
            yield from _without_driver(machine, book, offer)


def _absent_like_the_rest(machine: Machine, book: Book) -> Iterator[tuple[str, tuple[Seat, Source]]]:
    """`lspci | grep NVIDIA` shows one vendor, and Placement names none: take that of the ledger's other cards."""
    seats = [seat for some in machine.seating(book).seats.values() for seat in some if seat.offer.passthrough]
    vendors = {seat.device.vendor for seat in seats if seat.device}
    for seat in seats if len(vendors) == 1 else ():
        unseen = seat.device is None and seat.offer.vendor is None and not machine.hardware.uses_on(seat.key)
        if unseen and (witness := disproves(machine, replace(seat.offer, vendor=next(iter(vendors))))):
            yield seat.key, (seat, witness)


def _without_driver(machine: Machine, book: Book, offer: Offer) -> Iterator[Symptom]:
    """A card that only the bus shows cannot run a job or a pod, unless it is hidden from the tool on purpose."""
    cards = [card for card in machine.hardware.cards if offer.vendor in (None, card.vendor)]
    dark = [card for card in cards if _is_only_on_bus(card) and machine.witness(Topic.CARDS, card.vendor)]
    lacking = offer.devices - len(cards) + len(dark)
    if 0 < lacking <= len(dark) and _counts_cards(machine, offer):
        evidence = [said(offer.proof, f"{book.ledger} lists {count(offer.devices, 'GPU')}")]
        evidence += [said(card.proof, f"{card.key} is on the bus, and its vendor's tool lacks it") for card in dark]
        detail = f"{offer.devices} listed, {len(cards) - len(dark)} with a working driver"
        keys = tuple(card.key for card in dark) if lacking == len(dark) else ()
        unchecked = None if all(card.driver for card in dark) else "which driver has the card (lspci -nnk)"
        yield Symptom(place_of(book), "absent", detail, evidence, keys, (), lacking, offer.id, unchecked=unchecked)


def _is_only_on_bus(card: Device) -> bool:
    nameless = card.index is None and card.uuid is None and card.memory_mib is None
    return nameless and not card.set_aside and card.health is Health.UNKNOWN


def _counts_cards(machine: Machine, offer: Offer) -> bool:
    """Partitions are another rule's matter, and a pool may hold some that the hardware's answer leaves out."""
    if offer.kind is not DeviceKind.CARD or offer.partitions or offer.mediated:
        return False
    cards = machine.hardware.cards
    if any(card.split and not machine.hardware.children(card.key) for card in cards):
        return False
    # The bus alone shows no MIG instance or compute partition.
    return not cards or offer.devices < 2 * len(cards) or bool(machine.witness(Topic.CARDS, offer.vendor or ANY_VENDOR))


def _has_its_partitions(pool: Pool) -> bool:
    """In a pool of cards and MIG instances, what is lacking is then a card."""
    return 0 < pool.offer.partitions == sum(member.kind is DeviceKind.MIG for member in pool.members)


def _host_has(machine: Machine, witness: Source, says: str) -> Evidence:
    shown = (device.proof for device in machine.hardware.devices if device.proof.source == witness.name)
    proof = next(shown, None)
    evidence = said(proof, says) if proof else Evidence(witness.name, says)
    return Evidence(evidence.source, says, "", evidence.command, evidence.at)


def _absent(machine: Machine, book: Book, seat: Seat, witness: Source) -> Symptom:
    offer, hardware = seat.offer, machine.hardware
    alike = [device for device in hardware.devices if device.kind is offer.kind]
    has = listing(((device.uuid if offer.uuid else device.address) or device.key for device in alike), 8) or "none"
    evidence = [
        said(offer.proof, f"{book.ledger} lists {seat.key}"),
        _host_has(machine, witness, f"the host has {has}"),
    ]
    evidence += [said(claim.proof, f"{book.owner(claim).label} holds it") for claim in seat.claims]
    if not seat.claims and _awaits_vfs(machine, offer):
        return Symptom(place_of(book), "vfs-off", seat.key, evidence, (seat.key,), severity=Severity.INFO)
    return Symptom(place_of(book), "absent", seat.key, evidence, (seat.key,), tuple(map(book.owner, seat.claims)))


def _awaits_vfs(machine: Machine, offer: Offer) -> bool:
    """NVIDIA's vGPU VFs are gone after each boot, until sriov-manage has run."""
    if not (offer.mediated and offer.kind is DeviceKind.VF and offer.address):
        return False
    bus = offer.address.rpartition(":")[0] + ":"
    hardware = machine.hardware
    return any((card.address or "").startswith(bus) and not hardware.children(card.key) for card in hardware.cards)


def _short(machine: Machine, book: Book, pool: Pool, witness: Source) -> Iterator[Symptom]:
    offer, present = pool.offer, len(pool.members)
    accounted = present + out_of_sight(machine, offer)
    if accounted >= offer.devices:
        return
    evidence = [
        said(offer.proof, f"{book.ledger} lists {count(offer.devices, 'GPU')}"),
        _host_has(machine, witness, f"the host has {present}"),
    ]
    keys = tuple(slot_key(offer, slot) for slot in range(accounted, offer.devices))
    unchecked = None if present or offer.vendor else "the GPUs' vendor, whose cards gpudrift may not recognise"
    if present and offer.devices >= 2 * present and not machine.witness(Topic.MIGS, offer.vendor or ANY_VENDOR):
        unchecked = "whether the cards are split with MIG (nvidia-smi -L)"
    detail = f"{offer.devices} listed, {present} present"
    yield Symptom(place_of(book), "absent", detail, evidence, keys, pool=offer.id, unchecked=unchecked)


RULE = Rule(
    id="ghost-device",
    severity=Severity.WARNING,
    severity_note="warning; info for a card's unused vGPU VFs, which are off after a boot",
    title="A ledger lists or allocates a GPU that the host does not have",
    explanation="A card was removed, replaced or lost, or its host was deleted, and the ledger still counts it. Work "
    "that is sent to it fails.",
    harmless=(
        "a card that is passed through to a VM, and so absent from the vendor's tool",
        "replicas, shards, MIG instances and VFs",
        "a probe that failed, or that saw only part of the host",
        "a host that is down",
    ),
    advice="Check the card on the host (`lspci -nn`, the kernel log). Then restart the ledger's agent there, or "
    "correct its configuration, so that it registers what is there.",
    headlines={
        "absent": "{ledger} lists {gpus} that the host does not have",
        "vfs-off": "{ledger} lists {gpus} on VFs that are not enabled yet (sriov-manage -e)",
        "not-found": "{ledger} expected {gpus} that it did not find",
        "claimed": "{ledger} has given out {gpus} that it does not list",
        "no-host": "{ledger} lists {gpus} on a host that is gone",
    },
    check=check,
    hides=("withheld-device", "not-attached"),
)

from collections.abc import Iterator, Sequence

from gpudrift.inventory.book import Book
from gpudrift.inventory.join import Inventory
from gpudrift.inventory.machine import Machine
from gpudrift.inventory.source import Extent
from gpudrift.model.facts import Topic
from gpudrift.model.findings import Evidence, Severity
from gpudrift.model.hardware import Device, DeviceKind, Health
from gpudrift.model.ledger import HostState
from gpudrift.model.text import count
from gpudrift.rules.base import Place, Rule, Symptom, place_of, said
from gpudrift.rules.vgpu_totals import layout_for


def check(inventory: Inventory) -> Iterator[Symptom]:
    # A ledger that could not be read might be the one that has the card.
    if any(source.facts.failed and source.kind != "hardware" for source in inventory.sources.values()):
        return
    for machine in inventory.machines.values():
        if machine.hardware.cards and (ledger := _keeper(machine)):
            yield from _unlisted(machine, ledger, [book for book in machine.books if book.offers])


def _keeper(machine: Machine) -> Place | None:
    """Who should list this machine's cards, provided that every ledger that knows it was read whole."""
    ledgers = [(source, machine.hosts[source.name]) for source in machine.names if source.name in machine.hosts]
    ledgers = sorted((each for each in ledgers if each[0].kind != "hardware"), key=lambda each: each[0].name)
    books = [book for book in machine.books if book.offers]
    if any(host.state is not HostState.UP for _, host in ledgers):
        return None
    if books:
        whole = all(book.whole(Topic.OFFERS) for book in books)
        return place_of(books[0]) if whole else None
    if not ledgers or any(
        source.extent(Topic.OFFERS, host.name, ledger=source.ledger) is not Extent.WHOLE for source, host in ledgers
    ):
        return None
    source, host = ledgers[0]
    return Place(source.name, host.name, source.ledger)


def _unlisted(machine: Machine, place: Place, books: Sequence[Book]) -> Iterator[Symptom]:
    hardware, seatings = machine.hardware, [machine.seating(book) for book in books]
    seats = [seat for seating in seatings for some in seating.seats.values() for seat in some]
    pools = [pool for seating in seatings for pool in seating.pools]
    listed = {key for seat in seats for key in hardware.lineage(seat.key)}
    listed |= {hardware.key(seat.offer.parent) for seat in seats if seat.offer.parent}
    rest = [card for card in hardware.cards if card.key not in listed and card.health is not Health.LOST]
    if not any(offer.passthrough and not offer.mediated for book in books for offer in book.offers.values()) and books:
        rest = [card for card in rest if not card.set_aside]
    if seats and all(seat.offer.mediated for seat in seats) and machine.layouts:
        rest = [card for card in rest if _has_a_type(machine, card)]
    if seats and all(seat.offer.passthrough for seat in seats):
        rest = [card for card in rest if not card.kept_back or _has_a_type(machine, card)]
    if not rest or any(pool.offer.mediated for pool in pools):
        return
    strays = [seat.offer for seat in seats if seat.device is None]
    if any(offer.kind is not DeviceKind.CARD and not offer.parent for offer in strays):
        return  # a partition that could be on any card
    if strays:
        rest = [c for c in rest if all((o.address and c.address) or (o.uuid and c.uuid) for o in strays)]
    ledger = [
        said(offer.proof, f"{book.ledger} lists {_size(book)}") for book in books for offer in book.offers.values()
    ]
    ledger = ledger[:1] or [Evidence(place.source, "it knows the host, and lists no GPU there")]
    if pools:
        counted = sum(pool.offer.devices + pool.offer.missing for pool in pools)
        partitions = sum(pool.offer.partitions for pool in pools)
        if partitions and partitions == sum(len(hardware.children(card.key)) for card in rest):
            rest, counted = [card for card in rest if not card.split], counted - partitions
        yield from _beyond_count(machine, place, rest, counted, ledger)
        return
    models = {card.model for card in hardware.cards if card.key in listed}
    for card in rest:
        # A card of another model is most likely kept for a screen or another purpose.
        if card.model in models if models else bool(books) or not card.display:
            evidence = [said(card.proof, f"the host has {card.key} ({card.model or card.vendor})"), *ledger]
            yield Symptom(place, "unlisted", card.key, evidence, (card.key,))


def _has_a_type(machine: Machine, card: Device) -> bool:
    """A vGPU ledger leaves out a card for which its configuration names no type."""
    return any(layout_for(machine, DeviceKind.MDEV, each.key) for each in (card, *machine.hardware.children(card.key)))


def _size(book: Book) -> str:
    return count(sum(offer.devices for offer in book.offers.values()), "device")


def _beyond_count(
    machine: Machine, place: Place, cards: Sequence[Device], counted: int, ledger: Sequence[Evidence]
) -> Iterator[Symptom]:
    by_model: dict[str | None, list[Device]] = {}
    for card in cards:
        by_model.setdefault(card.model, []).append(card)
    alike = max(by_model.values(), key=len, default=[])
    healthy = sum(card.health is not Health.UNHEALTHY for card in alike)
    left_out_on_purpose = counted in (healthy, *map(len, by_model.values()))
    if len(alike) > counted and not left_out_on_purpose and not any(card.split for card in cards):
        evidence = [said(alike[0].proof, f"the host has {len(alike)} of {alike[0].model or 'these cards'}"), *ledger]
        detail = f"{len(alike)} present, {counted} listed"
        yield Symptom(place, "unlisted", detail, evidence, gpus=len(alike) - counted)


RULE = Rule(
    id="unlisted-device",
    severity=Severity.WARNING,
    title="The host has a GPU that its ledger lacks",
    explanation="A working card is in no ledger, although a ledger manages the host. It does no harm, and no work.",
    harmless=(
        "a display card, or a card of another model than those listed",
        "a card that another ledger lists",
        "a card that is passed through on a scheduler's host, or outside Placement",
        "a host that no ledger manages",
    ),
    advice="Add the card to the ledger's configuration, or restart its agent on the host. If it is left out on "
    "purpose, silence this finding.",
    headlines={"unlisted": "{ledger} does not list {gpus} that the host has"},
    check=check,
)

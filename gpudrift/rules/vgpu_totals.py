"""The part of `layout-mismatch` that compares a ledger's vGPU totals with what the cards can host."""

from collections.abc import Iterator

from gpudrift.inventory.book import Book
from gpudrift.inventory.machine import Machine
from gpudrift.inventory.seats import Seat
from gpudrift.model.facts import Topic
from gpudrift.model.hardware import DeviceKind, MdevType
from gpudrift.model.signs import Layout
from gpudrift.rules.base import Symptom, place_of, said


def layout_for(machine: Machine, kind: DeviceKind, key: str) -> Layout | None:
    """The layout that names the device or what it is part of, else the host's default."""
    layouts = [layout for layout in machine.layouts if layout.kind is kind]
    by_key = {layout.device and machine.hardware.key(layout.device): layout for layout in reversed(layouts)}
    return next((by_key[each] for each in (*machine.hardware.lineage(key), None) if each in by_key), None)


def wrong_totals(machine: Machine, book: Book) -> Iterator[Symptom]:
    if not machine.layouts:
        return
    by_card: dict[tuple[str, str], list[tuple[Seat, MdevType]]] = {}
    for seat in (seat for seats in machine.seating(book).seats.values() for seat in seats if seat.offer.mediated):
        layout = layout_for(machine, DeviceKind.MDEV, seat.key)
        if seat.device is None or layout is None or seat.offer.fence:
            continue
        supported = next((each for each in seat.device.mdev_types if each.name == layout.profile), None)
        if supported and seat.device.kind is DeviceKind.VF:
            by_card.setdefault((machine.hardware.lineage(seat.key)[-1], supported.name), []).append((seat, supported))
        elif seat.device.mdev_types and (has := _contradiction(machine, seat, layout, supported)):
            listed = seat.offer.capacity
            evidence = [said(seat.offer.proof, f"{book.ledger} has a total of {listed}"), said(seat.device.proof, has)]
            yield Symptom(place_of(book), "total", f"{has}, not {listed}", evidence, (seat.key,))
    for (card, profile), vfs in by_card.items():
        (seat, supported), promised = vfs[0], sum(seat.offer.capacity or 0 for seat, _ in vfs)
        if seat.device and supported.most is not None and promised > supported.most:
            fits = f"{card} fits {supported.most} of {profile}"
            evidence = [said(seat.offer.proof, f"{book.ledger} offers {promised} VFs"), said(seat.device.proof, fits)]
            detail = f"{fits} and {promised} are offered, {promised - supported.most} too many"
            yield Symptom(place_of(book), "overpromise", detail, evidence, (card,))


def _contradiction(machine: Machine, seat: Seat, layout: Layout, supported: MdevType | None) -> str | None:
    """What the card can host, if that rules the ledger's total out."""
    listed = seat.offer.capacity
    if not listed:
        return None
    if supported is None:
        return f"{seat.key} can host none of {layout.profile}"
    if supported.available is None:
        return None
    least = supported.available + len(machine.hardware.children(seat.key))
    # Without the list of mdevs, any number of them may exist beside those that are still available.
    most = least if machine.witness(Topic.MDEVS) else supported.most
    if most is not None and listed > most:
        return f"{seat.key} can host {'' if most == least else 'at most '}{most} of {supported.name}"
    if listed < least and layout.limit is None:
        return f"{seat.key} can host {'' if most == least else 'at least '}{least} of {supported.name}"
    return None

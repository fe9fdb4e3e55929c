"""The encodings of HAMi's and Volcano's annotations. A ValueError's message is a clause about the annotation."""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from gpudrift.model.identifiers import device_id

# The fields of a comma-separated card, by how many there are.
_HAMI_FIELDS = ("id", "count", "devmem", "devcore", "type", "numa", "health", "index", "mode")
_VOLCANO_FIELDS = ("id", "count", "devmem", "type", "health", "mode")
HAMI_FORMS = {5: _VOLCANO_FIELDS[:5], 7: _HAMI_FIELDS[:7], 9: _HAMI_FIELDS}
VOLCANO_FORMS = {5: _VOLCANO_FIELDS[:5], 6: _VOLCANO_FIELDS}
_MIG_ID = re.compile(r"(.+)\[(?:.*-)?([0-9]{1,3})\]")


class Card(Struct, gc=False):
    """The JSON form leaves zero values out: no `index` is 0, and no `health` is unhealthy."""

    id: str
    index: int | None = 0
    count: int = 0
    devmem: int = 0
    devcore: int = 0
    type: str = ""
    mode: str = ""
    health: bool = False


class Share(Struct, frozen=True, gc=False):
    """What one container has of one card."""

    card: str
    memory: int | None  # None in a record that is cut short
    cores: int | None
    mig_slot: int | None = None


class _Placement(Struct):
    start: int = 0
    size: int = 1


class _MigInstance(Struct):
    card: str = msgspec.field(name="gpuUUID")
    placement: _Placement = msgspec.field(default_factory=_Placement)


def register(text: str, forms: dict[int, tuple[str, ...]]) -> list[Card]:
    text = text.strip()
    try:
        if text.startswith("[") or text == "null":
            cards = msgspec.json.decode(text, type=list[Card] | None) or []
        else:
            cards = [_comma_card(entry.split(","), forms) for entry in text.split(":") if entry]
    except (msgspec.DecodeError, RecursionError):
        raise ValueError("is not a list of cards") from None
    for card in cards:
        card.id = device_id(card.id)
        if not card.id or min(card.count, card.devmem, card.devcore) < 0:
            raise ValueError("has a card with no id or a negative size")
    if len({card.id for card in cards}) < len(cards):
        raise ValueError("lists one card twice")
    return cards


def whole_cards(text: str, forms: dict[int, tuple[str, ...]]) -> list[Card]:
    """Those before the last record of a register that is cut short."""
    try:
        return register(text.rpartition("}")[0] + "}]" if text.startswith("[") else text.rpartition(":")[0], forms)
    except ValueError:
        return []


def _comma_card(values: list[str], forms: dict[int, tuple[str, ...]]) -> Card:
    names = forms.get(min(len(values), max(forms)))
    if not names:
        raise ValueError(f"has a card of {len(values)} fields")
    return msgspec.convert({"index": None} | dict(zip(names, values, strict=False)), Card, strict=False)


def allocation(text: str) -> list[list[Share]]:
    """The shares of each container. HAMi ends each container with `;`, and Volcano only separates them."""
    return [list(_shares(entry)) for entry in text.strip().removesuffix(";").split(";")]


def _shares(entry: str) -> Iterator[Share]:
    for record in entry.split(":"):
        identifier, *fields = record.split(",")
        if not identifier.strip():
            continue  # older releases write `,,0,0` for a container with no card
        if not fields:
            raise ValueError("is not a list of allocations")
        mig = _MIG_ID.fullmatch(identifier) if identifier.endswith("]") else None
        sizes = [int(field) for field in fields[1:3] if field.isdecimal() and len(field) < 19]
        memory, cores = sizes if len(sizes) == 2 else (None, None)
        yield Share(device_id(mig[1] if mig else identifier), memory, cores, int(mig[2]) if mig else None)


def mig_slots(text: str) -> dict[str, set[int]]:
    """From HAMi 2.10: the memory slices that a pod's instances take on each card."""
    try:
        instances = msgspec.json.decode(text, type=list[_MigInstance])
    except (msgspec.DecodeError, RecursionError):
        raise ValueError("is not a list of MIG instances") from None
    slots: dict[str, set[int]] = {}
    for instance in instances:
        start, size = instance.placement.start, instance.placement.size
        if not 0 <= start < start + size <= 64:
            raise ValueError("has an impossible MIG placement")
        slots.setdefault(device_id(instance.card), set()).update(range(start, start + size))
    return slots


def unix_time(text: str) -> float | None:
    return float(text) if text.isdecimal() and len(text) <= 10 else None

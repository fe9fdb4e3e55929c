"""Everything that the sources say of one physical host."""

from gpudrift.inventory.book import Book
from gpudrift.inventory.hardware import NO_HARDWARE, Hardware
from gpudrift.inventory.seats import Seating, seat_book
from gpudrift.inventory.source import Extent, Source
from gpudrift.model.facts import Topic
from gpudrift.model.hardware import Guest, Holder, Use
from gpudrift.model.ledger import Host, Owner
from gpudrift.model.signs import Binding, Clue, Layout


class Machine:
    __slots__ = ("_seatings", "bindings", "books", "clues", "guests", "hardware", "hosts", "layouts", "name", "names")

    def __init__(self, name: str) -> None:
        self.name = name
        self.names: dict[Source, str] = {}  # what each source that knows it calls it
        self.hosts: dict[str, Host] = {}  # by source name
        self.books: list[Book] = []
        self.hardware: Hardware = NO_HARDWARE
        self.guests: tuple[Guest, ...] = ()
        self.layouts: tuple[Layout, ...] = ()
        self.bindings: tuple[Binding, ...] = ()
        self.clues: tuple[Clue, ...] = ()
        self._seatings: dict[Book, Seating] = {}

    def witness(self, topic: Topic, vendor: str | None = None) -> Source | None:
        """A source whose answer on this hardware topic is whole."""
        for source, name in self.names.items():
            if source.extent(topic, name, vendor) is Extent.WHOLE:
                return source
        return None

    def name_in(self, source_name: str) -> str:
        return next((name for source, name in self.names.items() if source.name == source_name), self.name)

    def seating(self, book: Book) -> Seating:
        if book not in self._seatings:
            self._seatings[book] = seat_book(book, self.hardware, self.bindings)
        return self._seatings[book]

    def owner_of(self, holder: Holder) -> tuple[Source, Owner] | None:
        for source in self.names:
            if owner := source.owner_of(holder):
                return source, owner
        return None

    def chain(self, use: Use) -> tuple[str, ...]:
        """Whose a process is, innermost first."""
        labels: list[str] = []
        for holder in use.holders:
            if found := self.owner_of(holder):
                source, owner = found
                labels += [each.label for each in (owner, *source.ancestors(owner))]
            else:
                labels.append(holder_label(holder))
        return tuple(labels)


def holder_label(holder: Holder) -> str:
    name = holder.name or (holder.id[:12] if holder.kind == "container" else holder.id)
    return f"{'VM' if holder.kind == 'vm' else holder.kind} {name}"

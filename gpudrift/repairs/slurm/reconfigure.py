"""`scontrol reconfigure`, which rebuilds every node's GPU counter from the jobs."""

from collections.abc import Iterator

from gpudrift.collectors.slurm.pools import POOL
from gpudrift.inventory.book import Book, units
from gpudrift.inventory.join import Inventory
from gpudrift.inventory.views import use_label
from gpudrift.model.facts import Topic
from gpudrift.model.findings import Finding
from gpudrift.model.text import count, listing
from gpudrift.repairs.action import Context, Effect
from gpudrift.repairs.plan import Change, Guard, Plan, Step, guard
from gpudrift.repairs.slurm.access import ScontrolAction, can_run, commands_of, damaged_hosts
from gpudrift.repairs.slurm.reload import EDITED_FILES, UNCHECKED_CONFIG, Reload, preview

BUSY_GPUS = "busy-gpus"

_COMMAND = ("scontrol", "reconfigure")
_NOT_PREVIEWED = Reload(warnings=("Whether slurm.conf was edited, and which partitions would change, is not known.",))


class Reconfigure(ScontrolAction):
    name = "slurm-reconfigure"
    title = "Reconfigure Slurm, which clears every leaked GPU"
    effect = Effect.RELEASE
    needs = (Topic.OFFERS, Topic.CLAIMS, Topic.OWNERS)
    overrides = (UNCHECKED_CONFIG, EDITED_FILES, BUSY_GPUS)

    def fits(self, finding: Finding, inventory: Inventory) -> bool:
        return finding.rule == "leaked-allocation" and finding.host not in damaged_hosts(inventory, finding.source)

    def plan(self, context: Context) -> Plan:
        inventory, commands = context.snapshot.inventory, commands_of(context)
        facts, damaged = inventory.facts[context.source], damaged_hosts(inventory, context.source)
        books = [book for offer in facts.offers if offer.used for book in inventory.books(context.source, offer.host)]
        leaking = [book for book in books if book.host_name not in damaged and _leaked(book)]
        here = sum(_leaked(book) or 0 for book in leaking if book.host_name == context.host)
        reload = preview(commands, context.deadline()) if can_run(context) else _NOT_PREVIEWED
        freed = count(sum(_leaked(book) or 0 for book in leaking), "leaked GPU")
        stays = f"A damaged job still runs on {listing(sorted(filter(None, damaged)))}: its GPUs leak when it ends."
        return Plan(
            steps=(Step("Have the controller load its configuration again", commands.shown(_COMMAND)),),
            changes=(Change(f"GPU counter of {context.host}", {"leaked": here}, {"leaked": 0}), *reload.changes),
            guards=(*reload.guards, _vacant(context, leaking)),
            target=facts.identity or context.source,
            affected=(
                f"Waiting jobs can take {freed} on {listing(book.host_name for book in leaking) or context.host}",
                "The whole cluster: scheduling pauses for a moment, and running jobs go on",
            ),
            holds="The GPUs stay free, but whatever made them leak can do so again",
            warnings=(
                *reload.warnings,
                "Node weights and other settings changed with scontrol return to slurm.conf's. Drains are kept.",
                *([stays] if damaged else []),
            ),
        )

    def apply(self, context: Context, plan: Plan) -> None:
        commands_of(context).text(_COMMAND, context.deadline())

    def in_effect(self, plan: Plan, inventory: Inventory) -> bool | None:
        books = inventory.books(plan.source, plan.hosts[0])
        if not books or plan.hosts[0] in damaged_hosts(inventory, plan.source):
            return None
        leaked = _leaked(books[0]) if books[0].whole(*self.needs) else None
        return None if leaked is None else not leaked


def _leaked(book: Book) -> int | None:
    offer = book.offers.get(POOL)
    if offer is None or offer.used is None or not book.up:
        return None
    return max(0, offer.used - units(book.claims_on(offer)))


def _vacant(context: Context, leaking: list[Book]) -> Guard:
    """One call frees the leaks of every node, so a process on any of them counts."""
    users = [user for book in leaking for user in _strangers(context, book)]
    failed = f"GPUs that it would free may be in use: {listing(users)}"
    return guard("vacant", not users, "no process was seen on the leaked GPUs", failed, BUSY_GPUS)


def _strangers(context: Context, book: Book) -> Iterator[str]:
    machine = context.snapshot.inventory.machine(book.host_name, context.source)
    if machine is None or not machine.hardware.in_use:
        return
    seating = machine.seating(book)
    for key, use in machine.hardware.uses():
        if use.resident:
            continue
        if seats := seating.seats_for(machine.hardware.lineage(key)):
            on_leak = any(seat.counted and not seat.claims for seat in seats)
        else:  # which card a slot is cannot be told, so only a process of a job with GPUs is surely elsewhere
            owners = filter(None, map(book.source.owner_of, use.holders))
            on_leak = bool(seating.pools) and not any(map(book.claims_of, owners))
        if on_leak:
            yield f"{use_label(machine, use)} on {book.host_name}"

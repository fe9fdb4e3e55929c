"""Which fences are ours, for sources that have no field in which to say so."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from gpudrift.model.errors import InputError
from gpudrift.model.facts import Facts
from gpudrift.model.ledger import Fence, FencedBy
from gpudrift.model.reading import Kind, Reading
from gpudrift.repairs import trail
from gpudrift.repairs.action import Action, Effect
from gpudrift.repairs.catalogue import actions_of
from gpudrift.repairs.plan import Attempt, Change, Outcome


def our_fences(
    attempts: Sequence[Attempt], source: str, kind: Kind, cluster: str | None
) -> dict[str, tuple[Action, Attempt, Change]]:
    """By record: those that the trail shows we set and have not lifted."""
    fences: dict[str, tuple[Action, Attempt, Change]] = {}
    for attempt in attempts:
        plan = attempt.plan
        if attempt.outcome.wrote and (plan.source, plan.cluster) == (source, cluster):
            action = actions_of(kind).get(plan.action)
            for change in plan.changes:
                if action and action.effect is Effect.FENCE:
                    fences[change.record] = action, attempt, change
                elif action and action.effect is Effect.UNFENCE and attempt.outcome is Outcome.VERIFIED:
                    fences.pop(change.record, None)
    return fences


def mark_our_fences(folder: Path, reading: Reading, facts: Facts) -> None:
    fenced = [position for position, offer in enumerate(facts.offers) if offer.fence]
    try:
        attempts = trail.read(folder).attempts if fenced else ()
    except InputError:
        return  # the run warns of an unreadable trail elsewhere
    for action, attempt, change in our_fences(attempts, reading.name, reading.kind, facts.identity).values():
        for position in fenced:
            if action.set_fence(change, facts.offers[position]):
                fence = Fence(FencedBy.US, f"gpudrift repair {attempt.id}, by {attempt.user}", attempt.at)
                facts.offers[position] = replace(facts.offers[position], fence=fence)
    # Where some of a host's fences are ours, their being everywhere says nothing of the others.
    ours = {offer.host for offer in facts.offers if offer.fence and offer.fence.by is FencedBy.US}
    for position in fenced:
        offer = facts.offers[position]
        if offer.fence and offer.fence.presumed and offer.host in ours:
            facts.offers[position] = replace(offer, fence=Fence(FencedBy.PERSON, offer.fence.reason))

"""The one place that writes to a source."""

import secrets
import socket
import time
from collections.abc import Callable

from msgspec.structs import replace

from gpudrift.inventory.snapshot import Snapshot
from gpudrift.model.errors import InputError, SourceError
from gpudrift.model.text import listing
from gpudrift.repairs import trail
from gpudrift.repairs.action import Action, Conflict, Effect
from gpudrift.repairs.catalogue import actions_of
from gpudrift.repairs.lock import Locked, locked
from gpudrift.repairs.plan import Attempt, Guard, GuardStatus, Outcome, Plan
from gpudrift.repairs.planner import Planner, Sources
from gpudrift.repairs.settings import RepairSettings
from gpudrift.state.folder import StateFolder, account, person

Say = Callable[[str], None]

# A source can take a moment to show a write.
_VERIFY_GAPS = (0, 1, 2, 4)


class _Refusal(Exception):
    def __init__(self, guard: str, says: str) -> None:
        self.guard = Guard(guard, GuardStatus.FAILED, says)


class Executor(Planner):
    def __init__(
        self, sources: Sources, settings: RepairSettings, state: StateFolder, allowed: bool, settle: float | None
    ) -> None:
        super().__init__(sources, settings, state, allowed)
        self._settle = settle

    def apply(
        self, snapshot: Snapshot, plan: Plan, confirm: str | None, say: Say = lambda _: None, expect: str | None = None
    ) -> Attempt:
        """Applies a plan made from this snapshot, if every guard still holds. `expect` is an earlier plan's digest."""
        attempt = Attempt(plan=plan, outcome=Outcome.RUNNING, at=time.time(), user=person(), account=account())
        if snapshot.origin != "live":
            return _refused(attempt, self.plan(snapshot, plan.order).refusals[0])
        attempt = replace(attempt, id=secrets.token_hex(4))
        try:
            if plan.refusals:
                return self._close(_refused(attempt, plan.refusals[0]))
            if confirm != plan.target:
                raise _Refusal("target", f"the confirmation must be exactly {plan.target}")
            if expect not in (None, plan.digest):
                raise _Refusal("fresh", "the facts have changed since that plan was shown: look at the new one")
            with locked(self.state.path, f"{attempt.id} by {attempt.user} on {socket.gethostname()}"):
                return self._close(self._run(snapshot, attempt, say))
        except _Refusal as refusal:
            return self._close(_refused(attempt, refusal.guard))
        except Locked as holder:
            return self._close(_refused(attempt, Guard("lock", GuardStatus.FAILED, f"repair {holder} is running")))
        except OSError as error:
            says = f"cannot take the lock in {self.state.path}: {error.strerror}"
            return self._close(_refused(attempt, Guard("lock", GuardStatus.FAILED, says)))

    def _run(self, snapshot: Snapshot, attempt: Attempt, say: Say) -> Attempt:
        shown = attempt.plan
        action = actions_of(snapshot.inventory.sources[shown.source].kind)[shown.action]
        attempt = replace(attempt, settle=self._wait(action, shown, say))
        say(f"Reading {shown.source} again")
        try:
            snapshot = self.sources.look_again(snapshot, shown.source, shown.hosts)
            action, context, plan = self.prepare(snapshot, shown.order)
        except InputError as error:
            raise _Refusal("fresh", f"the facts have changed: {error}") from None
        if plan.refusals:
            return _refused(replace(attempt, plan=plan), plan.refusals[0])
        if plan.digest != shown.digest or plan.target != shown.target:
            raise _Refusal("fresh", f"the facts have changed since the plan was made: {_difference(shown, plan)}")
        attempt = replace(attempt, plan=plan)
        if not plan.changes:
            return replace(attempt, outcome=Outcome.UNCHANGED, message=next(iter(plan.warnings), None))
        try:
            trail.append(self.state.path, attempt)
        except OSError as error:
            raise _Refusal("audit", f"cannot write the audit trail in {self.state.path}: {error.strerror}") from None

        # From here on something may have been written, so nothing may be reported as a refusal by accident.
        say(f"Applying {plan.action}")
        try:
            action.apply(context, plan)
        except Conflict as conflict:
            return _refused(attempt, Guard("compare-and-set", GuardStatus.FAILED, conflict.cause))
        except Exception as error:
            return replace(attempt, outcome=Outcome.FAILED, message=_describe(error))
        try:
            say("Verifying")
            outcome, message = self._verify(snapshot, action, plan)
        except Exception as error:
            outcome, message = Outcome.UNKNOWN, _describe(error)
        return replace(attempt, outcome=outcome, message=message)

    def _wait(self, action: Action, plan: Plan, say: Say) -> float | None:
        """Lets the source put it right by itself first. Returns --settle where that shortened the wait."""
        if action.effect is not Effect.RELEASE or plan.order.undoes:
            return None
        shortened = self._settle if self._settle is not None and self._settle < action.cycle else None
        left = (action.cycle if shortened is None else shortened) - max(0, time.time() - (plan.read_at or time.time()))
        if left > 0:
            say(f"Waiting {left:.0f} s, in case {plan.source} puts this right by itself")
            time.sleep(left)
        return shortened

    def _verify(self, snapshot: Snapshot, action: Action, plan: Plan) -> tuple[Outcome, str | None]:
        for gap in _VERIFY_GAPS:
            time.sleep(gap)
            snapshot = self.sources.look_again(snapshot, plan.source, plan.hosts)
            facts = snapshot.inventory.facts[plan.source]
            if result := (None if facts.failed else action.in_effect(plan, snapshot.inventory)):
                return Outcome.VERIFIED, f"{plan.source} was read again and shows the change"
        if result is False:
            return Outcome.NOT_FIXED, f"the write was accepted, but {plan.source} does not show it"
        cause = f": {facts.problems[0].cause}" if facts.problems else ""
        return Outcome.UNKNOWN, f"the write was accepted, but its result could not be read{cause}"

    def _close(self, attempt: Attempt) -> Attempt:
        try:
            trail.append(self.state.path, attempt)
        except OSError as error:
            if "audit trail" not in (attempt.message or ""):
                lost = f"this could not be added to the audit trail: {error.strerror}"
                return replace(attempt, message="; ".join(filter(None, (attempt.message, lost))))
        return attempt


def _refused(attempt: Attempt, refusal: Guard) -> Attempt:
    plan = attempt.plan
    plan = plan if refusal in plan.guards else replace(plan, guards=(*plan.guards, refusal))
    return replace(attempt, plan=plan, outcome=Outcome.REFUSED, message=refusal.says)


def _difference(before: Plan, after: Plan) -> str:
    if before.cluster != after.cluster:
        return f"the source is now {after.cluster}"
    states = [{c.record: (c.old, c.new, c.version) for c in plan.changes} for plan in (before, after)]
    return listing(record for record in states[0] | states[1] if states[0].get(record) != states[1].get(record))


def _describe(error: Exception) -> str:
    if isinstance(error, SourceError):
        return " ".join(filter(None, (f"{error.cause.rstrip('.')}.", error.fix)))
    return f"gpudrift itself failed with {type(error).__name__}: check the source"  # its text may hold a secret

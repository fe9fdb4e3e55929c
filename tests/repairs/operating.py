"""Runs repairs on a lab as an operator would. Each call is a run of its own."""

from gpudrift.engine.selection import Selection
from gpudrift.engine.session import Session
from gpudrift.repairs.plan import Order
from tests.harness import gpudrift_json
from tests.repairs.guarded import plan_for


class Operator:
    def __init__(self, config):
        self.config = config

    def session(self):
        return Session(Selection(config=str(self.config), settle=0))

    def look(self):
        with self.session() as session:
            return session.collect()

    def finding(self, rule, host=None):
        [finding] = (each for each in self.look().findings if each.rule == rule and host in (None, each.host))
        return finding

    def apply(self, order, meanwhile=lambda: None):
        """`meanwhile` changes the world between the plan and its application."""
        with self.session() as session:
            snapshot, executor = session.collect(), session.executor()
            plan = plan_for(executor, snapshot, order)
            meanwhile()
            return executor.apply(snapshot, plan, plan.target)

    def verified(self, order):
        attempt = self.apply(order)
        assert attempt.outcome == "verified", attempt
        return attempt

    def undo(self, attempt):
        return self.verified(Order(undoes=attempt.id))

    def refusals(self, order, meanwhile=lambda: None):
        """What each guard that refuses the order says, by name."""
        attempt = self.apply(order, meanwhile)
        assert attempt.outcome == "refused", attempt
        return {guard.name: guard.says for guard in attempt.plan.refusals}

    def on_the_command_line(self, order, target):
        """Applies a finding's repair or an undo through the real command, and returns the verified attempt's id."""
        words = ["undo", order.undoes] if order.undoes else ["repair", order.finding, "--action", order.action]
        words += [word for hazard in order.overrides for word in ("--override", hazard)]
        code, done = gpudrift_json(*words, "--config", self.config, "--settle", "0", "--apply", "--confirm", target)
        assert (code, done["outcome"]) == (0, "verified"), done
        return done["id"]

import pytest

from gpudrift.engine.selection import Selection
from gpudrift.engine.session import Session
from gpudrift.repairs.plan import Order
from tests.lab.cloudstack_api import management
from tests.lab.cloudstack_kvm import kvm
from tests.lab.mariadb import cloud, mariadb
from tests.repairs.guarded import plan_for

__all__ = ["cloud", "kvm", "management", "mariadb"]


class Operator:
    """Each step is a run of its own, as on the command line."""

    def __init__(self, config):
        self.config = config

    def use(self, *tables):
        self.config.write_text("settle = 0\n" + "\n".join(tables))
        return self

    def session(self):
        return Session(Selection(config=str(self.config), settle=0))

    def look(self):
        with self.session() as session:
            return session.collect()

    def alarms(self):
        return [(finding.rule, finding.gpus) for finding in self.look().findings if finding.severity != "info"]

    def order(self, action, rule, **more):
        [finding] = (finding for finding in self.look().findings if finding.rule == rule)
        return Order(action=f"cloudstack-{action}", finding=finding.id, **more)

    def apply(self, order, meanwhile=lambda: None):
        with self.session() as session:
            snapshot, executor = session.collect(), session.executor()
            plan = plan_for(executor, snapshot, order)
            meanwhile()
            return executor.apply(snapshot, plan, plan.target)

    def refusals(self, order, meanwhile=lambda: None):
        """The guards that refuse the order, by name."""
        attempt = self.apply(order, meanwhile)
        assert attempt.outcome == "refused", attempt
        return {guard.name: guard.says for guard in attempt.plan.refusals}

    def verified(self, order):
        attempt = self.apply(order)
        assert attempt.outcome == "verified", attempt
        return attempt


@pytest.fixture
def operator(tmp_path, cloud, kvm):
    """With the database account that may write, and the host's probe."""
    return Operator(tmp_path / "config.toml").use(cloud.config("repairer"), kvm.table())

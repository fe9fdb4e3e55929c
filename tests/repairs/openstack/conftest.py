import pytest

from gpudrift.repairs.plan import Order
from tests.lab.openstack.fixtures import cloud, site
from tests.repairs.guarded import plan_for

__all__ = ["cloud", "operator", "site"]


class Operator:
    """Each call is a run of its own, as from the command line."""

    def __init__(self, site):
        self.site = site

    def finding(self, rule, host):
        (finding,) = [each for each in self.site.report().findings if (each.rule, each.host) == (rule, host)]
        return finding

    def order(self, rule, host, action, **more):
        return Order(action=action, finding=self.finding(rule, host).id, **more)

    def apply(self, order, meanwhile=lambda: None):
        with self.site.session() as session:
            snapshot, executor = session.collect(), session.executor()
            plan = plan_for(executor, snapshot, order)
            meanwhile()
            return executor.apply(snapshot, plan, plan.target)

    def verified(self, order):
        attempt = self.apply(order)
        assert attempt.outcome == "verified", attempt.message
        return attempt

    def undo(self, attempt):
        return self.verified(Order(undoes=attempt.id))

    def refused(self, order, by, meanwhile=lambda: None):
        before = self.site.cloud.writes()
        attempt = self.apply(order, meanwhile)
        assert (attempt.outcome, [each.name for each in attempt.plan.refusals]) == ("refused", [by]), attempt.message
        assert self.site.cloud.writes() == before
        return attempt


@pytest.fixture
def operator(site):
    return Operator(site)

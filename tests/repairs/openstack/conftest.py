import pytest

from gpudrift.repairs.plan import Order
from tests.lab.openstack.configuration import HOSTS
from tests.lab.openstack.fixtures import cloud, site
from tests.repairs.operating import Operator

__all__ = ["cloud", "site"]


class OpenStackOperator(Operator):
    def __init__(self, site):
        super().__init__(site.config)
        self.site = site

    def order(self, rule, host, action, **more):
        return Order(action=action, finding=self.finding(rule, host).id, **more)

    def ghost_order(self, address, action="placement-fence"):
        """For a passthrough card of the first host that the probe no longer finds on the bus."""
        (self.site.probe(HOSTS[0]).root / "sys/bus/pci/devices" / address).unlink()
        return self.order("ghost-device", HOSTS[0], action)

    def refused(self, order, by, meanwhile=lambda: None):
        before = self.site.cloud.writes()
        attempt = self.apply(order, meanwhile)
        assert (attempt.outcome, [each.name for each in attempt.plan.refusals]) == ("refused", [by]), attempt.message
        assert self.site.cloud.writes() == before
        return attempt


@pytest.fixture
def operator(site):
    return OpenStackOperator(site)

import pytest

from gpudrift.repairs.plan import Order
from tests.lab.cloudstack_api import management
from tests.lab.cloudstack_kvm import kvm
from tests.lab.mariadb import cloud, mariadb
from tests.repairs.operating import Operator

__all__ = ["cloud", "kvm", "management", "mariadb"]


class CloudStackOperator(Operator):
    def use(self, *tables):
        self.config.write_text("settle = 0\n" + "\n".join(tables))
        return self

    def alarms(self):
        return [(finding.rule, finding.gpus) for finding in self.look().findings if finding.severity != "info"]

    def order(self, action, rule, **more):
        return Order(action=f"cloudstack-{action}", finding=self.finding(rule).id, **more)


@pytest.fixture
def operator(tmp_path, cloud, kvm):
    """With the database account that may write, and the host's probe."""
    return CloudStackOperator(tmp_path / "config.toml").use(cloud.config("repairer"), kvm.table())

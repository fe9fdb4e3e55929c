import pytest

from gpudrift.repairs.plan import Order
from tests.harness import gpudrift_json
from tests.lab.kubernetes import kube
from tests.lab.kubernetes_front import front_of
from tests.repairs.operating import Operator

__all__ = ["kube", "operator"]


class KubeOperator(Operator):
    """Has the roles of deploy/kubernetes."""

    def __init__(self, kube, front, config):
        super().__init__(config)
        self.kube, self.front = kube, front

    def order(self, rule, action, **more):
        return Order(action=action, finding=self.finding(rule).id, **more)

    def command(self, *words, confirm):
        """Through the real command, which must verify it."""
        code, result = gpudrift_json(*words, "--config", self.config, "--settle", 0, "--apply", "--confirm", confirm)
        assert (code, result["outcome"]) == (0, "verified"), result
        return result

    def refused(self, order, by, meanwhile=lambda: None):
        """Without so much as a dry run."""
        before = self.kube.writes()
        attempt = self.apply(order, meanwhile)
        assert (attempt.outcome, [each.name for each in attempt.plan.refusals]) == ("refused", [by]), attempt.message
        assert self.kube.writes() == before
        return attempt

    def at_the_write(self, change, number=1):
        """Changes the cluster after every check and dry run, just before that write reaches the server."""
        writes = []

        def intercept(request):
            if request.command in ("PATCH", "DELETE") and "dryRun" not in f"{request.path}{request.body}":
                writes.append(request.path)
                if len(writes) == number:
                    change()

        self.front.intercept = intercept

    def loses_the_race(self, order, change):
        self.at_the_write(change)
        attempt = self.apply(order)
        assert (attempt.outcome, [each.name for each in attempt.plan.refusals]) == ("refused", ["compare-and-set"])


@pytest.fixture
def operator(kube, tmp_path):
    with front_of(kube) as front:
        yield KubeOperator(kube, front, kube.config(tmp_path / "config.toml", "repairer", server=front.url))

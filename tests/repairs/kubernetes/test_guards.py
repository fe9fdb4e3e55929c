import pytest

from gpudrift.repairs.kubernetes.actions import ACTIONS
from tests.repairs.guarded import assert_guarded
from tests.repairs.kubernetes.incidents import BY_ACTION


@pytest.mark.parametrize("action", [action.name for action in ACTIONS])
def test_every_action_is_guarded_and_needs_the_repair_role(kube, operator, action):
    order = BY_ACTION[action](operator)
    assert order.action == action
    assert_guarded(operator.config, order, kube.writes)
    kube.config(operator.config, "reader")
    assert "deploy/kubernetes/repair.yaml" in operator.refused(order, "rights").message

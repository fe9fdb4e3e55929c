"""Each action against every shared guard, then applied and undone through the real command."""

import pytest

from gpudrift.repairs import trail
from gpudrift.repairs.openstack.actions import ACTIONS
from gpudrift.repairs.plan import Order
from tests.lab.openstack.configuration import A100, HOSTS, VGPU_CARDS
from tests.lab.openstack.fixtures import ON_THE_LAB
from tests.repairs.guarded import assert_guarded

pytestmark = ON_THE_LAB
HOST = HOSTS[0]


def missing_allocation(cloud, operator):
    cloud.allocate(cloud.boot("desk", "vgpu", HOST), {})
    operator.site.probe(HOST)
    return "free-but-in-use"


def orphan(cloud, operator):
    cloud.orphan({cloud.vgpu_provider(HOST, VGPU_CARDS[0]): {"VGPU": 1}, cloud.providers()[HOST]: {"VCPU": 2}})
    return "leaked-allocation"


def ghost(cloud, operator):
    operator.ghost_order(A100)
    return "ghost-device"


def fenced_by(action):
    def card_is_back(cloud, operator):
        operator.verified(operator.ghost_order(A100, action))
        operator.site.probe(HOST)
        return "withheld-device"

    return card_is_back


# Each brings about a finding that offers the action, and names its rule.
SCENES = {
    "placement-restore": missing_allocation,
    "placement-release": orphan,
    "placement-fence": ghost,
    "placement-unfence": fenced_by("placement-fence"),
    "nova-disable": ghost,
    "nova-enable": fenced_by("nova-disable"),
}


def records(cloud):
    """All that any of the actions writes."""
    service, holders = cloud.service(HOST), {}
    for provider in (uuid for name, uuid in cloud.providers().items() if name.startswith(HOST)):
        held = cloud.get("placement", f"/resource_providers/{provider}/allocations")["allocations"]
        holders[provider] = {consumer: share["resources"] for consumer, share in held.items()}
    return service["status"], service["disabled_reason"], holders, cloud.inventory(cloud.pci_provider(HOST, A100))


@pytest.mark.parametrize("action", [action.name for action in ACTIONS])
def test_it_is_guarded_applied_and_undone(cloud, operator, home, action):
    order = operator.order(SCENES[action](cloud, operator), HOST, action)
    before = records(cloud)
    # Only a live run knows from the trail whose a reservation is, so from files it can be planned only as an undo.
    fence = trail.read(home / "state").attempts[-1] if action == "placement-unfence" else None
    assert_guarded(operator.config, Order(undoes=fence.id) if fence else order, cloud.writes)
    attempt = operator.on_the_command_line(order, HOST)
    assert records(cloud) != before
    frees_a_card_in_use = action == "placement-restore"
    if frees_a_card_in_use:
        operator.refused(Order(undoes=attempt), "vacant")
    operator.on_the_command_line(Order(undoes=attempt, overrides=("in-use",) * frees_a_card_in_use), HOST)
    assert records(cloud) == before
    kept = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert action.encode() in kept and b"CANARY" not in kept and b"gAAAA" not in kept

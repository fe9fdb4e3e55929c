import pytest

from gpudrift.repairs.plan import Order
from tests.harness import gpudrift_json
from tests.lab.openstack.configuration import A100, H100, HOSTS, VGPU_CARDS
from tests.lab.openstack.proxy import proxy
from tests.lab.servers import wait_until
from tests.repairs.guarded import assert_guarded

GPU01, GPU02 = HOSTS
DISABLE = Order(action="nova-disable", host=GPU01, reason="bad fan")
ENABLE = Order(action="nova-enable", host=GPU01)


def state(cloud):
    service = cloud.service(GPU01)
    return service["status"], service["disabled_reason"]


def ghost_order(operator, address):
    """A passthrough card that the probe no longer finds on the bus."""
    (operator.site.probe(GPU01).root / "sys/bus/pci/devices" / address).unlink()
    return operator.order("ghost-device", GPU01, "placement-fence")


def test_disable_and_enable_and_their_undo(cloud, site, operator):
    assert_guarded(site.config, DISABLE, cloud.writes)
    operator.undo(operator.verified(DISABLE))
    assert state(cloud) == ("enabled", None)

    arguments = ("gpu01", "--reason", "bad fan", "--apply", "--confirm", "gpu01", "--config", site.config)
    assert gpudrift_json("fence", *arguments)[0] == 0
    assert state(cloud) == ("disabled", "gpudrift: bad fan")
    assert operator.finding("withheld-device", GPU01).actions == ("nova-enable",)
    assert_guarded(site.config, ENABLE, cloud.writes)
    enabled = operator.verified(ENABLE)
    assert state(cloud) == ("enabled", None)
    operator.undo(enabled)
    assert state(cloud) == ("disabled", "gpudrift: bad fan")


def test_someone_elses_reason_survives(cloud, operator):
    def disable():
        cloud.set_service(GPU01, status="disabled", disabled_reason="firmware")

    operator.refused(DISABLE, "fresh", meanwhile=disable)
    assert operator.apply(DISABLE).outcome == "unchanged"
    operator.refused(ENABLE, "ours")
    assert state(cloud) == ("disabled", "firmware")


def test_a_reason_set_just_before_the_write_survives(cloud, site, operator):
    def disable_first(exchange):
        if "host=" in exchange.path:
            cloud.set_service(GPU01, status="disabled", disabled_reason="firmware")

    with proxy(cloud.services.urls["compute"]) as nova:
        nova.interfere = disable_first
        site.configure(compute_endpoint_override=nova.url)
        operator.refused(DISABLE, "compare-and-set")


def test_a_host_can_be_fenced_while_the_servers_cannot_be_listed(cloud, site, operator):
    with proxy(cloud.services.urls["compute"]) as nova:
        nova.interfere = lambda exchange: "/servers" in exchange.path and exchange.answer(500, b"")
        site.configure(compute_endpoint_override=nova.url)
        operator.verified(DISABLE)
    assert state(cloud) == ("disabled", "gpudrift: bad fan")


def test_a_passthrough_provider_is_reserved_and_returned(cloud, site, operator):
    provider, order = cloud.pci_provider(GPU01, A100), ghost_order(operator, A100)
    before = cloud.inventory(provider)
    assert_guarded(site.config, order, cloud.writes)
    fenced = operator.verified(order)
    assert cloud.inventory(provider) == before | {"reserved": 1}
    cloud.boot("turned-away", "a100", GPU01, ends_as="ERROR")
    operator.undo(fenced)
    assert cloud.inventory(provider) == before

    operator.verified(order)
    site.probe(GPU01)
    unfence = operator.order("withheld-device", GPU01, "placement-unfence")
    assert_guarded(site.config, unfence, cloud.writes)
    operator.verified(unfence)
    assert cloud.inventory(provider) == before


def test_a_provider_whose_generation_moved_is_not_reserved(cloud, operator):
    provider = cloud.pci_provider(GPU01, A100)
    operator.refused(ghost_order(operator, A100), "fresh", lambda: cloud.change_inventory(provider, step_size=1))


@pytest.mark.parametrize(("address", "override"), [(A100, "provider-changed"), (H100, None)])
def test_a_reservation_made_again_by_someone_else_is_not_lifted(cloud, operator, address, override):
    fenced = operator.verified(ghost_order(operator, address))
    for reserved in (0, 1):
        cloud.change_inventory(cloud.pci_provider(GPU01, address), reserved=reserved)
    assert operator.refused(Order(undoes=fenced.id), "ours").plan.refusals[0].override == override


def test_a_fence_that_nova_resets_is_flagged_by_a_later_run(cloud, site, operator):
    provider = cloud.vgpu_provider(GPU01, VGPU_CARDS[0])
    with cloud.card_pulled(GPU01, VGPU_CARDS[0]):
        site.probe(GPU01)
        fenced = operator.verified(operator.order("ghost-device", GPU01, "placement-fence"))
        assert "Only while the card is missing" in fenced.plan.holds
        assert site.report().warnings == ()
    wait_until(lambda: not cloud.inventory(provider)["reserved"], "Nova to reset the reservation")
    site.probe(GPU01)
    (warning,) = site.report().warnings
    assert fenced.id in warning and "undone" in warning

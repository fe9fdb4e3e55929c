import pytest

from gpudrift.model.facts import Topic
from gpudrift.model.hardware import Device, DeviceKind, MdevType
from gpudrift.model.signs import Layout
from tests.facts import (
    PROOF,
    address,
    card,
    claim,
    cloud,
    domain,
    down,
    found,
    hardware,
    hypervisor,
    kube,
    ledger,
    mdev,
    mig,
    on_bus,
    only,
    pool,
    row,
    shared,
    snapshot,
    uuid,
    vm,
)


def configured(profile, device=None, **fields):
    return Layout("n1", DeviceKind.MDEV, PROOF, "nova.conf", device, profile, **fields)


def placement(*records):
    return cloud(*records, name="Placement vGPU")


def test_a_vgpu_type_that_was_changed_under_a_guest():
    old = mdev(0, 0, "nvidia-232")
    source = placement(row(0, capacity=4, mediated=True), vm("a"), claim("a", 0))
    finding = only(source, hypervisor(on_bus(0), old, configured("nvidia-231"), *domain("a", old.uuid)))
    assert (finding.rule, finding.cause.id) == ("layout-mismatch", "nova-vgpu-type-changed")
    assert all(word in finding.summary for word in ("nvidia-231", "nvidia-232", "VM a"))


def test_different_types_on_different_cards():
    layouts = configured("a"), configured("b", address(1))
    assert found(hypervisor(mdev(0, 0, "a"), mdev(1, 1, "b"), *layouts)) == []


@pytest.mark.parametrize(
    ("total", "limit", "alarm"), [(8, None, False), (4, None, True), (9, None, True), (4, 4, False)]
)
def test_a_total_against_what_the_card_can_host(total, limit, alarm):
    seen = hypervisor(on_bus(0, mdev_types=(MdevType("t", 7),)), mdev(0, 0, "t"), configured("t", limit=limit))
    assert found(placement(row(0, capacity=total, mediated=True)), seen) == [("layout-mismatch", 1)][:alarm]


@pytest.mark.parametrize(("offered", "alarm"), [(3, True), (2, False)])
def test_more_vfs_offered_than_the_type_fits(offered, alarm):
    types = (MdevType("t", 1, most=2),)
    vfs = [Device("n1", PROOF, DeviceKind.VF, address(0, n), parent=address(0), mdev_types=types) for n in (1, 2, 3)]
    source = placement(*(row(n, address=vf.address, mediated=True) for n, vf in enumerate(vfs[:offered])))
    assert found(source, hypervisor(on_bus(0), *vfs, configured("t"))) == [("layout-mismatch", 1)][:alarm]


@pytest.mark.parametrize(("size", "alarm"), [(49152, True), (24576, False), (24000, False)])
def test_vfs_against_the_slices_given_out(size, alarm):
    source = kube(shared(0), Layout("n1", DeviceKind.VF, PROOF, "HAMi", address(0), memory_mib=24576))
    vf = Device("n1", PROOF, DeviceKind.VF, address(0, 1), parent=address(0), memory_mib=size)
    assert found(source, hardware(card(0, split=True), vf)) == [("layout-mismatch", 1)][:alarm]


def test_mig_mode_on_a_card_that_is_handed_out_whole():
    source = kube(shared(0), Layout("n1", DeviceKind.CARD, PROOF, "HAMi", uuid(0)))
    assert found(source, hardware(card(0, split=True))) == [("layout-mismatch", 1)]
    assert found(source, hardware(card(0, split=None))) == []


def test_fewer_mig_instances_than_advertised():
    seen = card(0, split=True), mig(0, 0), mig(0, 1), mig(0, 2)
    advertised = Layout("n1", DeviceKind.MIG, PROOF, "HAMi", profile="1g.10gb", count=4)
    for source in (ledger(pool(used=0, partitions=4)), kube(pool(kind=DeviceKind.MIG), advertised)):
        assert found(source, hardware(*seen)) == [("layout-mismatch", 1)]
        assert found(source, hardware(seen[0], whole=(Topic.CARDS,))) == []
        assert found(source, down("hardware")) == []


@pytest.mark.parametrize(("total", "alarm"), [(4, True), (6, False), (8, False), (16, True)])
def test_a_total_against_its_bounds_when_the_mdevs_were_not_listed(total, alarm):
    seen = hardware(on_bus(0, mdev_types=(MdevType("t", 6, most=8),)), configured("t"), whole=(Topic.BUS,))
    assert found(placement(row(0, capacity=total, mediated=True)), seen) == [("layout-mismatch", 1)][:alarm]


def test_a_card_that_does_not_offer_the_configured_type():
    source = placement(row(0, capacity=4, mediated=True))
    seen = hypervisor(on_bus(0, mdev_types=(MdevType("other", 4),)), configured("t"))
    assert found(source, seen) == [("layout-mismatch", 1)]
    assert found(source, hypervisor(on_bus(0), configured("t"))) == []


@pytest.mark.parametrize(
    ("devices", "model", "instances", "confidences"),
    [
        (2, "a100", 2, ["observed"]),
        (2, None, 0, ["suspected"]),
        (2, "small", 2, []),
        (2, "a100", 1, []),
        (3, None, 2, []),
        (1, "a100", 2, []),
    ],
    ids=["whole", "no instance", "instances by another name", "one instance", "counts instances", "left out"],
)
def test_a_counted_pool_with_a_card_that_is_split(devices, model, instances, confidences):
    seen = hardware(card(0, split=True), *(mig(0, number) for number in range(instances)), card(1))
    findings = snapshot(ledger(pool(devices, used=0, model=model)), seen).findings
    assert [(each.rule, each.confidence) for each in findings] == [("layout-mismatch", each) for each in confidences]


@pytest.mark.parametrize(("model", "expected"), [("1g.10gb", [("layout-mismatch", 1)]), ("a100_3g.39gb", [])])
def test_as_many_instances_of_another_profile(model, expected):
    source = ledger(pool(1, used=0, kind=DeviceKind.MIG, partitions=1, model=model))
    assert found(source, hardware(card(0, split=True), mig(0, 0, "3g.40gb"))) == expected


def test_a_pool_of_instances_that_registered_short_has_lost_no_card():
    assert found(ledger(pool(3, kind=DeviceKind.MIG, partitions=3, missing=1))) == [("layout-mismatch", 1)]

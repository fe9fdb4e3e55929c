import pytest

from gpudrift.model.facts import Topic
from gpudrift.model.ledger import Fence, FencedBy, OwnerState, Want
from gpudrift.model.signs import Wait, WaitKind
from tests.facts import (
    NOW,
    PROOF,
    address,
    card,
    cards,
    claim,
    cloud,
    domain,
    down,
    found,
    hardware,
    host,
    hypervisor,
    job,
    ledger,
    mdev,
    on_bus,
    only,
    pool,
    process,
    row,
    slots,
    vm,
)

IN_ORDER = cards(4, minors=(0, 1, 2, 3))
ONE_JOB = pool(used=1, used_slots=(0,)), job("7"), slots("7", 0)


@pytest.mark.parametrize("devices", [cards(4), IN_ORDER], ids=["by count", "by slot"])
@pytest.mark.parametrize("whose", ["job 41", "login 1200", "container abc"])
def test_a_process_on_a_free_gpu(devices, whose):
    finding = only(ledger(*ONE_JOB), hardware(*devices, process(0, "job 7"), process(2, whose)))
    assert (finding.rule, finding.devices, finding.confidence) == ("free-but-in-use", (address(2),), "observed")
    assert "pid 902" in finding.summary


def test_a_vm_on_free_rows_is_one_finding():
    source = cloud(row(0), row(1), vm("a", wants=(Want("", 2, "n1"),)))
    finding = only(source, hypervisor(on_bus(0), on_bus(1), *domain("a", address(0), address(1))))
    assert (finding.rule, finding.gpus) == ("free-but-in-use", 2)
    assert any("should hold 2 GPUs" in evidence.says for evidence in finding.evidence)


def test_a_job_on_more_gpus_than_it_holds_is_seen_by_count():
    finding = only(ledger(*ONE_JOB), hardware(*cards(4), *(process(number, "job 7") for number in range(3))))
    assert (finding.rule, finding.gpus) == ("free-but-in-use", 2)
    assert "by count" in finding.summary


def test_a_process_whose_owner_is_unknown_is_only_suspected():
    assert only(ledger(pool(used=0)), hardware(*cards(4), process(1))).confidence == "suspected"


@pytest.mark.parametrize("devices", [cards(4), IN_ORDER], ids=["by count", "by slot"])
@pytest.mark.parametrize(
    ("more", "use"),
    [
        ([], process(2, "service nvidia-dcgm", resident=True)),
        ([job("8", OwnerState.TRANSITION)], process(2, "job 8")),
        ([job("8", OwnerState.WAITING)], process(2, "job 8")),
        ([job("8"), slots("8", 2, units=0, exclusive=False)], process(2, "job 8")),
        ([], process(2, "job 7", memory_mib=400)),
        ([host(fence=Fence(FencedBy.PERSON, "repairs"))], process(2, "job 41")),
    ],
    ids=["daemon", "completing", "just started", "shard", "small context", "drained"],
)
def test_harmless_processes(devices, more, use):
    assert found(ledger(*ONE_JOB, *more), hardware(*devices, process(0, "job 7"), use)) == []


def test_a_container_that_the_job_started():
    assert found(ledger(*ONE_JOB), hardware(*cards(4), process(3, "container abc"))) == []


def test_a_process_on_a_card_that_the_ledger_leaves_out():
    assert found(ledger(pool(2, used=0)), hardware(*cards(2), card(2, model="T400"), process(2, "login 5"))) == []


def test_a_vms_network_card_is_no_gpu():
    assert found(cloud(row(0), vm("a")), hypervisor(on_bus(0), *domain("a", address(9)))) == []


def test_a_stranger_on_one_vgpu_of_a_card_with_room():
    source = cloud(row(0, capacity=4, mediated=True), vm("a"), claim("a", 0))
    first, second = mdev(0, 0, "t"), mdev(0, 1, "t")
    seen = hypervisor(on_bus(0), first, second, *domain("a", first.uuid), *domain("b", second.uuid))
    assert found(source, seen) == [("free-but-in-use", 1)]


@pytest.mark.parametrize("devices", [cards(4), IN_ORDER], ids=["by count", "by slot"])
def test_a_hidden_job_may_hold_a_shard(devices):
    source = ledger(pool(used=0, used_slots=()), doubt=(Topic.CLAIMS, Topic.OWNERS))
    assert found(source, hardware(*devices, process(2, "job 41"))) == []


def test_with_either_source_down():
    assert found(down("slurm"), hardware(*cards(4), process(2, "job 41"))) == []
    assert found(ledger(pool(used=0)), down("hardware")) == []


@pytest.mark.parametrize("devices", [cards(4), IN_ORDER], ids=["by count", "by slot"])
@pytest.mark.parametrize(("listed", "seen"), [("40_1", "41"), ("7", "s8G5M22WGXB100")])
def test_a_job_that_the_ledger_lists_under_another_name(devices, listed, seen):
    records = pool(used=1, used_slots=(0,)), slots(listed, 0)
    host_sees = hardware(*devices, process(0, f"job {seen}"))
    assert found(ledger(*records, job(listed)), host_sees) == []
    assert found(ledger(*records, job(listed, aliases=("42", "s0000000000000"))), host_sees) != []


@pytest.mark.parametrize(("whose", "alarms"), [(None, 0), ("service slurmd", 0), ("login 5", 1), ("job 41", 1)])
def test_a_process_with_no_job_cgroup_may_be_a_completing_jobs(whose, alarms):
    ending = job("8", OwnerState.TRANSITION), Wait("n1", "", WaitKind.CLEANUP, "", PROOF, NOW, 600, "8")
    assert len(found(ledger(pool(used=0), *ending), hardware(*cards(4), process(2, whose)))) == alarms


def test_a_job_that_lost_its_record_is_on_gpus_that_are_still_counted():
    source = ledger(pool(used=1, used_slots=(0,)), job("7", wants=(Want("", 1, "n1"),)))
    assert found(source, hardware(*cards(4), process(0, "job 7"))) == [("missing-allocation", 1)]


def test_a_counter_of_zero_needs_no_job_list_and_no_order_of_the_cards():
    source = ledger(pool(used=0, used_slots=()), whole=(Topic.OFFERS,))
    assert found(source, hardware(*cards(4), process(2, "login 5"))) == [("free-but-in-use", 1)]


@pytest.mark.parametrize("devices", [cards(4), IN_ORDER], ids=["by count", "by slot"])
@pytest.mark.parametrize("used_slots", [(2,), None])
def test_an_orphan_on_a_leaked_gpu_is_evidence_of_the_leak(devices, used_slots):
    finding = only(ledger(pool(used=1, used_slots=used_slots)), hardware(*devices, process(2, "job 41")))
    assert (finding.rule, finding.gpus) == ("leaked-allocation", 1)
    assert any("pid 902" in evidence.says for evidence in finding.evidence)


def test_an_orphan_beside_a_leaked_gpu_is_a_fault_of_its_own():
    seen = hardware(*cards(4), process(0, "job 41"))
    assert found(ledger(pool(used=1, used_slots=(2,))), seen) == [("free-but-in-use", 1), ("leaked-allocation", 1)]


@pytest.mark.parametrize("devices", [cards(4), IN_ORDER], ids=["by count", "by slot"])
def test_a_small_context_of_a_process_with_no_job_cgroup(devices):
    work = process(0, "service slurmd", pid=5)
    assert found(ledger(*ONE_JOB), hardware(*devices, work, process(2, "service slurmd", pid=5, memory_mib=400))) == []
    assert found(ledger(*ONE_JOB), hardware(*devices, work, process(2, "service slurmd", pid=6, memory_mib=400))) != []


def test_with_no_job_list_a_jobs_process_is_suspected_only_on_an_idle_host():
    free, seen = pool(used=0, used_slots=()), hardware(*cards(4), process(2, "job 41"))
    assert only(ledger(host(idle=True), free, whole=(Topic.OFFERS,)), seen).confidence == "suspected"
    assert found(ledger(free, whole=(Topic.OFFERS,)), seen) == []
    assert found(ledger(host(idle=True), free, doubt=(Topic.CLAIMS, Topic.OWNERS)), seen) == []

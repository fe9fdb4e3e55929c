import json

import pytest

from gpudrift.model.ledger import FencedBy
from gpudrift.model.text import timestamp
from tests.collectors.kubernetes.saved import AN_HOUR_LATER, cards_of, drift, facts, read, terminating
from tests.lab.kubernetes_objects import THEN, card, container, hami_node, hami_pod, node, p800_incident, pod

A, B = card("n1", 0), card("n1", 1)
GPU = {"nvidia.com/gpu": 1}
REGISTER = "hami.io/node-nvidia-register"


def hami_itself(version, born=THEN):
    item = pod("hami-scheduler", "head", containers=[container(image=f"example.invalid/projecthami/hami:v{version}")])
    item["metadata"]["creationTimestamp"] = timestamp(born)
    return item


@pytest.mark.parametrize(
    ("key", "value", "index"),
    [
        (REGISTER, f"{A},10,24576,100,NVIDIA-Tesla T4,0,true:", None),
        (REGISTER, f"{A},10,24576,100,NVIDIA-Tesla T4,0,true,3,hami-core:", 3),
        ("4pd.io/node-nvidia-register", f"{A},10,24576,NVIDIA-Tesla T4,true:", None),
        (REGISTER, json.dumps([{"id": A, "count": 10, "devmem": 24576, "type": "Tesla T4", "health": True}]), 0),
    ],
)
def test_every_register_encoding_gives_the_same_card(key, value, index):
    (offer,) = facts(read(node("n1", {"nvidia.com/gpu": 10}, annotations={key: value}))).offers
    assert (offer.ledger, offer.uuid, offer.capacity, offer.memory_mib) == ("HAMi", A, 10, 24576)
    assert (offer.model, offer.index, offer.fence) == ("Tesla T4", index, None)


@pytest.mark.parametrize(
    ("key", "stem", "resource", "vendor"),
    [
        ("node-register-Ascend910B3", "Ascend910B3", "huawei.com/Ascend910B3", "ascend"),
        ("node-dcu-register", "dcu", "hygon.com/dcunum", "hygon"),
        ("node-BI-V150-register", "BI-V150", "iluvatar.ai/BI-V150-vgpu", "iluvatar"),
        ("node-amd-register", "amd", "amd.com/gpu", "amd"),
        ("node-biren-register", "Biren", "birentech.com/gpu", "biren"),
        ("node-va-register", "Vastai", "vastaitech.com/va", "vastai"),
    ],
)
def test_each_vendors_pods_are_matched_to_its_register(key, stem, resource, vendor):
    host = node("n1", {resource: 4}, annotations={f"hami.io/{key}": "dev 1,4,32768,100,Card,0,true:"})
    user = hami_pod("p", "n1", record="dev 1,Card,8192,0:;", stem=stem, limits={resource: 1})
    snapshot = read(host, user)
    assert [offer.vendor for offer in facts(snapshot).offers] == [vendor]
    assert [(claim.offer, claim.memory_mib) for claim in facts(snapshot).claims] == [("dev 1", 8192)]
    assert drift(snapshot) == []


def test_ids_that_cambricon_makes_up_are_no_ghosts():
    user = hami_pod("p", "n1", record="n1-cambricon-mlu-0,MLU,100,0:;", stem="cambricon-mlu", limits={})
    assert drift(read(hami_node("n1"), user)) == []


@pytest.mark.parametrize(("index", "rules"), [(1, []), (0, ["double-booked"]), (2, ["ghost-device"])])
def test_cambricons_cards_come_from_the_nodes_capacity(index, rules):
    host = node("n1", {"cambricon.com/mlu.smlu.vcore": 200, "cambricon.com/mlu.smlu.vmemory": 192})
    users = [
        hami_pod(name, "n1", record=f"n1-cambricon-mlu-{number},MLU,4096,60:;", stem="cambricon-mlu", limits={})
        for name, number in (("a", 0), ("b", index))
    ]
    snapshot = read(host, *users)
    assert [offer.memory_mib for offer in facts(snapshot).offers] == [24576, 24576]
    assert [rule for rule, _ in drift(snapshot)] == rules
    assert facts(read(host)).offers == [], "nothing shows that HAMi hands them out"


@pytest.mark.parametrize(("stem", "lost"), [("Ascend910B3", True), ("Biren", True), ("newcomer", False)])
def test_allocations_without_a_register_are_never_passed_over(stem, lost):
    snapshot = read(node("n1"), hami_pod("p", "n1", record="dev 1,Card,8192,0:;", stem=stem, limits={}))
    assert drift(snapshot) == [("bad-record", "n1")] * lost
    assert any(stem in note for note in facts(snapshot).notes) is not lost


def test_each_container_takes_a_slot():
    crowd = hami_pod("a", "n1", record=f"{A},NVIDIA,10,0:;" * 10)
    assert drift(read(hami_node("n1"), crowd)) == []
    assert drift(read(hami_node("n1"), crowd, hami_pod("b", "n1"))) == [("double-booked", "n1")]


def test_a_running_pod_is_past_its_init_containers_though_no_status_says_so():
    user = hami_pod("p", "n1", record=f"{A},NVIDIA,9000,0:;{A},NVIDIA,2000,0:;", initContainers=[container("warm")])
    assert [claim.memory_mib for claim in facts(read(hami_node("n1"), user)).claims] == [2000]


def test_overcommitted_memory():
    assert drift(read(hami_node("n1"), *(hami_pod(name, "n1", memory=30000) for name in "ab"))) == [
        ("double-booked", "n1")
    ]


def test_a_card_taken_whole_and_shared():
    snapshot = read(hami_node("n1"), hami_pod("a", "n1", cores=100), hami_pod("b", "n1"))
    assert drift(snapshot) == [("double-booked", "n1")]


@pytest.mark.parametrize(
    "other",
    [
        hami_pod("b", "n1", memory=30000, phase="Succeeded"),
        hami_pod("b", "n1", memory=30000, phase="Failed"),
        terminating(hami_pod("b", "n1", memory=30000), timestamp(AN_HOUR_LATER)),
        hami_pod("b", "n1", record=f"{A},NVIDIA,1000,0:;,,0,0:;"),
    ],
)
def test_look_alikes_of_an_overcommit(other):
    assert drift(read(hami_node("n1"), hami_pod("a", "n1", memory=30000), other)) == []


@pytest.mark.parametrize(
    ("others", "exited", "held"),
    [
        ([], False, 9000),
        ([], True, 6000),
        ([hami_itself("2.10.0")], False, 9000),
        ([hami_itself("2.9.1")], True, 15000),
    ],
)
def test_init_containers_count_as_that_version_counts_them(others, exited, held):
    state = {"terminated": {"exitCode": 0}} if exited else {"running": {}}
    user = hami_pod(
        *("p", "n1"),
        record=f"{A},NVIDIA,9000,0:;{A},NVIDIA,2000,0:;{A},NVIDIA,4000,0:;",
        initContainers=[container("warm", GPU)],
        containers=[container("a", GPU), container("b", GPU)],
        status={"initContainerStatuses": [{"state": state}]},
    )
    assert [claim.memory_mib for claim in facts(read(hami_node("n1"), user, *others)).claims] == [held]


def mig_pod(name, start, size):
    placed = [{"gpuUUID": A, "placement": {"start": start, "size": size}}]
    return hami_pod(
        name, "n1", memory=40000, cores=57, annotations={"hami.io/vgpu-mig-allocations": json.dumps(placed)}
    )


@pytest.mark.parametrize(
    ("pods", "clash"),
    [
        ([mig_pod("a", 0, 4), mig_pod("b", 4, 4)], False),
        ([mig_pod("a", 0, 4), mig_pod("b", 3, 1)], True),
        ([hami_pod(f"p{n}", "n1", record=f"{A}[0-{n}],NVIDIA,40000,0:;") for n in (0, 1)], False),
        ([hami_pod(name, "n1", record=f"{A}[0-1],NVIDIA,10,0:;") for name in "ab"], True),
    ],
)
def test_mig_instances_clash_only_in_one_place(pods, clash):
    assert drift(read(hami_node("n1", mode="mig"), *pods)) == [("double-booked", "n1")] * clash


def test_mig_mode_is_stated_as_a_layout():
    layouts = facts(read(hami_node("n1", 1, mode="mig"), hami_node("n2", 1))).layouts
    assert [(each.device, each.kind) for each in layouts] == [(A, "mig"), (card("n2", 0), "card")]


def test_a_full_card_that_keeps_being_chosen():
    (finding,) = read(*p800_incident(), hami_itself("2.7.1")).findings
    assert (finding.rule, finding.devices, finding.cause.fixed_in) == ("full-device-chosen", ("0000:1a:00.0",), "2.8.0")
    assert sorted(owner.name for owner in finding.owners) == ["ml/refused-0", "ml/refused-1"]


def test_old_rejections_on_a_card_with_room():
    assert drift(read(*(item for item in p800_incident() if item["metadata"]["name"] != "serving-0"))) == []


@pytest.mark.parametrize(("bind", "chosen"), [("success", False), ("failed", True)])
def test_a_pod_that_ran_until_a_reboot_was_not_sent_to_a_full_card(bind, chosen):
    old = hami_pod("old", "n1", memory=40000, bind=bind, phase="Failed", status={"reason": "UnexpectedAdmissionError"})
    snapshot = read(hami_node("n1"), old, hami_pod("replacement", "n1", memory=40000))
    assert drift(snapshot) == [("full-device-chosen", "n1")] * chosen


def test_kunlunxin_slices_are_stated_as_a_layout():
    (layout,) = facts(read(*p800_incident(rejected=0))).layouts
    assert (layout.kind, layout.device, layout.memory_mib) == ("vf", "0000:1a:00.0", 24576)


def test_two_slice_sizes_on_one_kunlunxin_card():
    host, first, *_ = p800_incident()
    half = hami_pod("half", "xpu1", record="00000000-1A-00.0,XPU,49152,50:;", stem="xpu", limits={})
    assert drift(read(host, first, half)) == [("bad-record", "xpu1")]


def xpu_pod(name, index, memory, **options):
    record = f"00000000-1{index}-00.0,XPU,{memory},0:;"
    return hami_pod(name, "xpu1", record=record, stem="xpu", limits={}, **options)


def eight_p800s():
    common = {"count": 4, "devmem": 98304, "type": "XPU-P800 OAM", "health": True}
    register = json.dumps([{"id": f"00000000-1{index}-00.0", **common} for index in range(8)])
    return node("xpu1", {"kunlunxin.com/vxpu": 32}, annotations={"hami.io/node-register-xpu": register})


REFUSED = {"phase": "Failed", "bind": "allocating", "status": {"reason": "UnexpectedAdmissionError"}}


@pytest.mark.parametrize(("sent", "chosen"), [(THEN + 60, True), (THEN - 60, False)])
def test_a_rejection_by_a_card_that_was_in_use_at_another_size(sent, chosen):
    snapshot = read(eight_p800s(), xpu_pod("a", 0, 24576), xpu_pod("b", 0, 49152, at=sent, **REFUSED))
    assert [(each.rule, each.cause) for each in snapshot.findings] == [("full-device-chosen", None)] * chosen


@pytest.mark.parametrize(("split", "memory", "chosen"), [(6, 24576, True), (5, 24576, False), (6, 98304, False)])
def test_a_rejection_by_an_idle_card_when_the_driver_has_no_handles_left(split, memory, chosen):
    holders = (xpu_pod(f"p{index}", index, 24576) for index in range(split))
    snapshot = read(eight_p800s(), *holders, xpu_pod("late", 7, memory, **REFUSED))
    assert [(each.rule, each.cause) for each in snapshot.findings] == [("full-device-chosen", None)] * chosen


def test_an_allocation_on_a_card_that_is_not_registered():
    assert drift(read(hami_node("n1"), hami_pod("p", "n1", index=5))) == [("ghost-device", "n1")]


def test_a_process_on_a_card_that_its_pod_was_not_given():
    user = hami_pod("p", "n1")
    assert drift(read(hami_node("n1"), user, files=cards_of("n1", [A, B], [(A, user)]))) == []
    snapshot = read(hami_node("n1"), user, files=cards_of("n1", [A, B], [(B, user)]))
    assert drift(snapshot) == [("free-but-in-use", "n1")]
    assert [owner.name for owner in snapshot.findings[0].owners] == ["ml/p"]


def test_a_pod_that_bypassed_hami():
    assert drift(read(hami_node("n1"), pod("p", "n1", GPU))) == [("missing-allocation", "n1")]


@pytest.mark.parametrize(("born", "bypass"), [(THEN - 60, False), (THEN + 60, True)])
def test_a_pod_from_before_hami_is_no_bypass(born, bypass):
    user = pod("p", "n1", GPU)
    user["metadata"]["creationTimestamp"] = timestamp(born)
    assert bool(drift(read(hami_node("n1"), user, hami_itself("2.8.0")))) is bypass


@pytest.mark.parametrize(("born", "bypass"), [(THEN - 7 * 86400, False), (THEN - 60, True)])
def test_without_hamis_own_pods_its_oldest_allocation_dates_it(born, bypass):
    user = pod("p", "n1", GPU)
    user["metadata"]["creationTimestamp"] = timestamp(born)
    assert bool(drift(read(hami_node("n1"), user, hami_pod("served", "n1")))) is bypass


@pytest.mark.parametrize("options", [{"bound": False, "bind": None}, {"bind": "allocating"}])
def test_a_bind_is_stuck_only_after_minutes(options):
    items = hami_node("n1"), hami_pod("p", "n1", phase="Pending", **options)
    assert drift(read(*items, now=THEN + 20)) == []
    assert drift(read(*items, now=THEN + 400)) == [("stuck-allocation", "n1")]
    assert drift(read(hami_node("n1", ready=False), items[1])) == []


@pytest.mark.parametrize("options", [{"bind": "allocating"}, {"phase": "Pending"}])
def test_a_running_pod_and_a_slow_image_are_no_stuck_binds(options):
    assert drift(read(hami_node("n1"), hami_pod("p", "n1", **options))) == []


@pytest.mark.parametrize(("ready", "stuck"), [(True, True), (False, False)])
def test_a_pod_long_past_its_grace_period(ready, stuck):
    snapshot = read(hami_node("n1", ready=ready), terminating(hami_pod("p", "n1"), timestamp(THEN)))
    assert drift(snapshot) == [("stuck-allocation", "n1")] * stuck


@pytest.mark.parametrize("record", [f"{A},NVIDIA:;", f"{A},NVIDIA,lots,0:;", "nonsense"])
def test_a_malformed_allocation_is_one_bad_record(record):
    snapshot = read(hami_node("n1"), hami_pod("p", "n1", record=record), hami_pod("fine", "n1", 1))
    assert drift(snapshot) == [("bad-record", "n1")]
    assert B in [claim.offer for claim in facts(snapshot).claims]


@pytest.mark.parametrize("value", ["[{", '[{"id": 7}]', "a,b:", f"{A},x,1,1,T,0,true:", f"{A},1,1,1,T,0,true:" * 2])
def test_a_malformed_register_is_one_bad_record(value):
    snapshot = read(hami_node("n1", annotations={REGISTER: value}), hami_pod("p", "n1", 1), hami_node("n2"))
    assert drift(snapshot) == [("bad-record", "n1")]
    assert {offer.ledger for offer in facts(snapshot).offers} == {"HAMi"}


def test_a_deleted_register_does_not_turn_slots_into_cards():
    snapshot = read(node("n1", {"nvidia.com/gpu": 20}), hami_pod("p", "n1"), files=cards_of("n1", [A, B]))
    assert drift(snapshot) == [("bad-record", "n1")]


def registered(capacity, **options):
    return node("n1", {"nvidia.com/gpu": capacity}, annotations=hami_node("n1")["metadata"]["annotations"], **options)


@pytest.mark.parametrize(
    ("capacity", "labels"), [(0, {}), (2, {}), (8, {}), (10, {"nvidia.com/gpu.count": "10"})], ids=str
)
def test_a_register_that_an_uninstall_left_behind(capacity, labels):
    snapshot = read(registered(capacity, labels=labels), *[pod("p", "n1", GPU)] * bool(capacity))
    assert [offer.ledger for offer in facts(snapshot).offers] == ["device plugin"] * bool(capacity)
    assert drift(snapshot) == []


def test_a_register_that_lags_behind_its_plugin_is_no_leftover():
    assert {offer.ledger for offer in facts(read(registered(10))).offers} == {"HAMi"}


def test_hami_under_another_resource_beside_the_stock_plugin():
    host = node(
        "n1", {"nvidia.com/vgpu": 20, "nvidia.com/gpu": 2}, annotations=hami_node("n1")["metadata"]["annotations"]
    )
    assert drift(read(host, files=cards_of("n1", [A, B]))) == [("offered-twice", "n1")]


def test_who_keeps_a_card_out_of_service():
    offers = facts(read(hami_node("n1", 3, {"hami.io/device-cordon": B}, sick=[0]))).offers
    assert [offer.fence and offer.fence.by for offer in offers] == [FencedBy.LEDGER, FencedBy.PERSON, None]


@pytest.mark.parametrize(
    ("handshake", "allocatable", "withheld"),
    [
        ({"hami.io/node-handshake": "Requesting_2020-01-01 00:00:00"}, 10, False),
        ({"hami.io/node-handshake-dcu": "Deleted_2020.01.01 00:00:00"}, 10, False),
        ({"hami.io/node-handshake": "Deleted_2020.01.01 00:00:00"}, 10, True),
        ({}, 0, True),
    ],
)
def test_handshakes(handshake, allocatable, withheld):
    annotations = {REGISTER: f"{A},10,24576,100,T4,0,true:", **handshake}
    host = node("n1", {"nvidia.com/gpu": 10}, {"nvidia.com/gpu": allocatable}, annotations)
    assert drift(read(host)) == [("withheld-device", "n1")] * withheld

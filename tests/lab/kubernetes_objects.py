"""Kubernetes objects as the GPU ledgers write them, for the lab server or for a saved file."""

import json
import uuid

THEN = 1_767_225_600  # when everything here happened: 2026-01-01T00:00:00Z
THEN_TEXT = "2026-01-01T00:00:00Z"
GPUSTACK = "worker.gpustack.ai/v1alpha1"
WHOLE_CARD = 1_600_000
POOL_LABELS = {
    "kubernetes.io/os": "linux",
    "kubernetes.io/arch": "amd64",
    "gpustack.ai/managed": "true",
    "acceleratable.feature.gpustack.ai/nvidia-l4": "true",
}


def uid(*parts):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, "/".join(map(str, parts))))


def card(host, index):
    return f"GPU-{uid(host, index)}"


def reference(item):
    metadata = item["metadata"]
    return {"apiVersion": item["apiVersion"], "kind": item["kind"], "name": metadata["name"], "uid": metadata["uid"]}


def item(version, kind, name, namespace=None, owner=None, metadata=None, **parts):
    head = {"name": name, "uid": uid(kind, namespace, name), **(metadata or {})}
    if namespace:
        head["namespace"] = namespace
    if owner:
        head["ownerReferences"] = [reference(owner) | {"controller": True}]
    return {"apiVersion": version, "kind": kind, "metadata": head, **parts}


def _quantities(amounts):
    return {name: str(amount) for name, amount in (amounts or {}).items()}


def node(name, capacity=None, allocatable=None, annotations=None, labels=None, ready=True, **spec):
    status = {
        "capacity": _quantities(capacity),
        "allocatable": _quantities((capacity or {}) | (allocatable or {})),
        "conditions": [{"type": "Ready", "status": "True" if ready else "Unknown", "lastTransitionTime": THEN_TEXT}],
    }
    metadata = {"annotations": annotations or {}, "labels": labels or {}}
    return item("v1", "Node", name, metadata=metadata, spec=spec, status=status)


def container(name="main", limits=None, **fields):
    return {"name": name, "image": "example.invalid/work:1", "resources": {"limits": _quantities(limits)}, **fields}


def pod(name, host, limits=None, annotations=None, phase="Running", owner=None, status=None, namespace="ml", **spec):
    spec = {"containers": [container(limits=limits)], **({"nodeName": host} if host else {}), **spec}
    status = {"phase": phase, **(status or {})}
    return item("v1", "Pod", name, namespace, owner, {"annotations": annotations or {}}, spec=spec, status=status)


def unschedulable(message):
    return {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}]}


def hami_node(name, cards=2, annotations=None, sick=(), mode="hami-core", **options):
    common = {"count": 10, "devmem": 46068, "devcore": 100, "type": "NVIDIA L40S", "mode": mode}
    register = [
        {"id": card(name, index), **common} | ({"index": index} if index else {}) | {"health": index not in sick}
        for index in range(cards)
    ]
    annotations = {"hami.io/node-nvidia-register": json.dumps(register), **(annotations or {})}
    return node(name, {"nvidia.com/gpu": cards * 10}, annotations=annotations, **options)


def hami_pod(name, host, index=0, memory=8000, cores=0, record=None, bind="success", bound=True, at=THEN, **options):
    annotations = {
        "hami.io/vgpu-node": host,
        "hami.io/vgpu-time": str(at),
        f"hami.io/{options.pop('stem', 'vgpu')}-devices-allocated": record
        or f"{card(host, index)},NVIDIA,{memory},{cores}:;",
        **({"hami.io/bind-phase": bind, "hami.io/bind-time": str(at)} if bind else {}),
        **options.pop("annotations", {}),
    }
    return pod(name, host if bound else None, options.pop("limits", {"nvidia.com/gpu": 1}), annotations, **options)


def p800_incident(host="xpu1", rejected=2):
    """Four pods fill one P800, and HAMi sends more to the same card while another is idle."""
    common = {"count": 4, "devmem": 98304, "devcore": 100, "type": "XPU-P800 OAM", "health": True}
    register = [{"id": "00000000-1A-00.0", **common}, {"id": "00000000-2B-00.0", "index": 1, **common}]
    share = {"record": "00000000-1A-00.0,XPU,24576,25:;", "stem": "xpu", "limits": {"kunlunxin.com/vxpu": 1}}
    refusal = {"phase": "Failed", "bind": "allocating", "status": {"reason": "UnexpectedAdmissionError"}}
    return [
        node(host, {"kunlunxin.com/vxpu": 8}, annotations={"hami.io/node-register-xpu": json.dumps(register)}),
        *(hami_pod(f"serving-{number}", host, **share) for number in range(4)),
        *(hami_pod(f"refused-{number}", host, **share, **refusal) for number in range(rejected)),
    ]


def volcano_node(name, **options):
    """Its memory is in blocks of 10 MiB."""
    register = {"volcano.sh/node-vgpu-register": f"{card(name, 0)},10,2303,NVIDIA-L4,true,hami-core:"}
    capacity = {"volcano.sh/vgpu-number": 10, "volcano.sh/vgpu-memory": 2303, "volcano.sh/vgpu-cores": 100}
    return node(name, capacity, annotations=register, **options)


def volcano_pod(name, host, blocks, **options):
    annotations = {"volcano.sh/vgpu-node": host, "volcano.sh/vgpu-ids-new": f"{card(host, 0)},NVIDIA,{blocks},20:"}
    return pod(name, host, {"volcano.sh/vgpu-number": 1}, annotations, **options)


def stack_node(name, cards=2, **options):
    return node(name, {"nvidia.com/gpu": cards, "nvidia.com/gpu.shared": cards * 10}, labels=POOL_LABELS, **options)


def devices(owner, cards=2, remaining=None):
    """GPUStack's record of a node's cards. `remaining` gives the units left on those in use, by index."""
    name, remaining = owner["metadata"]["name"], remaining or {}
    listed = [
        {"id": card(name, index), "index": index, "topology": {"pciBusId": f"0000:{index + 0x31:02x}:00.0"}}
        for index in range(cards)
    ]
    states = [
        {"id": card(name, index), "mode": 0 if left == WHOLE_CARD else 3 if left else 1}
        | ({"remaining": left} if left else {})
        for index in range(cards)
        for left in [remaining.get(index, WHOLE_CARD)]
    ]
    group = {"id": "l4", "manufacturer": "nvidia"}
    spec = {"groups": [group | {"name": "L4", "memory": 23034, "accelerators": listed}]}
    status = {"groups": [group | {"accelerators": states}]}
    return item(GPUSTACK, "Devices", name, None, owner, {"labels": POOL_LABELS}, spec=spec, status=status)


def instance_type(capacity):
    spec = {"acceleratorGroup": "nvidia-l4", "generalGroup": "generic", "os": "linux", "arch": "amd64"}
    return item(GPUSTACK, "InstanceType", "l4-linux", spec=spec, status={"accelerator": {"capacity": str(capacity)}})


def instance(name, host, phase="Ready"):
    spec = {"resources": {"accelerator": "1"}}
    return item(GPUSTACK, "Instance", name, "ml", spec=spec, status={"phase": phase, "nodeName": host})


def model_deployment(name):
    return item(GPUSTACK, "ModelDeployment", name, "ml", spec={})


def stack_pod(name, host, index=0, units=WHOLE_CARD, mode=None, **options):
    held = {"id": card(host, index), "index": index, "mode": mode or (1 if units == WHOLE_CARD else 3)}
    groups = [{"id": "l4", "manufacturer": "nvidia", "accelerators": [held | {"allocated": units}]}]
    annotations = {"device.gpustack.ai/accelerator.allocated": json.dumps({"main": {"devices": {"groups": groups}}})}
    return pod(name, host, {"nvidia.com/gpu": 1}, annotations, **options)


def workload(kind, name, owner=None):
    """A Deployment or ReplicaSet."""
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container()]}}
    return item("apps/v1", kind, name, "ml", owner, spec={"selector": {"matchLabels": labels}, "template": template})


def service(name, owner=None):
    return item("v1", "Service", name, "ml", owner, spec={"clusterIP": "None", "ports": [{"port": 80}]})


def worker_api(available=None, since=THEN_TEXT):
    """The aggregated API. Its Service does not exist, so a real server marks it unavailable and dials nothing."""
    spec = {
        "group": "worker.gpustack.ai",
        "version": "v1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "insecureSkipTLSVerify": True,
        "service": {"namespace": "gpustack-system", "name": "gpustack-operator-worker", "port": 443},
    }
    conditions = [{"type": "Available", "status": str(available), "lastTransitionTime": since}]
    status = {} if available is None else {"conditions": conditions}
    return item("apiregistration.k8s.io/v1", "APIService", "v1.worker.gpustack.ai", spec=spec, status=status)


def resource_slice(host, cards=2, generation=1, slices=1, version="v1", driver="gpu.nvidia.com", **fields):
    def device(index):
        attributes = {"type": "gpu", "uuid": card(host, index), "productName": "NVIDIA L40S"}
        body = {
            "attributes": {name: {"string": value} for name, value in attributes.items()},
            "capacity": {"memory": {"value": "45Gi"}},
            **fields,
        }
        return {"name": f"gpu-{index}"} | ({"basic": body} if version == "v1beta1" else body)

    pool = {"name": host, "generation": generation, "resourceSliceCount": slices}
    spec = {"driver": driver, "nodeName": host, "pool": pool, "devices": [device(index) for index in range(cards)]}
    return item(f"resource.k8s.io/{version}", "ResourceSlice", f"{host}-{driver}-{generation}", spec=spec)


def resource_claim(name, host, index, pods, version="v1", driver="gpu.nvidia.com", **result):
    request = {"deviceClassName": driver}
    spec = {"devices": {"requests": [{"name": "gpu"} | (request if version == "v1beta1" else {"exactly": request})]}}
    results = [{"request": "gpu", "driver": driver, "pool": host, "device": f"gpu-{index}", **result}]
    users = [{"resource": "pods", "name": user["metadata"]["name"], "uid": user["metadata"]["uid"]} for user in pods]
    status = {"allocation": {"devices": {"results": results}}, "reservedFor": users}
    return item(f"resource.k8s.io/{version}", "ResourceClaim", name, "ml", spec=spec, status=status)

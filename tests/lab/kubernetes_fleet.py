"""A healthy HAMi fleet whose objects are as bulky as real ones, for benchmarks."""

from concurrent.futures import ThreadPoolExecutor

from tests.lab import kubernetes_objects as objects


def _node(name):
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.FLAG{number}": "true" for number in range(40)}
    labels |= {"kubernetes.io/hostname": name, "nvidia.com/gpu.product": "NVIDIA-L40S", "nvidia.com/gpu.count": "8"}
    node = objects.hami_node(name, cards=8, labels=labels)
    node["status"]["conditions"][0]["lastHeartbeatTime"] = objects.THEN_TEXT
    node["status"]["images"] = [
        {"names": [f"example.invalid/team/image-{number}@sha256:{number:064x}"], "sizeBytes": 10**9}
        for number in range(25)
    ]
    return node


def _pod(name, host, index):
    limits = {"cpu": 4, "memory": "16Gi", "nvidia.com/gpu": 1, "nvidia.com/gpumem": 16000}
    probe = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10}
    main = objects.container(
        limits=limits,
        args=["serve", "--port=8080", f"--model=/models/{name}"],
        env=[{"name": f"SETTING_{number}", "value": f"value-{number}-of-{name}"} for number in range(15)],
        volumeMounts=[{"name": volume, "mountPath": f"/{volume}"} for volume in ("models", "cache", "shm")],
        ports=[{"containerPort": 8080}],
        readinessProbe=probe,
        livenessProbe=probe,
    )
    containers = [main, objects.container("proxy", {"cpu": "100m", "memory": "128Mi"})]
    conditions = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    status = {
        "startTime": objects.THEN_TEXT,
        "conditions": [
            {"type": kind, "status": "True", "lastTransitionTime": objects.THEN_TEXT} for kind in conditions
        ],
        "containerStatuses": [
            {
                "name": container["name"],
                "image": container["image"],
                "imageID": f"example.invalid/work@sha256:{index:064x}",
                "containerID": f"containerd://{objects.uid(name, container['name']).replace('-', '') * 2}",
                "ready": True,
                "restartCount": 0,
                "state": {"running": {"startedAt": objects.THEN_TEXT}},
            }
            for container in containers
        ],
    }
    pod = objects.hami_pod(
        name,
        host,
        index,
        memory=16000,
        status=status,
        owner=objects.workload("ReplicaSet", name.rpartition("-")[0]),
        containers=containers,
        volumes=[{"name": volume, "emptyDir": {}} for volume in ("models", "cache", "shm")],
        annotations={"prometheus.io/scrape": "true", "checksum/config": f"{index:064x}"},
    )
    pod["metadata"]["labels"] = {"app": name.rpartition("-")[0], "team": "ml", "pod-template-hash": "5d8f7c9b6d"}
    return pod


def load_fleet(lab, nodes=500, pods=5000):
    """Fills a lab with nodes of 8 cards, and pods in the namespace `ml` that each hold a third of one."""
    hosts = [f"gpu{number:04}" for number in range(nodes)]
    lab.namespace("ml")
    deployments = [objects.workload("Deployment", f"model-{number}") for number in range((pods + 9) // 10)]
    replica_sets = [objects.workload("ReplicaSet", each["metadata"]["name"], each) for each in deployments]
    fleet = [_node(host) for host in hosts]
    fleet += [_pod(f"model-{n // 10}-{n % 10}", hosts[n % nodes], n // nodes % 8) for n in range(pods)]
    with ThreadPoolExecutor(8) as pool:
        for owners_first in (deployments, replica_sets, fleet):
            list(pool.map(lab.create, owners_first))

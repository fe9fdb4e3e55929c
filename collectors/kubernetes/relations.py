"""Which objects matter to GPUs, by following owner references up and down."""

from collections.abc import Iterator
from itertools import chain

from gpudrift.collectors.kubernetes.cluster import Cluster
from gpudrift.collectors.kubernetes.objects.base import Object, Reference
from gpudrift.collectors.kubernetes.objects.dra import ResourceClaim, ResourceSlice
from gpudrift.collectors.kubernetes.objects.gpustack import (
    Deployment,
    Devices,
    Instance,
    ModelDeployment,
    ReplicaSet,
    Service,
    StackObject,
)
from gpudrift.collectors.kubernetes.objects.pods import Pod

_DEEPEST = 8  # references can form a cycle


def parent_of(cluster: Cluster, item: Object) -> Object | Reference | None:
    """The owner that keeps it alive: one that exists, else one that may, else one that is gone."""
    parents = item.parents()
    if found := next(filter(None, map(cluster.find, parents)), None):
        return found
    return min(parents, key=cluster.is_gone, default=None)


def ancestors(cluster: Cluster, item: Object) -> Iterator[Object | Reference]:
    for _ in range(_DEEPEST):
        parent = parent_of(cluster, item)
        if parent:
            yield parent
        if not isinstance(parent, Object):
            return
        item = parent


def gpustack_dependents(cluster: Cluster) -> Iterator[Object]:
    """All that hangs from an Instance or ModelDeployment, present or not."""
    owned = [
        item
        for kind in (Deployment, ReplicaSet, Service, Pod)
        for item in cluster.all(kind)
        if item.metadata.owner_references
    ]
    if any(_is_workload(owner) for item in owned for owner in item.metadata.owner_references):
        yield from (item for item in owned if any(map(_is_workload, ancestors(cluster, item))))


def _is_workload(item: Object | Reference) -> bool:
    if isinstance(item, Reference):
        return item.api_version.startswith(f"{StackObject.group}/")
    return isinstance(item, Instance | ModelDeployment)


def _absent_owners(cluster: Cluster, dependents: Iterator[Object]) -> Iterator[Reference]:
    """Of these objects and of those above them. Siblings share an owner, which is looked up once."""
    waiting, seen = list(dependents), set()
    while waiting:
        for parent in waiting.pop().parents():
            if parent.id not in seen:
                seen.add(parent.id)
                if found := cluster.find(parent):
                    waiting.append(found)
                else:
                    yield parent


def unlisted(cluster: Cluster) -> list[Reference]:
    """The objects that others depend on and that the lists lack. Each needs a fresh GET."""
    dependents: Iterator[Object] = chain(
        (pod for pod in cluster.all(Pod) if pod.metadata.owner_references and not pod.has_ended and pod.touches_gpus),
        (part for part in cluster.all(ResourceSlice) if part.spec.devices),
        cluster.all(Devices),
        gpustack_dependents(cluster) if cluster.asked(Instance) else (),
    )
    references = chain(
        _absent_owners(cluster, dependents),
        (pod for claim in cluster.all(ResourceClaim) if claim.results for pod in claim.pods()),
        (Pod.reference_to(each.name, each.metadata.namespace) for each in cluster.all(Instance) if each.needs_pod),
    )
    return list({reference.id: reference for reference in references if cluster.is_unlisted(reference)}.values())

"""What is known of each product's bugs and traps. The first entry that fits a finding is its cause."""

import re
from collections.abc import Collection

from msgspec import Struct

from gpudrift.model.findings import Cause
from gpudrift.model.signs import ClueKind


class KnownCause(Struct, frozen=True):
    cause: Cause
    ledger: str
    signs: tuple[str, ...]  # "rule" or "rule/pattern"
    needs: ClueKind | None = None


_RESET_ROWS = ("free-but-in-use/guest", "missing-allocation")

KNOWN_CAUSES = (
    KnownCause(
        Cause(
            "slurm-gres-leak",
            "Slurm does not take back the GPUs of a job that was requeued from a down node",
            "Reconfiguring clears every such leak, once the requeued job has ended. It recurs until Slurm is upgraded "
            "to 23.02.2 or later: 22.05 never got the fix.",
            "https://support.schedmd.com/show_bug.cgi?id=16121",
            "23.02.2",
        ),
        "Slurm",
        ("leaked-allocation/counter", "missing-allocation/short"),
    ),
    KnownCause(
        Cause(
            "slurm-shard-overlap",
            "Slurm can give one GPU whole and as shards at once",
            "Let one of the jobs end, and upgrade Slurm to 23.11.5 or later.",
            fixed_in="23.11.5",
        ),
        "Slurm",
        ("double-booked",),
    ),
    KnownCause(
        Cause(
            "hami-full-card",
            "HAMi 2.7 checks a Kunlunxin card's slice size, but not whether it has room",
            "Upgrade HAMi to 2.8.0 or later. Until then, scale down or ask for another slice size. Deleting rejected "
            "pods only tidies up: their replacements fail too.",
            "https://github.com/Project-HAMi/HAMi/issues/1548",
            "2.8.0",
        ),
        "HAMi",
        ("full-device-chosen/kunlunxin",),
    ),
    KnownCause(
        Cause(
            "hami-lock-not-released",
            "HAMi's device plugin did not release the node lock",
            "Clearing the lock lets waiting pods bind. It recurs until the plugin releases its locks: read its log.",
            "https://github.com/Project-HAMi/HAMi/issues/1130",
        ),
        "HAMi",
        ("stuck-allocation/lock",),
    ),
    KnownCause(
        Cause(
            "gpustack-worker-down",
            "Garbage collection stalls while GPUStack's aggregated API is unavailable",
            "Start the GPUStack worker. Collection can take up to 17 minutes to resume; what is left can be deleted "
            "through v1alpha1.",
            "https://github.com/gpustack/gpustack-operator/issues/601",
        ),
        "GPUStack",
        ("orphaned-object",),
        ClueKind.CONTROLLER_DOWN,
    ),
    KnownCause(
        Cause(
            "gpustack-stale-instance",
            "An Instance keeps its last status while GPUStack's worker is stopped",
            "Start the GPUStack worker, which then corrects the status. Do not delete the Instance.",
            "https://github.com/gpustack/gpustack/issues/6279",
        ),
        "GPUStack",
        ("bad-record/object",),
        ClueKind.CONTROLLER_DOWN,
    ),
    KnownCause(
        Cause(
            "plugin-marked-unhealthy",
            "The device plugin marks a card unhealthy after an Xid error, and never clears that",
            "Look for Xid errors in the host's kernel log first. Restarting the plugin brings the card back untested.",
            "https://github.com/NVIDIA/k8s-device-plugin/issues/75",
        ),
        "device plugin",
        ("withheld-device/own-accord",),
    ),
    KnownCause(
        Cause(
            "cloudstack-no-xmlstarlet",
            "Without xmlstarlet on the host, CloudStack's stats cycle frees a running VM's rows",
            "Fence the rows, install xmlstarlet on the KVM host, rediscover, then unfence. Setting vm_id by SQL is "
            "undone within a cycle while xmlstarlet is missing.",
            "https://github.com/apache/cloudstack/issues/12910",
        ),
        "CloudStack",
        _RESET_ROWS,
        ClueKind.DISCOVERY_BROKEN,
    ),
    KnownCause(
        Cause(
            "cloudstack-stats-reset",
            "CloudStack's stats cycle frees a running VM's rows when discovery reports them unused",
            "Fence the rows, fix discovery on the KVM host (the known trigger is a missing xmlstarlet), rediscover, "
            "then unfence. Setting vm_id by SQL is undone within a cycle. No release is known to fix it.",
            "https://github.com/apache/cloudstack/issues/11574",
        ),
        "CloudStack",
        _RESET_ROWS,
    ),
    KnownCause(
        Cause(
            "cloudstack-class-filter",
            "CloudStack's discovery takes only some PCI classes",
            "Compare the card's class in `lspci -nn`. 4.21.0 takes only `3D controller`, 4.22.0 adds `Processing "
            "accelerators`, pull request 12981 adds `Display controller`, and VGA cards are never taken. Upgrade, then "
            "rediscover: a row that is added by hand is disabled by the next discovery.",
            "https://github.com/apache/cloudstack/issues/11701",
        ),
        "CloudStack",
        ("unlisted-device",),
    ),
    KnownCause(
        Cause(
            "cloudstack-left-unmanaged",
            "CloudStack disables a row that discovery misses once, or finds in a domain that it does not know",
            "Fix the host first: gpudiscovery.sh must list the device, and no foreign domain may name it, even a "
            "shut-off one. CloudStack never enables a row again by itself: use manageGpuDevice.",
        ),
        "CloudStack",
        ("withheld-device/own-accord",),
    ),
    KnownCause(
        Cause(
            "nova-vgpu-type-changed",
            "Nova cannot sync a host whose vGPU type was changed while mdevs of the old type exist",
            "Disable the compute service: builds and deletes on the host fail. Restore the old type and restart "
            "nova-compute. To change it, drain the host and remove the old mdevs first. Release nothing.",
            "https://docs.openstack.org/nova/latest/admin/virtual-gpu.html",
        ),
        "Placement vGPU",
        ("layout-mismatch/mdev",),
    ),
    KnownCause(
        Cause(
            "nova-vf-overpromise",
            "Nova advertises every VF, although the type fits fewer times on the card",
            "Set max_instances for the type in nova.conf (Nova 29 or later), or list only as many VFs as fit.",
            "https://bugs.launchpad.net/nova/+bug/2041519",
        ),
        "Placement vGPU",
        ("layout-mismatch/overpromise",),
    ),
)


def known_cause(
    ledger: str | None, signs: Collection[str], clues: Collection[ClueKind], version: str | None
) -> Cause | None:
    for known in KNOWN_CAUSES:
        fits = known.ledger == ledger and any(sign in signs for sign in known.signs)
        if fits and known.needs in (None, *clues) and not _is_fixed(known.cause, version):
            return known.cause
    return None


def clue_concerns(kind: ClueKind, ledger: str | None) -> bool:
    """A clue that one product's cause needs says nothing about another product."""
    ledgers = [known.ledger for known in KNOWN_CAUSES if known.needs is kind]
    return not ledgers or ledger in (None, *ledgers)


def _is_fixed(cause: Cause, version: str | None) -> bool:
    return bool(cause.fixed_in and version and _numbers(version) >= _numbers(cause.fixed_in))


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"[0-9]{1,6}", version)[:3]]


def causes_of(rule: str) -> list[Cause]:
    return [known.cause for known in KNOWN_CAUSES if any(sign.partition("/")[0] == rule for sign in known.signs)]

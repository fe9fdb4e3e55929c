"""What a hardware reply can hold: the contract between the live probe, saved files and the parsers.

`Reply.host` is the host and `Reply.status` the tool's exit status. A tool's body is its stdout, then its stderr,
whatever the status. A tool that is not installed gives no reply. One that is stuck, or a section that was cut off,
gives a reply with a `problem`. A section that looked and found nothing gives an empty body, which proves absence.
"""

from typing import Final

from msgspec import Struct

# The host itself. With a `problem`: it was not reached. Otherwise `key=value` lines, each optional:
#   hostname=g1.example.org
#   pid_namespace=pid:[4026531836]     the target of /proc/self/ns/pid
#   cgroup=0::/user.slice/...          once for each line of /proc/self/cgroup
#   boot_time=1766000000               btime in /proc/stat
#   xmlstarlet=yes                     or no
HOST: Final = "host"

# A line for each PCI function of a GPU vendor (10de, 1002, 8086, 1d22, 2057) in class 03, 0b40 or 12,
# and for other makers' of those classes.
# Keys that do not apply are left out or empty. No reply if /sys/bus/pci/devices cannot be listed.
#   0000:3b:00.4 vendor=0x10de device=0x2236 class=0x030200 driver=nvidia physfn=0000:3b:00.0 numvfs=0 vgpu_type=0
PCI: Final = "pci"

# A line for each /sys/bus/mdev/devices/*: `UUID PARENT_ADDRESS TYPE`, as `mdevctl list` prints it.
MDEVS: Final = "mdevs"

# A line for each /sys/class/mdev_bus/*/mdev_supported_types/*: `PARENT_ADDRESS TYPE AVAILABLE_INSTANCES DESCRIPTION`.
# The description is optional; NVIDIA's holds `max_instance=N`.
MDEV_TYPES: Final = "mdev-types"

# /proc/driver/nvidia/gpus/*/information, one after the other. Each starts with its `Model:` line.
NVIDIA_PROC: Final = "nvidia-proc"

# `nvidia-smi --query-gpu=NVIDIA_FIELDS --format=csv`, with its header. Several replies are merged, so newer fields
# and the cards that survive a lost one can be asked apart. `Reply.subject` is the argument of `-i`, if there was one.
NVIDIA_CSV: Final = "nvidia-csv"
NVIDIA_FIELDS: Final = (
    "index,uuid,pci.bus_id,serial,memory.total,memory.used,utilization.gpu,mig.mode.current,mig.mode.pending,"
    "ecc.errors.uncorrected.volatile.total,retired_pages.pending,driver_version,name"
)
# Older drivers refuse these two queries with status 2, which is no failure while another query was answered.
NVIDIA_RECOVERY_FIELDS: Final = "pci.bus_id,gpu_recovery_action"
# `nvidia-smi --query-remapped-rows=NVIDIA_REMAP_FIELDS --format=csv`, under the same topic.
NVIDIA_REMAP_FIELDS: Final = "gpu_bus_id,remapped_rows.pending,remapped_rows.failure"

# `nvidia-smi --query-compute-apps=NVIDIA_APP_FIELDS --format=csv`, with its header.
NVIDIA_APPS: Final = "nvidia-apps"
NVIDIA_APP_FIELDS: Final = "gpu_uuid,pid,used_gpu_memory,process_name"

NVIDIA_XML: Final = "nvidia-xml"  # nvidia-smi -q -x; for MIG, and for processes that only draw
NVIDIA_LIST: Final = "nvidia-list"  # nvidia-smi -L; needed where MIG is on
NVIDIA_VGPU: Final = "nvidia-vgpu"  # nvidia-smi vgpu -q
NVML: Final = "nvml"  # an `NvmlResult` as JSON. No reply where NVML did not start: nvidia-smi answers instead

# `xpu-smi` with no arguments. No reply if it is Intel's program of that name, which prints its help.
KUNLUNXIN_TABLE: Final = "kunlunxin-table"
KUNLUNXIN_QUERY: Final = "kunlunxin-query"  # xpu-smi -q

INTEL_DISCOVERY: Final = "intel-discovery"  # xpu-smi discovery -j; optionally more replies, of `discovery -d N -j`
INTEL_PROCESSES: Final = "intel-processes"  # xpu-smi ps -j

AMD_LIST: Final = "amd-list"  # amd-smi list --json
AMD_STATIC: Final = "amd-static"  # amd-smi static --json
AMD_PROCESSES: Final = "amd-processes"  # amd-smi process --json

# For each pid that a tool named and that still exists, `key=value` lines. `pid` comes first, the rest are optional:
#   pid=9001
#   program=python                     the kernel's name for it, of at most 15 characters
#   uid=1200                           the real uid
#   user=alice
#   start_ticks=8123456                field 22 of /proc/PID/stat
#   cgroup=0::/system.slice/...        once for each line of /proc/PID/cgroup
PROCESSES: Final = "processes"

# `virsh dumpxml` of every active domain, one after the other; empty if there is none. `Reply.subject` holds the UUIDs
# that were asked for, separated by spaces. If `virsh list` failed: its output and status, and no subject.
DOMAINS: Final = "domains"

# nova.conf's lines for [devices], [mdev_*] and [vgpu_*], headers included. No reply if the file cannot be read.
NOVA_CONF: Final = "nova-conf"

# The kubelet's device-plugins/kubelet_internal_checkpoint as it is. No reply if it cannot be read.
KUBELET_CHECKPOINT: Final = "kubelet-checkpoint"

# Only saved files bring these.
NVIDIA_TABLE: Final = "nvidia-table"
NVIDIA_QUERY: Final = "nvidia-query"  # nvidia-smi -q
KUNLUNXIN_MACHINE: Final = "kunlunxin-machine"  # xpu-smi -m
ROCM: Final = "rocm-smi"  # rocm-smi --json, with --showbus at least
LSPCI: Final = "lspci"
DCGM: Final = "dcgm"

# Subjects that the probe never gives.
DEFINED: Final = "defined"  # saved from `mdevctl list --defined`
ACTIVE: Final = "active"  # saved from `mdevctl list` without that option
PART: Final = "part"  # saved from a command that picked some devices, or that ran in a job or container
SCRUBBED: Final = "scrubbed"  # in a capture: the body is the reply's `Answer`, as JSON


class NvmlProcess(Struct, omit_defaults=True):
    pid: int
    memory_bytes: int | None = None
    gpu_instance: int | None = None  # None without MIG
    compute_instance: int | None = None
    name: str | None = None
    graphics: bool = False


class NvmlMig(Struct, omit_defaults=True):
    index: int
    uuid: str | None = None
    name: str | None = None  # "NVIDIA A100-SXM4-40GB MIG 1g.5gb"
    gpu_instance: int | None = None
    compute_instance: int | None = None
    memory_bytes: int | None = None
    memory_used_bytes: int | None = None


class NvmlDevice(Struct, omit_defaults=True):
    """None for each field that NVML would not give."""

    index: int
    error: int | None = None  # NVML's code if the card could not be opened or read: 15 lost, 16 needs a reset
    address: str | None = None
    uuid: str | None = None
    name: str | None = None
    serial: str | None = None
    minor: int | None = None
    memory_bytes: int | None = None
    memory_used_bytes: int | None = None  # without the reserved memory
    utilization: int | None = None
    mig_enabled: bool | None = None
    mig_pending: bool | None = None
    migs: list[NvmlMig] | None = None
    processes: list[NvmlProcess] | None = None
    uncorrected_errors: int | None = None  # volatile ECC
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    recovery_action: int | None = None  # field 230


class NvmlResult(Struct, omit_defaults=True):
    devices: list[NvmlDevice]
    driver_version: str | None = None

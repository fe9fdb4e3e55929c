"""Puts the probe together from the files in probe/."""

import shlex
from importlib.resources import files

from gpudrift.collectors.hardware import topics
from gpudrift.collectors.hardware.settings import ProbeSettings
from gpudrift.collectors.transports.ssh_fleet import Script

_AWK_PROGRAMS = ("descendants", "nova", "processes", "report")


def probe_script(settings: ProbeSettings, python: str = "") -> Script:
    """`python` is an interpreter on the host that has gpudrift, through which NVML is tried first."""
    variables = {
        "root": settings.root,
        "tool_path": ":".join(settings.path),
        "libvirt": settings.libvirt,
        "nova_conf": shlex.join(settings.nova_conf),
        "python": python,
        "nvidia_fields": topics.NVIDIA_FIELDS,
        "nvidia_app_fields": topics.NVIDIA_APP_FIELDS,
        "nvidia_recovery_fields": topics.NVIDIA_RECOVERY_FIELDS,
        "nvidia_remap_fields": topics.NVIDIA_REMAP_FIELDS,
    } | {f"{name}_awk": _code(f"{name}.awk") for name in _AWK_PROGRAMS}
    assignments = "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())
    return Script(assignments + _code("guard.sh") + _code("jobs.sh"), _call)


def _call(seconds: float) -> str:
    hundredths = round(seconds * 100)
    return f"probe {hundredths / 100:.2f} {hundredths}"


def _code(name: str) -> str:
    """Without comments and indentation: it is sent to every host, where a shell may read it a byte at a time."""
    lines = map(str.strip, (files(__package__) / "probe" / name).read_text().splitlines())
    return "".join(f"{line}\n" for line in lines if line and not line.startswith("#"))

"""What else a reconfigure would do: it loads whatever the configuration files hold by then."""

import posixpath
import re
import shlex

from msgspec import Struct, structs

from gpudrift.collectors.slurm.commands import Commands
from gpudrift.collectors.slurm.config import has_flag, read_config, show_config
from gpudrift.collectors.transports.deadline import Deadline
from gpudrift.model.errors import SourceError
from gpudrift.model.text import listing
from gpudrift.repairs.plan import Change, Guard, guard
from gpudrift.repairs.slurm import partitions

UNCHECKED_CONFIG = "unchecked-config"
EDITED_FILES = "edited-files"

# HASH_VAL covers slurm.conf and what it includes, and none of these.
_UNHASHED = (
    *("gres.conf", "cgroup.conf", "topology.conf", "topology.yaml", "acct_gather.conf"),
    *("burst_buffer.conf", "helpers.conf", "job_container.conf", "mpi.conf", "oci.conf"),
)
_INCLUDE = re.compile(r"^[ \t]*include[ \t]+(\S+).*$", re.MULTILINE | re.IGNORECASE)
_MOST_FILES = 100


class Reload(Struct, frozen=True):
    guards: tuple[Guard, ...] = ()
    changes: tuple[Change, ...] = ()
    warnings: tuple[str, ...] = ()


def preview(commands: Commands, deadline: Deadline) -> Reload:
    text = show_config(commands, deadline)
    config = read_config(text)
    path, controller = config.get("SLURM_CONF", ""), _active_controller(text, config)
    beside = _is_beside_controller(commands, controller, path, deadline)
    if beside:  # the hash is of the caller's file, which must be the very one that the controller will load
        config = read_config(show_config(Commands(structs.replace(commands.settings, conf=path)), deadline))
    away = f"the controller's own slurm.conf, on {controller}, cannot be checked from here: run there, or set `ssh`"
    guards = [guard("controller-host", beside, f"{path} is checked on {controller} itself", away, UNCHECKED_CONFIG)]
    if not commands.settings.cluster:  # else the caller's file is another cluster's
        edited = "slurm.conf is not what the controller loaded: reconfiguring would apply the edit, which can stop it"
        guards.append(guard("config-hash", config.get("HASH_VAL") == "Match", "slurm.conf is as loaded", edited))
    if beside:
        guards.append(_unedited(commands, posixpath.dirname(path), text, deadline))
    known = None if commands.settings.cluster else path if beside else commands.conf or path
    changes, warnings = _partition_changes(commands, config, known, deadline)
    return Reload(tuple(guards), changes, warnings)


def _active_controller(text: str, config: dict[str, str]) -> str:
    answering = re.search(r"^Slurmctld\(\w+\) at (\S+) is UP", text, re.MULTILINE)
    return answering[1] if answering else config.get("SlurmctldHost[0]", "its host").partition("(")[0]


def _is_beside_controller(commands: Commands, controller: str, path: str, deadline: Deadline) -> bool:
    here = commands.text(["uname", "-n"], deadline).strip()
    same_host = here.partition(".")[0].lower() == controller.partition(".")[0].lower()
    return same_host and not commands.settings.cluster and not commands.output(["test", "-r", path], deadline).status


def _unedited(commands: Commands, folder: str, config_text: str, deadline: Deadline) -> Guard:
    loaded = re.search(r"^Configuration data as of ([0-9]+)$", config_text, re.MULTILINE)
    paths = [posixpath.join(folder, name) for name in _UNHASHED]
    found = commands.output(["stat", "-L", "-c", "%Y %n", "--", *paths], deadline).stdout  # most do not exist
    times = re.findall(r"^([0-9]+) (.+)$", found, re.MULTILINE)
    newer = [posixpath.basename(path) for time, path in times if not loaded or int(time) > int(loaded[1])]
    failed = f"{listing(newer)} changed after the controller last loaded its files, and would be applied too"
    return guard("other-files", not newer, "no other configuration file has changed", failed, EDITED_FILES)


def _partition_changes(
    commands: Commands, config: dict[str, str], path: str | None, deadline: Deadline
) -> tuple[tuple[Change, ...], tuple[str, ...]]:
    if has_flag(config, "ReconfigFlags", "KeepPartInfo"):
        return (), ()
    live = partitions.read_live(commands.text(["scontrol", "-a", "-o", "show", "partition"], deadline))
    try:
        text = _with_includes(commands, path, config["ClusterName"], deadline) if path else None
    except SourceError:
        text = None
    if text is None:
        closed = [f"{name} ({keys.get('State')})" for name, keys in live.items() if keys.get("State") != "UP"]
        unknown = "slurm.conf cannot be read here: partitions changed at run time will revert, but which is not known."
        return (), (
            unknown,
            *([f"Partitions that are not up and may reopen: {listing(closed, 20)}."] if closed else []),
        )
    changes = partitions.reverted(live, text, keep_state=has_flag(config, "ReconfigFlags", "KeepPartState"))
    return changes, tuple(map(partitions.describe, changes))


def _with_includes(commands: Commands, path: str, cluster: str, deadline: Deadline) -> str:
    text = commands.text(["cat", "--", path], deadline)
    for _ in range(_MOST_FILES):
        if not (include := _INCLUDE.search(text)):
            return text
        name = posixpath.join(posixpath.dirname(path), include[1].replace("%c", cluster))
        pattern = "*".join(map(shlex.quote, name.split("*")))
        included = commands.text(["sh", "-c", f'for file in {pattern}; do cat "$file" || exit; echo; done'], deadline)
        text = text[: include.start()] + included + text[include.end() :]
    raise SourceError("slurm.conf includes too many files")

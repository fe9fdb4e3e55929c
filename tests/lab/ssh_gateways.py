"""Real ClusterShell gateways behind the lab's sshd."""

import shlex
import socket
import sys

from tests.lab.servers import require


def add_gateway(lab, name, **ssh_config):
    """A host with python3 and ClusterShell. Its `dialled` file lists the hosts that it has logged in to."""
    folder = lab.folder / "hosts" / name
    lab.add_host(name, {"CLUSTERSHELL_GW_LOG_DIR": folder}, **ssh_config)
    (folder / "dialled").write_text("")
    tools = {
        "python3": f'exec {shlex.quote(sys.executable)} "$@"',
        "ssh": f'for word; do host=$last last=$word; done\necho "$host" >>{folder}/dialled\nexec {require("ssh")} "$@"',
    }
    for tool, script in tools.items():
        (folder / "bin" / tool).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / tool).chmod(0o755)
    return folder


def write_topology(path, routes):
    """`routes` maps gateways to the hosts behind them, all as node sets."""
    here = socket.gethostname().partition(".")[0]
    lines = ["[routes]", f"{here}: {','.join(routes)}", *(f"{gateways}: {hosts}" for gateways, hosts in routes.items())]
    path.write_text("\n".join(lines) + "\n")
    return str(path)

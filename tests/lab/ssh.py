"""A fleet behind one real sshd on loopback. Each host is a folder, which the client's config names at login."""

import getpass
import os
import shlex
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from tests.lab.servers import free_port, require, running, wait_until

SERVER = """\
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host_key
PidFile {folder}/sshd.pid
AuthorizedKeysFile {folder}/id.pub
AuthenticationMethods publickey
PermitRootLogin prohibit-password
UsePAM no
StrictModes no
PermitUserRC no
PermitOpen 127.0.0.1:{port}
MaxStartups 512
LogLevel ERROR
AcceptEnv LAB_HOST
SetEnv HOME={folder}
ForceCommand . {folder}/enter
"""
ENTER = """\
cd {folder}/hosts/"$LAB_HOST" || exit 1
. ./environment
exec /bin/sh -c "$SSH_ORIGINAL_COMMAND"
"""
# A name that is not in the lab goes to a port that refuses it, and is never looked up.
CLIENT = """\
Host *
  HostName 127.0.0.1
  Port {refusing_port}
  User {user}
  IdentityFile {folder}/id
  IdentitiesOnly yes
  IdentityAgent none
  HostKeyAlias lab
  UserKnownHostsFile {folder}/known_hosts
  GlobalKnownHostsFile /dev/null
  StrictHostKeyChecking yes
  UpdateHostKeys no
  KexAlgorithms curve25519-sha256
"""


class SshLab:
    def __init__(self, folder, port, refusing_port, silent_port):
        self.folder = folder
        self.port = port
        self.refusing_port = refusing_port
        self.silent_port = silent_port  # accepts a connection and never says a word
        self.config = folder / "ssh_config"
        self.options = ("-F", str(self.config))
        self._stanzas = {}
        self._write_config()

    def add_host(self, name, environment=None, **ssh_config):
        """Adds or redefines a host, and returns its folder, whose `bin` is first on its PATH."""
        folder = self.folder / "hosts" / name
        (folder / "bin").mkdir(parents=True, exist_ok=True)
        variables = {"PATH": f"{folder}/bin:/usr/bin:/bin"} | (environment or {})
        (folder / "environment").write_text(
            "".join(f"export {key}={shlex.quote(str(value))}\n" for key, value in variables.items())
        )
        self._stanzas[name] = {"Port": self.port, "SetEnv": f"LAB_HOST={name}"} | ssh_config
        self._write_config()
        return folder

    def _write_config(self):
        stanzas = "".join(
            f"Host {name}\n" + "".join(f"  {key} {value}\n" for key, value in stanza.items())
            for name, stanza in self._stanzas.items()
        )
        shared = CLIENT.format(folder=self.folder, user=getpass.getuser(), refusing_port=self.refusing_port)
        self.config.write_text(stanzas + shared)


def ssh_children():
    """The pids of this process's ssh clients, unreaped ones included."""
    found = set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            head, _, rest = stat.read_text().rpartition(") ")
            if head.endswith("(ssh") and int(rest.split()[1]) == os.getpid():
                found.add(int(stat.parent.name))
    return found


@contextmanager
def sshd(folder):
    server, keygen = require("sshd"), require("ssh-keygen")
    for key in ("host_key", "id"):
        subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", folder / key], check=True)
    (folder / "known_hosts").write_text("lab " + (folder / "host_key.pub").read_text())
    (folder / "enter").write_text(ENTER.format(folder=folder))
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)  # its service would make this; only root's sshd needs it
    with ExitStack() as stack:
        refusing = stack.enter_context(socket.socket())
        refusing.bind(("127.0.0.1", 0))
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        port = free_port()
        (folder / "sshd_config").write_text(SERVER.format(folder=folder, port=port))
        stack.enter_context(running([server, "-D", "-e", "-f", folder / "sshd_config"], folder / "sshd.log"))
        wait_until((folder / "sshd.pid").exists, "sshd to listen")
        yield SshLab(folder, port, refusing.getsockname()[1], silent.getsockname()[1])


@pytest.fixture(scope="session")
def ssh_lab(tmp_path_factory):
    with sshd(tmp_path_factory.mktemp("ssh")) as lab:
        yield lab

"""Runs a kubeconfig's exec credential plugin, under the deadline and away from the terminal."""

import os
from typing import Any

import msgspec
from msgspec import Struct

from gpudrift.collectors.transports.deadline import Deadline
from gpudrift.collectors.transports.process import run
from gpudrift.model.errors import SourceError

_CLUSTER_KEYS = ("server", "tls-server-name", "insecure-skip-tls-verify", "certificate-authority-data", "proxy-url")


class Credential(Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""


class _Answer(Struct):
    status: Credential


def run_plugin(plugin: dict[str, Any], cluster: dict[str, Any], folder: str, deadline: Deadline) -> Credential:
    """Nothing that it prints is shown, since that may be the credential."""
    command = plugin["command"]
    spec: dict[str, Any] = {"interactive": False}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = {key: cluster[key] for key in _CLUSTER_KEYS if key in cluster}
        for extension in cluster.get("extensions") or ():
            if extension["name"] == "client.authentication.k8s.io/exec":
                spec["cluster"]["config"] = extension["extension"]
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    environment = os.environ | {entry["name"]: str(entry["value"]) for entry in plugin.get("env") or ()}
    environment["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    program = os.path.join(folder, command) if os.sep in command else command
    output = run([program, *map(str, plugin.get("args") or ())], deadline, environment)

    name, fix = os.path.basename(command), "Run any kubectl command on this context, and log in if it asks."
    if output.status:
        raise SourceError(f"the credential plugin {name} failed with status {output.status}", fix)
    try:
        credential = msgspec.json.decode(output.stdout, type=_Answer).status
    except (msgspec.DecodeError, RecursionError):
        credential = Credential()
    if not credential.token and not credential.client_certificate_data:
        raise SourceError(f"the credential plugin {name} printed no credential", fix)
    return credential

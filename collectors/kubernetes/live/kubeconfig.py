"""From a kubeconfig to a connection. The file is never written, and no other is ever tried in its place."""

import base64
import ipaddress
import os
import ssl
import tempfile
from types import SimpleNamespace
from typing import Any

import httpx
import yaml
from kubernetes.config import ConfigException
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger
from msgspec import Struct

from gpudrift.collectors.kubernetes.live.credentials import run_plugin
from gpudrift.collectors.transports.deadline import Deadline
from gpudrift.model.errors import SourceError

_CHECK = "Check it with `kubectl config view`, or set `kubeconfig` and `context` in the configuration."


class Connection(Struct, frozen=True):
    client: httpx.Client
    address: str  # without any password
    extensions: dict[str, Any]


class Kubeconfig:
    def __init__(self, paths: str, context: str | None) -> None:
        self._paths = paths
        try:
            merger = KubeConfigMerger(paths)
            if merger.config is None:
                raise SourceError(f"there is no kubeconfig at {paths}", _CHECK)
            self._config = merger.config
            # As kubectl has it, the first file that names a context wins. The library takes the last.
            named = (file.get("current-context") for file in merger.config_files.values())
            self.context = str(context or next(filter(None, named), ""))
            if not self.context:
                raise SourceError(f"the kubeconfig {paths} has no current context", _CHECK)
            if not (entry := self._config["contexts"].get_with_name(self.context, safe=True)):
                raise SourceError(f"the kubeconfig {paths} has no context {self.context}", _CHECK)
            self._cluster = self._config["clusters"].get_with_name(entry["context"]["cluster"])["cluster"].value
            user = self._config["users"].get_with_name(entry["context"].safe_get("user"), safe=True)
            self._user: dict[str, Any] = (user and user.safe_get("user")) or {}
            for settings in (self._cluster, self._user):  # kubectl ignores an empty setting, and the library fails
                for key in [key for key, value in settings.items() if value in (None, "")]:
                    del settings[key]
            self._user_folder = os.path.dirname(os.path.abspath(user.path)) if user else ""
            self.address = str(httpx.URL(self._cluster["server"]).copy_with(userinfo=b"")).rstrip("/")
        except OSError as error:
            raise SourceError(f"cannot read the kubeconfig {paths}: {error.strerror}", _CHECK) from None
        except _MALFORMED:
            raise self._malformed() from None

    def connect(self, deadline: Deadline) -> Connection:
        try:
            self._resolve_credentials(deadline)
            # The library writes embedded keys to files, which must not outlast this call.
            with tempfile.TemporaryDirectory(prefix="gpudrift-") as folder:
                loaded = SimpleNamespace(api_key={}, ssl_ca_cert=None, cert_file=None, key_file=None, verify_ssl=True)
                loader = KubeConfigLoader(self._config, self.context, config_base_path=None, temp_file_path=folder)
                loader.load_and_set(loaded)
                tls = _tls(loaded)
            headers = [("Authorization", token.strip()) for token in list(loaded.api_key.values())[:1]]
            headers += [("Impersonate-User", name) for name in filter(None, [self._user.get("as")])]
            headers += [("Impersonate-Group", name) for name in self._user.get("as-groups") or ()]
            client = httpx.Client(
                base_url=self.address,
                headers=[*headers, ("User-Agent", "gpudrift")],
                verify=tls,
                proxy=self._cluster.get("proxy-url") or None,
                trust_env=not is_loopback(self.address),
            )
        except ImportError:
            raise SourceError("the cluster's SOCKS proxy needs another package", "Install httpx[socks].") from None
        except (OSError, ConfigException):
            cause = f"a certificate, key or token file that the kubeconfig {self._paths} names is missing or unusable"
            raise SourceError(cause, _CHECK) from None
        except _MALFORMED:
            raise self._malformed() from None
        name = self._cluster.get("tls-server-name")
        return Connection(client, self.address, {"sni_hostname": name} if name else {})

    def _resolve_credentials(self, deadline: Deadline) -> None:
        """The library would run a plugin with no time limit, and spend a refresh token that kubectl still needs."""
        user = self._user
        if not self.address.startswith("https:") and not is_loopback(self.address):
            user.clear()  # like kubectl, send no credential in the clear
        provider = (user.pop("auth-provider", None) or {}).get("config") or {}
        if token := provider.get("id-token") or provider.get("access-token"):
            user["token"] = token
        if (plugin := user.pop("exec", None)) and not ("token" in user or "tokenFile" in user):
            given = run_plugin(plugin, self._cluster, self._user_folder, deadline)
            if given.token:
                user["token"] = given.token
            if given.client_certificate_data:
                user["client-certificate-data"] = base64.b64encode(given.client_certificate_data.encode()).decode()
                user["client-key-data"] = base64.b64encode(given.client_key_data.encode()).decode()

    def _malformed(self) -> SourceError:
        """The library's and the parser's own messages can quote a token."""
        return SourceError(f"the kubeconfig {self._paths} is malformed or incomplete", _CHECK)


_MALFORMED = (ConfigException, yaml.YAMLError, httpx.InvalidURL, ValueError, TypeError, LookupError, AttributeError)


def _tls(loaded: SimpleNamespace) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=loaded.ssl_ca_cert)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # on from Python 3.13, and many clusters' CAs fail it
    if not loaded.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if loaded.cert_file:
        context.load_cert_chain(loaded.cert_file, loaded.key_file, password="")  # never prompt
    return context


def is_loopback(url: str) -> bool:
    """kubectl sends no such address through $HTTPS_PROXY."""
    host = httpx.URL(url).host
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

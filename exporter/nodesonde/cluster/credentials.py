"""Where the API server is and how to prove who we are: from the pod's account, or from a kubeconfig."""

import asyncio
import logging
import os
import ssl
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import yaml

from nodesonde.cluster import library

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PLUGIN_TIMEOUT = 120  # A credential plugin may wait for a login in a browser.
_REREAD_AFTER = 60


class CredentialsError(Exception):
    """Its text is one sentence for the user."""


@dataclass(slots=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    renew: Callable[[], Awaitable[str]]
    """Gives the Authorization header afresh."""
    header: str = ""
    server_name: str | None = None
    proxy: str | None = None
    use_proxy_variables: bool = False
    namespace: str = "default"
    reread: bool = False
    _read_at: float = 0

    async def authorization(self, *, rejected: bool = False) -> str:
        if rejected or (self.reread and time.monotonic() - self._read_at > _REREAD_AFTER):
            self.header, self._read_at = await self.renew(), time.monotonic()
        return self.header


async def find(kubeconfig: str | None = None, context: str | None = None) -> Credentials:
    """As kubectl does: the flag, KUBECONFIG, ~/.kube/config, and last the pod's own account."""
    if kubeconfig:
        return await _from_kubeconfig([kubeconfig], context)
    paths = [path for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    default = Path.home() / ".kube" / "config"
    if not paths and not context and not os.access(default, os.R_OK) and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _in_cluster()
    return await _from_kubeconfig(paths or [str(default)], context)


def _in_cluster() -> Credentials:
    loader = library.load("config.incluster_config")

    def read() -> Any:
        found = SimpleNamespace(api_key={})
        try:
            loader.InClusterConfigLoader(str(ACCOUNT / "token"), str(ACCOUNT / "ca.crt"), False).load_and_set(found)
        except (loader.ConfigException, OSError) as error:
            raise CredentialsError(f"cannot read the pod's service account: {error}") from error
        return found

    async def renew() -> str:
        return str(read().api_key["BearerToken"]).strip()

    found = read()
    namespace = (ACCOUNT / "namespace").read_text().strip()
    header = found.api_key["BearerToken"].strip()
    return Credentials(found.host, _tls(found), renew, header, namespace=namespace, reread=True)


async def _from_kubeconfig(paths: list[str], context: str | None) -> Credentials:
    where = os.pathsep.join(paths)
    module = library.load("config.kube_config")
    logging.getLogger(module.__name__).disabled = True  # It logs what it then raises.

    async def read() -> tuple[Any, Any]:
        found = SimpleNamespace(api_key={})
        try:
            loader = _loader(module, paths, context)
            async with asyncio.timeout(_PLUGIN_TIMEOUT):
                await loader.load_and_set(found)
            found.tls = _tls(found)
        except CredentialsError:
            raise
        except Exception as error:  # The library lets through whatever a wrongly shaped file causes.
            problem = " ".join(str(error).split()) or type(error).__name__
            raise CredentialsError(f"cannot use the kubeconfig {where}: {problem}") from error
        if not hasattr(found, "host"):
            raise CredentialsError(f"the kubeconfig {where} gives no server for this context")
        return loader, found

    async def renew() -> str:
        return str((await read())[1].api_key.get("BearerToken", "")).strip()

    loader, found = await read()
    return Credentials(
        server=found.host.rstrip("/") if "://" in found.host else f"https://{found.host}",
        tls=found.tls,
        renew=renew,
        header=found.api_key.get("BearerToken", "").strip(),
        server_name=getattr(found, "tls_server_name", None),
        proxy=getattr(found, "proxy", None),
        use_proxy_variables=True,
        namespace=loader.current_context["context"].get("namespace") or "default",
    )


def _loader(module: Any, paths: list[str], context: str | None) -> Any:
    files = {path: Path(path).expanduser() for path in paths}
    if not any(file.exists() for file in files.values()):
        raise CredentialsError(f"there is no kubeconfig at {' or '.join(paths)}; give one with --kubeconfig")
    contents = {path: yaml.safe_load(file.read_bytes()) for path, file in files.items() if file.exists()}
    for path, content in contents.items():
        if content is not None and not isinstance(content, dict):
            raise CredentialsError(f"{path} is not a kubeconfig")
    contents = {path: content for path, content in contents.items() if content}
    # kubectl takes the first file's current context, and the library would take the last one's.
    context = context or next((c["current-context"] for c in contents.values() if c.get("current-context")), None)
    if not context:
        raise CredentialsError(f"the kubeconfig {os.pathsep.join(paths)} has no current context; give --context")
    known = [entry["name"] for content in contents.values() for entry in content.get("contexts") or ()]
    if context not in known:
        raise CredentialsError(f"the kubeconfig has no context {context!r}; it has {', '.join(known) or 'none'}")
    merged = module.KubeConfigMerger(os.pathsep.join(contents)).config
    return module.KubeConfigLoader(merged, active_context=context, config_base_path=None)


def _tls(found: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=getattr(found, "ssl_ca_cert", None))
    # Python 3.13 turns this on, and the CAs of many older clusters fail it. kubectl accepts them.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if getattr(found, "cert_file", None):
        context.load_cert_chain(found.cert_file, getattr(found, "key_file", None))
    if not getattr(found, "verify_ssl", True):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context

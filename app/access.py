"""Who may call what. A path is closed unless it is listed here."""

import hashlib
import ipaddress
import re
from collections.abc import Mapping
from functools import lru_cache

from app.errors import Problem
from app.settings import Settings

_OPEN_PATH = re.compile(r"/(|health|ready|docs|openapi\.json|ui/.*|static-offline-docs/.*)")
_PREDICT_KEY_PATH = re.compile(r"/models/[^/]+/(predict|explain)")


def is_open(path: str) -> bool:
    return _OPEN_PATH.fullmatch(path) is not None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Access:
    def __init__(self, settings: Settings) -> None:
        # Only digests are compared, so the time a look-up takes says nothing about a key.
        self._full = {_digest(key.encode()) for key in settings.api_keys}
        self._predict = {_digest(key.encode()) for key in settings.predict_keys}
        self._hosts = {host.lower() for host in settings.allowed_hosts}
        self._checks_host = bool(self._hosts) or is_loopback(settings.host)
        self._accepts_host = lru_cache(maxsize=64)(self._is_our_name)

    def check(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> None:
        if method in ("GET", "HEAD") and is_open(path):
            return
        if self._full or self._predict:
            self._check_key(method, path, headers.get(b"authorization", b""))
        else:
            self._check_site(headers)

    def _check_key(self, method: str, path: str, authorization: bytes) -> None:
        scheme, _, key = authorization.partition(b" ")
        digest = _digest(key.strip()) if scheme.lower() == b"bearer" else None
        if digest in self._full:
            return
        if digest not in self._predict:
            raise Problem(
                401,
                "unauthorized",
                "This service needs a key it knows. Send the header 'Authorization: Bearer KEY'.",
                headers={"WWW-Authenticate": "Bearer"},
            )
        if method != "POST" or not _PREDICT_KEY_PATH.fullmatch(path):
            raise Problem(
                403,
                "forbidden",
                "This key may only predict and explain. Use one of GBDT_API_KEYS.",
            )

    def _check_site(self, headers: Mapping[bytes, bytes]) -> None:
        """With no keys, any page that the operator's browser opens could call the service."""
        host = headers.get(b"host", b"")
        if site := headers.get(b"sec-fetch-site"):
            cross_site = site not in (b"same-origin", b"none")
        else:
            origin = headers.get(b"origin")
            cross_site = origin is not None and origin.partition(b"://")[2] != host
        if cross_site:
            raise Problem(
                403,
                "cross_site_request",
                "A page of another site may not call this service. Call it from a program, "
                "or from its own page.",
            )
        if self._checks_host and not self._accepts_host(host):
            raise Problem(
                403,
                "unknown_host",
                "The Host header is not a name of this service. Add it to GBDT_ALLOWED_HOSTS, "
                "or set GBDT_API_KEYS.",
            )

    def _is_our_name(self, host: bytes) -> bool:
        """A site can point its own DNS name at us, but not an address or a name with no dot."""
        name = host.decode("latin-1").partition(":")[0].lower()
        is_address = name.startswith("[") or name.replace(".", "").isdigit()
        return is_address or "." not in name or name.endswith(".localhost") or name in self._hosts


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()

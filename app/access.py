"""Who may call what: by key if any is set, and otherwise by the calling site."""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from app.errors import Problem
from app.settings import Settings

Rights = Literal["public", "predict", "all"]
# A path is closed unless it is listed here.
_OPEN_PATH = re.compile(
    r"/(|health|ready|docs|openapi\.json|ui/.*|static-offline-docs/.*|v2/health/(live|ready))"
)
_PREDICT_KEY_REQUEST = re.compile(
    r"POST /models/[^/]+/(predict|explain|forecast)"
    r"|(GET|POST) /v2(/|/models/[^/]+(/versions/[^/]+)?(/ready|/infer)?)?"
)


class AccessControl:
    """Checks each request against the keys and the host names of the settings."""

    def __init__(self, settings: Settings) -> None:
        # Only digests are compared, so the time a look-up takes says nothing about a key.
        self._full = {_digest(key.encode()) for key in settings.api_keys}
        self._predict = {_digest(key.encode()) for key in settings.predict_keys}
        self._hosts = {host.lower() for host in settings.allowed_hosts}
        self._accepts_host = lru_cache(maxsize=64)(self._is_our_name)

    def check(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> Rights:
        """Return the caller's rights, or raise a 401 or 403 if they do not cover the request."""
        if method in ("GET", "HEAD") and _OPEN_PATH.fullmatch(path):
            return "public"
        if self._full or self._predict:
            return self._check_key(method, path, headers.get(b"authorization", b""))
        self._check_site(headers)
        return "all"

    def _check_key(self, method: str, path: str, authorization: bytes) -> Rights:
        scheme, _, key = authorization.partition(b" ")
        digest = _digest(key.strip()) if scheme.lower() == b"bearer" else None
        if digest in self._full:
            return "all"
        if digest not in self._predict:
            raise Problem(
                401,
                "unauthorized",
                "This service needs a key it knows. Send the header 'Authorization: Bearer KEY'.",
                headers={"WWW-Authenticate": "Bearer"},
            )
        if not _PREDICT_KEY_REQUEST.fullmatch(f"{method} {path}"):
            raise Problem(
                403,
                "forbidden",
                "This key may only predict, forecast and explain. Use one of GBDT_API_KEYS.",
            )
        return "predict"

    def _check_site(self, headers: Mapping[bytes, bytes]) -> None:
        """Refuse other sites, since with no keys any page in a browser could call the service."""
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
        if not self._accepts_host(host):
            raise Problem(
                403,
                "unknown_host",
                "The Host header is not a name of this service. Add it to GBDT_ALLOWED_HOSTS, "
                "or set GBDT_API_KEYS.",
            )

    def _is_our_name(self, host: bytes) -> bool:
        """Check a Host header. A site can point its DNS name at us, but no address or bare name."""
        name = host.decode("latin-1").partition(":")[0].lower()
        is_address = name.startswith("[") or name.replace(".", "").isdigit()
        return is_address or "." not in name or name.endswith(".localhost") or name in self._hosts


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()

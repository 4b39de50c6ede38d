"""The server's security checks (token, Host and Origin) and its security headers."""

from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import parse_qs, urlsplit

from websockets import Headers

_POLICY = (
    "default-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; "
    "object-src 'none'; frame-ancestors 'self'; script-src 'self'"
)
_VISER_SCRIPTS = " 'unsafe-inline' 'unsafe-eval' blob: data:"
NO_TOKEN = "This server needs its token. Open the whole address that simstrata printed when it started."


def authorised_path(target: str, token: str) -> str | None:
    """Return the requested path, or None unless the target is `/PATH?token=TOKEN` or `/TOKEN/PATH`.

    JavaScript modules and viser's socket inherit their parent's path but not its query, hence the second
    form. A cookie is unsafe: a browser sends it to every port of the host, and so to other users' servers.
    """
    path, _, query = target.partition("?")
    first, _, rest = path.removeprefix("/").partition("/")
    if _is_token(first, token):
        return f"/{rest}"
    return path if _is_token(parse_qs(query).get("token", [""])[0], token) else None


def _is_token(candidate: str, token: str) -> bool:
    return candidate.isascii() and compare_digest(candidate, token)


def is_loopback(host: str) -> bool:
    """Return whether a host is `localhost` or a loopback address."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def refusal_reason(headers: Headers, names: frozenset[str] | None) -> str | None:
    """Return why a request's Host, Origin or fetch metadata is refused, or None if it is accepted.

    `names` is None for a server on loopback. Any other server also accepts these host names and every IP
    address, since DNS rebinding needs a name of the attacker's own. Any port is accepted, for tunnels.
    """
    hosts = headers.get_all("Host")
    origins = headers.get_all("Origin")
    if len(hosts) != 1 or not _is_ours(hosts[0], names):
        return "This server does not answer to that host name. Open it as 127.0.0.1."
    if any(
        origin.lower() not in (f"{s}://{hosts[0].lower()}" for s in ("http", "https")) for origin in origins
    ):
        return "This server answers only its own pages."
    # Requests for images, scripts and iframes carry no Origin. A link that the user follows is let through.
    foreign = {"cross-site", "same-site"} & set(headers.get_all("Sec-Fetch-Site"))
    if foreign and headers.get_all("Sec-Fetch-Dest") != ["document"]:
        return "This server answers only its own pages."
    return None


def security_headers(of_viser: bool) -> dict[str, str]:
    """Return the headers that stop a page loading from, or being framed by, another site."""
    return {
        "Content-Security-Policy": _POLICY + (_VISER_SCRIPTS if of_viser else ""),
        "Cross-Origin-Resource-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",
    }


def _is_ours(host: str, names: frozenset[str] | None) -> bool:
    try:
        parts = urlsplit(f"//{host}")
        if parts.netloc != host or "@" in host or (name := parts.hostname) is None:
            return False
        return is_loopback(name) or (names is not None and (name in names or bool(ip_address(name))))
    except ValueError:
        return False

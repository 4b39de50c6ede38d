"""HTTPS downloads with progress reports, resumption, retries and checksums."""

import http.client
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock

from simstrata.assets.progress import Progress
from simstrata.utils.errors import InputError, SimstrataError
from simstrata.utils.files import sha256

RETRY_DELAYS = (1.0, 2.0, 4.0)
"""Seconds to wait before each retry. The count restarts whenever a try downloads further than before."""
TIMEOUT = 30.0


class DownloadError(SimstrataError):
    """A file could not be fetched."""


def install_archive(
    url: str,
    target: Path,
    unpack: Callable[[Path, Path], None],
    progress: Progress | None = None,
    checksum: str | None = None,
) -> None:
    """Download an archive, and have `unpack(archive, folder)` make the folder `target` from it.

    The folder appears whole or not at all. If it exists by then, nothing is fetched.
    """
    if not (url.startswith("https://") or _is_local_mirror(url)):
        raise InputError(
            f"Cannot fetch {url!r}: the address must start with https://. "
            "Plain http is only for a mirror on this machine, such as http://localhost:8000."
        )
    progress = progress or (lambda *_: None)
    archive = target.with_name(f".{target.name}.part")
    with _writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(archive.with_suffix(".lock")):
            if target.exists():
                return
            _download(url, archive, f"Fetching {target.name} (kB)", progress)
            with TemporaryDirectory(prefix=".unpacking", dir=target.parent) as temporary:
                staged = Path(temporary, target.name)
                staged.mkdir()
                try:
                    if checksum:
                        _verify(archive, checksum, f"Checking {target.name}", progress)
                    unpack(archive, staged)
                except InputError as error:
                    archive.unlink()
                    cause = str(error).replace(str(archive), "It")
                    raise DownloadError(f"What {url} sent was thrown away. {cause}") from error
                staged.rename(target)
            archive.unlink()


def _is_local_mirror(url: str) -> bool:
    """Return whether the URL is plain HTTP on loopback, where nothing crosses a network."""
    try:
        host = urlsplit(url).hostname or ""
        return url.startswith("http://") and (host == "localhost" or ip_address(host).is_loopback)
    except ValueError:
        return False


class _SecureRedirects(urllib.request.HTTPRedirectHandler):
    """Follows a redirect to https, or from one local mirror to another."""

    def redirect_request(self, request: urllib.request.Request, *details: Any) -> Any:
        response, *_, target = details
        if target.startswith("https://") or (_is_local_mirror(request.full_url) and _is_local_mirror(target)):
            return super().redirect_request(request, *details)
        response.close()
        raise DownloadError(
            f"Cannot fetch {request.full_url}: it redirects to {target!r}, which is not https."
        )


def _open(request: urllib.request.Request) -> Any:
    """Open a request. Only HTTPS uses the user's proxy, so that local mirror requests stay on the machine."""
    proxies = {scheme: proxy for scheme, proxy in urllib.request.getproxies().items() if scheme == "https"}
    opener = urllib.request.build_opener(_SecureRedirects, urllib.request.ProxyHandler(proxies))
    return opener.open(request, timeout=TIMEOUT)


def _verify(archive: Path, checksum: str, stage: str, progress: Progress) -> None:
    progress(stage, 0, 1)
    if (found := sha256(archive)) != checksum.lower():
        raise InputError(f"Its SHA-256 is {found}, not {checksum}.")
    progress(stage, 1, 1)


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DownloadError(
            f"Cannot write {target}: {error.strerror}. SIMSTRATA_DATA names the folder for fetched files."
        ) from error


def _download(url: str, file: Path, stage: str, progress: Progress) -> None:
    file.touch()
    failures = 0
    furthest = file.stat().st_size
    progress(stage, furthest // 1000, furthest // 1000 + 1)  # The server may take long to answer.
    while fault := _try(url, file, stage, progress):
        size = file.stat().st_size
        failures = 0 if size > furthest else failures
        furthest = max(size, furthest)
        if failures == len(RETRY_DELAYS):
            raise DownloadError(f"Cannot fetch {url}: {fault}. Running the command again resumes it.")
        time.sleep(RETRY_DELAYS[failures])
        failures += 1


def _try(url: str, file: Path, stage: str, progress: Progress) -> str | None:
    """Download the rest of `file`. Return None on success, or the reason for a failure worth retrying."""
    done = file.stat().st_size
    try:
        request = urllib.request.Request(url, headers={"Range": f"bytes={done}-"} if done else {})
        response = _open(request)
    except urllib.error.HTTPError as error:
        error.close()
        if error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            file.write_bytes(b"")
        elif error.code < 500 and error.code not in (408, 429):
            raise DownloadError(
                f"Cannot fetch {url}: the server says {error.code} {error.reason}."
            ) from error
        return f"the server says {error.code} {error.reason}"
    except (ValueError, http.client.InvalidURL) as error:
        raise InputError(f"Cannot fetch {url!r}: {error}.") from error
    except (OSError, http.client.HTTPException) as error:
        return str(getattr(error, "reason", error))
    done = done if response.status == http.HTTPStatus.PARTIAL_CONTENT else 0
    total = None if response.length is None else done + response.length
    with response, file.open("ab" if done else "wb") as output:
        while True:
            try:
                chunk = response.read1(1 << 18)
            except (OSError, http.client.HTTPException) as error:
                return f"the connection broke ({error})"
            if not chunk:
                break
            done += output.write(chunk)
            progress(stage, done // 1000, (total or 2 * done) // 1000)
    if total is not None and done < total:
        return f"the connection closed after {done:,} of {total:,} bytes"
    progress(stage, done // 1000, done // 1000)
    return None

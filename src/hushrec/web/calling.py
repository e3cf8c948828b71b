"""Send requests to another party, and keep trying while it is away."""

import logging
import math
import random
import ssl
import time
from collections.abc import Mapping, Sequence
from http.cookiejar import CookieJar
from pathlib import Path
from typing import Any

import httpx

from hushrec.data.paths import Place
from hushrec.defaults import LOOPBACK
from hushrec.errors import InputError, NetworkError, ProtocolError

MOST_BYTES = 2**28
SILENCE_SECONDS = 60
_LONGEST_PAUSE = 5.0
_notes = logging.getLogger("hushrec")


class Refusal(ProtocolError):
    """A request is refused with this HTTP status."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def checked_url(url: str, schemes: Sequence[str] = ("https",)) -> httpx.URL:
    try:
        parsed = httpx.URL(str(url).strip())
        is_sound = parsed.scheme in schemes and parsed.host and 0 < (parsed.port or 443) < 2**16
    except (httpx.InvalidURL, UnicodeError) as error:
        raise InputError(f"{url!r} is not an address: {error}.") from error
    if not is_sound:
        raise InputError(f"{url!r} is not an address such as {schemes[0]}://HOST:PORT.")
    return parsed


def trusting_file(path: Place | None) -> ssl.SSLContext:
    try:
        certificates = None if path is None else Path(path).read_text("ascii", "ignore")
    except OSError as error:
        raise InputError(f"Cannot read the certificate {path}: {error.strerror}.") from error
    return trusting(certificates)


def trusting(certificates: str | None, *, and_system: bool = False) -> ssl.SSLContext:
    """Trust these certificates, in PEM, whoever signed them; or else those that the system does."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if certificates is None or and_system:
        context.load_default_certs()
    try:
        if certificates is not None:
            context.load_verify_locations(cadata=certificates)
    except (ssl.SSLError, TypeError, ValueError) as error:
        raise InputError("The file of certificates to trust has none in PEM form.") from error
    return context


class _NoCookies(CookieJar):
    def extract_cookies(self, response: object, request: object) -> None:
        """The standard parser prints a traceback for some malformed cookies."""


def plain_client(**options: Any) -> httpx.Client:
    return httpx.Client(cookies=_NoCookies(), **options)


def read_answer(client: httpx.Client, request: httpx.Request, most_bytes: int, deadline: float = math.inf) -> bytes:
    """The body of a success. Nothing is decompressed, and no redirect is followed."""
    request.headers["Accept-Encoding"], body = "identity", bytearray()
    try:
        response = client.send(request, stream=True)
    except (httpx.InvalidURL, UnicodeError) as error:  # httpx parses a redirect even though it will not follow it
        raise ProtocolError("Its answer is malformed.") from error
    try:
        for chunk in response.iter_raw():
            body += chunk
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("the answer comes too slowly")
            if len(body) > most_bytes and not response.is_success:
                break
            if len(body) > most_bytes:
                raise ProtocolError(f"Its answer is longer than {most_bytes:,} bytes.")
    finally:
        response.close()
    if response.status_code == httpx.codes.NOT_FOUND:
        raise Refusal(404, "It is not the kind of party that was expected. Check the address and its port.")
    if response.status_code != httpx.codes.OK:
        reason = "".join(filter(str.isprintable, body[:400].decode(errors="replace")))
        raise Refusal(response.status_code, reason or f"Status {response.status_code}.")
    return bytes(body)


class Caller:
    """Every request that it sends may be sent twice. After `hang_up`, the next one connects again."""

    def __init__(self, url: str, token: str, trusted: ssl.SSLContext, patience: float) -> None:
        self._address, self._trusted = checked_url(url), trusted
        self.host = self._address.host
        self.url, self.token, self.patience = str(self._address), token, patience
        self._client: httpx.Client | None = None

    def send(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        query: Mapping[str, str | int] | None = None,
        most_bytes: int = MOST_BYTES,
    ) -> bytes:
        """The answer's body. A refusal is raised at once, and silence after `patience` seconds of it."""
        pause, give_up, client = 0.1, None, self._connected()
        headers = {"Authorization": f"Bearer {self.token}"}
        while True:
            try:
                request = client.build_request(method, path, content=body, params=query, headers=headers)
                return read_answer(client, request, most_bytes)
            except Refusal as refusal:
                if refusal.status < 500 and refusal.status not in (408, 429):
                    raise Refusal(refusal.status, f"{self.url} refused: {refusal}") from refusal
                cause = str(refusal).rstrip(".")
            except ProtocolError as error:
                raise ProtocolError(f"{self.url}: {error}") from error
            except httpx.TransportError as error:
                if "CERTIFICATE_VERIFY_FAILED" in (cause := str(error) or type(error).__name__):
                    raise NetworkError(
                        f"The certificate of {self.url} is not trusted ({cause}). A device needs the server's"
                        " certificate in --ca, the server needs each merger's latest card, and both need the address"
                        " that the certificate is for."
                    ) from error
            if give_up is None:
                give_up = time.monotonic() + self.patience
                _notes.info("No answer from %s (%s). Trying for %g s.", self.url, cause, self.patience)
            if time.monotonic() >= give_up:
                raise NetworkError(f"{self.url} did not answer for {self.patience:g} s ({cause}).")
            time.sleep(random.uniform(pause / 2, pause))  # so that a crowd does not come back at one instant
            pause = min(2 * pause, _LONGEST_PAUSE)

    def hang_up(self) -> None:
        if self._client is not None:
            self._client.close()
        self._client = None

    def _connected(self) -> httpx.Client:
        self._client = self._client or plain_client(
            base_url=self._address,
            verify=self._trusted,
            timeout=httpx.Timeout(SILENCE_SECONDS, connect=20),
            trust_env=self._address.host not in LOOPBACK,  # a proxy cannot reach this machine's own ports
        )
        return self._client

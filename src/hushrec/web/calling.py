"""Send requests to another party, and keep trying while it is away."""

import logging
import random
import ssl
import time
from collections.abc import Mapping

import httpx

from hushrec.errors import InputError, NetworkError, ProtocolError

MOST_BYTES = 2**28
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_LONGEST_PAUSE = 5.0
_notes = logging.getLogger("hushrec")


class Refusal(ProtocolError):
    """A request is refused with this HTTP status."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def https_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
    except (httpx.InvalidURL, TypeError) as error:
        raise InputError(f"{url!r} is not an address: {error}.") from error
    if parsed.scheme != "https" or not parsed.host or not 0 < (parsed.port or 443) < 2**16:
        raise InputError(f"{url!r} is not an address such as https://127.0.0.1:8440. All parties use TLS.")
    return parsed


class Caller:
    """Trusts `certificate` if there is one, else the system's. Every request that it sends may be sent twice."""

    def __init__(self, url: str, token: str, certificate: str | None, patience: float) -> None:
        address = https_url(url)
        try:
            trusted = ssl.create_default_context(cadata=certificate)
        except (ssl.SSLError, TypeError, ValueError) as error:
            raise InputError(f"The certificate for {url} is not one in PEM form.") from error
        self.url, self._token, self._patience = url, token, patience
        self._client = httpx.Client(
            base_url=address,
            verify=trusted,
            timeout=httpx.Timeout(60, connect=20),
            headers={"Accept-Encoding": "identity"},
            trust_env=address.host not in _LOOPBACK,  # a proxy cannot reach this machine's own ports
        )

    def send(
        self, method: str, path: str, body: bytes | None = None, query: Mapping[str, str | int] | None = None
    ) -> bytes:
        """The answer's body. A refusal is raised at once, and silence after `patience` seconds of it."""
        pause, give_up = 0.1, None
        while True:
            try:
                status, answer = self._attempt(method, path, body, query)
            except httpx.TransportError as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    raise NetworkError(
                        f"The certificate of {self.url} is not trusted ({error}). If it made its own, use its"
                        " certificate.pem, and the address that it was started with."
                    ) from error
                cause = str(error) or type(error).__name__
            else:
                if status == httpx.codes.OK:
                    return answer
                cause = "".join(filter(str.isprintable, answer[:400].decode(errors="replace"))) or f"status {status}"
                if status < 500 and status not in (httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS):
                    raise Refusal(status, f"{self.url} refused: {cause}")
            if give_up is None:
                give_up = time.monotonic() + self._patience
                _notes.info("No answer from %s (%s). Trying for %g s.", self.url, cause, self._patience)
            if time.monotonic() >= give_up:
                raise NetworkError(f"{self.url} did not answer for {self._patience:g} s ({cause}).")
            time.sleep(random.uniform(pause / 2, pause))  # so that a crowd does not come back at one instant
            pause = min(2 * pause, _LONGEST_PAUSE)

    def close(self) -> None:
        self._client.close()

    def _attempt(
        self, method: str, path: str, body: bytes | None, query: Mapping[str, str | int] | None
    ) -> tuple[int, bytes]:
        headers, answer = {"Authorization": f"Bearer {self._token}"}, bytearray()
        with self._client.stream(method, path, content=body, params=query, headers=headers) as response:
            for chunk in response.iter_raw():
                answer += chunk
                if len(answer) > MOST_BYTES:
                    raise ProtocolError(f"{self.url} sent more than {MOST_BYTES:,} bytes.")
        return response.status_code, bytes(answer)

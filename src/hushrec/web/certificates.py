"""A self-signed certificate, for a party whose callers will be handed it."""

import ipaddress
import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from hushrec.data.output import replacing
from hushrec.data.paths import Place
from hushrec.errors import InputError

_LIFE = timedelta(days=3650)


def own_certificate(folder: Path, host: str) -> tuple[Path, Path]:
    """The paths of the certificate and its key, which are made once and kept, since callers pin them."""
    certificate, key = folder / "certificate.pem", folder / "certificate.key"
    if not certificate.exists():
        _make(certificate, key, host)
    try:
        extensions = x509.load_pem_x509_certificate(certificate.read_bytes()).extensions
        names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, x509.ExtensionNotFound) as error:
        raise InputError(f"{certificate} is damaged. Delete it, and a new one is made.") from error
    if _name(host) not in names:
        raise InputError(f"{certificate} is not for {host}. Delete it, and hand out the new one that is made.")
    return certificate, key


def chain_in(certificate: Place) -> str:
    """The certificates in a file, without any key that it also holds."""
    try:
        chain = x509.load_pem_x509_certificates(Path(certificate).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{certificate} is missing, or has no certificate in PEM form.") from error
    return "".join(link.public_bytes(Encoding.PEM).decode() for link in chain)


def _make(certificate: Path, key: Path, host: str) -> None:
    private, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"hushrec {secrets.token_hex(8)}")])
    names = dict.fromkeys(map(_name, (host, "localhost", "127.0.0.1", "::1")))
    signed = (
        x509.CertificateBuilder(subject, subject, private.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _LIFE)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(private, hashes.SHA256())
    )
    with replacing(key, private=True) as file:
        file.write(private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    with replacing(certificate) as file:
        file.write(signed.public_bytes(Encoding.PEM))


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)

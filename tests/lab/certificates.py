"""A throwaway certificate authority."""

import datetime
import ipaddress
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


@dataclass(frozen=True)
class Pair:
    certificate: Path
    key: Path


def write_key(path):
    key = ec.generate_private_key(ec.SECP256R1())
    path.touch(mode=0o600)
    path.write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
    )
    return key


def _alternative_name(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _draft(subject, issuer, key, valid_for):
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=30))
        .not_valid_after(now + valid_for)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


class Authority:
    """Kept in a directory, and created there on first use."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self.certificate = self.directory / "ca.crt"
        self._key = self.directory / "ca.key"
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "nodesonde lab")])
        if not self.certificate.exists():
            self._create()

    def _create(self):
        self.directory.mkdir(parents=True, exist_ok=True)
        key = write_key(self._key)
        signs_certificates = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        certificate = (
            _draft(self._name, self._name, key, datetime.timedelta(days=365))
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(signs_certificates, critical=True)
            .sign(key, hashes.SHA256())
        )
        self.certificate.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))

    def issue(self, name, hosts=(), group=None, expired=False):
        pair = Pair(self.directory / f"{name}.crt", self.directory / f"{name}.key")
        subject = [x509.NameAttribute(NameOID.COMMON_NAME, name)]
        if group:
            subject.append(x509.NameAttribute(NameOID.ORGANIZATION_NAME, group))
        signer = serialization.load_pem_private_key(self._key.read_bytes(), None)
        valid_for = datetime.timedelta(days=-1 if expired else 365)
        certificate = (
            _draft(x509.Name(subject), self._name, write_key(pair.key), valid_for)
            .add_extension(x509.SubjectAlternativeName(map(_alternative_name, hosts or [name])), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
            .sign(signer, hashes.SHA256())
        )
        pair.certificate.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
        return pair

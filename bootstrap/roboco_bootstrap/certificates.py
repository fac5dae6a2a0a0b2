"""A private certificate authority and one server certificate, for a stack that turns TLS on and brings none."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from roboco_common.home import SERVICES, Home, write_private

LIFETIME = timedelta(days=3650)
NAMES = ("localhost", "postgres", "kafka", *SERVICES)
SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


def ensure_certificates(home: Home) -> None:
    """The authority's key is thrown away, so trusting the authority trusts this one certificate."""
    if home.tls_server_file.exists():
        return
    signer, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    hosts = [x509.IPAddress(ip_address("127.0.0.1")), *map(x509.DNSName, NAMES)]
    authority = (
        _draft("RoboCo authority", signer, signer)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(SIGNS_CERTIFICATES, critical=True)
        .sign(signer, SHA256())
    )
    server = (
        _draft("RoboCo", key, signer)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(signer, SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    write_private(home.tls_authority_file, authority.public_bytes(Encoding.PEM).decode())
    write_private(home.tls_server_file, (private + server.public_bytes(Encoding.PEM)).decode())


def _draft(
    name: str, key: ec.EllipticCurvePrivateKey, signer: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
        .issuer_name(x509.Name.from_rfc4514_string("CN=RoboCo authority"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )

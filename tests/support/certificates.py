"""A private authority, with a server's and a client's certificate from it."""

import datetime
import ssl
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def make_certificates(folder):
    """Writes NAME.pem and NAME.key for ca, server (127.0.0.1), client, and stranger, whom ca did not sign."""
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "server", "client", "stranger")}
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    for name, key in keys.items():
        issuer = "stranger" if name == "stranger" else "ca"
        names = [x509.Name.from_rfc4514_string(f"CN={each}") for each in (issuer, name)]
        builder = x509.CertificateBuilder(*names, key.public_key(), x509.random_serial_number(), now - day, now + day)
        for extension, critical in (
            (x509.BasicConstraints(name == "ca", None), True),
            (x509.KeyUsage(True, False, False, False, False, name == "ca", False, False, False), True),
            (x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False),
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(keys[issuer].public_key()), False),
        ):
            if not (name == "ca" and isinstance(extension, x509.KeyUsage)):  # as `openssl req -x509` leaves it out
                builder = builder.add_extension(extension, critical)
        pem = serialization.Encoding.PEM
        (folder / f"{name}.pem").write_bytes(builder.sign(keys[issuer], hashes.SHA256()).public_bytes(pem))
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (folder / f"{name}.key").write_bytes(private)
    return folder


def server_context(folder, wants_certificate=False):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    if wants_certificate:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(folder / "ca.pem")
    return context

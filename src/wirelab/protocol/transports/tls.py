"""TLS: whom to trust, which certificate to show, and what a failure means. Import it late: `ssl` is slow to load."""

import os
import ssl
import sys
from functools import lru_cache
from pathlib import Path
from typing import NoReturn

from wirelab._util.errors import InputError
from wirelab.protocol.transports.base import WANTS_CERTIFICATE, Tls

# OpenSSL's codes for a chain that ends at no trusted authority, and for a certificate made for another host.
_UNTRUSTED = (2, 18, 19, 20, 21)
_OTHER_HOST = (62, 64)
_REFUSES_OURS = ("UNKNOWN_CA", "BAD_CERTIFICATE", "CERTIFICATE_EXPIRED", "CERTIFICATE_UNKNOWN", "CERTIFICATE_REVOKED")
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")


def context(tls: Tls) -> ssl.SSLContext:
    """Trusts `tls.ca` as well as the system's authorities. Raises InputError for a file that cannot be used."""
    return _context(tls, os.environ.get("SSL_CERT_FILE"))


@lru_cache(maxsize=16)
def _context(tls: Tls, authorities: str | None) -> ssl.SSLContext:
    for name, path in (("SSL_CERT_FILE", authorities), ("--ca", tls.ca), ("--cert", tls.cert), ("--key", tls.key)):
        if path and not Path(path).is_file():
            raise InputError(f"{name} names '{path}', and there is no such file")
    if tls.key and not tls.cert:
        raise InputError("--key needs --cert, the certificate that the key belongs to")
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if authorities else _system_context()
    for name, path in (("SSL_CERT_FILE", authorities), ("--ca", tls.ca)):
        try:
            if path:
                made.load_verify_locations(path)
        except OSError as error:
            raise InputError(f"{name} names '{path}', which {_unusable(error, 'certificate')}") from None
    # Python 3.13 began to refuse an authority without keyUsage, as `openssl req -x509` makes it. curl and Node take it.
    made.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if tls.cert:
        _load_client_certificate(made, tls.cert, tls.key)
    return made


def _system_context() -> ssl.SSLContext:
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        return ssl.create_default_context()
    import httpx2  # it asks the operating system's own store, and takes longer to import than a call takes

    return httpx2.create_ssl_context()


def _load_client_certificate(made: ssl.SSLContext, cert: str, key: str | None) -> None:
    def refuse_passphrase() -> NoReturn:  # OpenSSL would ask at the terminal, once in each process
        raise InputError(f"the key in '{key or cert}' is encrypted; `openssl pkey -in FILE` prints it unencrypted")

    try:
        made.load_cert_chain(cert, key, refuse_passphrase)
    except OSError as error:
        if getattr(error, "reason", "") in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED", "KEY_TYPE_MISMATCH"):
            raise InputError(f"the key in '{key or cert}' does not belong to the certificate in '{cert}'") from None
        if key:
            raise InputError(f"--cert '{cert}' with --key '{key}' {_unusable(error, 'certificate and key')}") from None
        raise InputError(f"--cert '{cert}' {_unusable(error, 'certificate with its key')}; add --key") from None


def _unusable(error: OSError, wanted: str) -> str:
    return f"holds no {wanted} in PEM form" if isinstance(error, ssl.SSLError) else f"cannot be read: {error.strerror}"


def explain(error: ssl.SSLError) -> str:
    """The cause of a failure, and what mends it."""
    if isinstance(error, ssl.SSLCertVerificationError):
        said, code = getattr(error, "verify_message", str(error)), getattr(error, "verify_code", _UNTRUSTED[0])
        if code in _UNTRUSTED:
            return f"the server's certificate is not trusted ({said}); name its authority's certificate with --ca"
        if code in _OTHER_HOST:
            return f"the server's certificate is for another host ({said}); use a name that it lists in the URL"
        return f"the server's certificate is not valid: {said}"
    reason = getattr(error, "reason", None) or ""
    if reason.endswith("CERTIFICATE_REQUIRED"):
        return f"the server requires a client certificate; {WANTS_CERTIFICATE}"
    if reason.endswith(_REFUSES_OURS):
        alert = reason.partition("ALERT_")[2].lower().replace("_", " ")
        return f"the server does not accept the client's certificate ({alert}); give another with --cert and --key"
    if reason in _NOT_TLS:
        return "the server does not speak TLS on this port; try http://"
    if reason.endswith("HANDSHAKE_FAILURE") or isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError):
        return f"the server broke off the handshake; if it requires one, {WANTS_CERTIFICATE}"
    return reason.lower().replace("_", " ") or str(error)

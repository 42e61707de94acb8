"""The server's certificate, for gRPC and for the metrics port."""

import ssl

import grpc

from pleat.errors import StartError
from pleat.server.settings import TlsSettings


class Tls:
    def __init__(self, settings: TlsSettings) -> None:
        files = {}
        for name, path in settings:
            try:
                files[name] = path and path.read_bytes()
            except OSError as error:
                raise StartError(f"tls.{name}: cannot read the file: {error.strerror}") from None
        self.mutual = settings.client_ca_file is not None
        self.grpc = grpc.ssl_server_credentials(
            [(files["key_file"], files["cert_file"])], files["client_ca_file"], self.mutual
        )
        self.http = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            self.http.load_cert_chain(settings.cert_file, settings.key_file, password="")
        except ssl.SSLError:
            raise StartError(
                "tls: cert_file and key_file must be a PEM certificate and its own key, "
                "with no passphrase"
            ) from None
        if self.mutual:
            self.http.verify_mode = ssl.CERT_OPTIONAL  # A probe of /healthz has no certificate.
            try:
                self.http.load_verify_locations(settings.client_ca_file)
            except ssl.SSLError:
                raise StartError("tls.client_ca_file: must hold PEM certificates") from None

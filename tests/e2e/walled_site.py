"""A site that reaches its vendors only through a proxy with a password, under its own authority."""

import base64
import contextlib
import functools
import http.server
import ssl
import threading

from tests.lab import registry

# An address that no node has a route to. The proxy answers for it itself.
MIRROR = "192.0.2.1"
LOGIN = "ops:p@ss/w%rd #1"


class Handler(http.server.SimpleHTTPRequestHandler):
    """Tunnels to the mirror alone, and serves the lab's repositories inside the tunnel."""

    protocol_version = "HTTP/1.1"
    tunnelled = False

    def do_CONNECT(self):
        if (
            self.headers["Proxy-Authorization"]
            != f"Basic {base64.b64encode(LOGIN.encode()).decode()}"
        ):
            self.send_response(407)
            self.send_header("Proxy-Authenticate", 'Basic realm="site"')
            self.send_header("Content-Length", "0")
            self.end_headers()
        elif self.path != f"{MIRROR}:443":
            self.send_error(403)
        else:
            self.send_response(200)
            self.end_headers()
            with contextlib.suppress(OSError):
                self.request = self.server.tls.wrap_socket(self.request, server_side=True)
                self.tunnelled = True
                self.setup()
                self.handle()
            self.close_connection = True

    def send_head(self):
        return super().send_head() if self.tunnelled else self.send_error(403)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def walled_site(lab, folder):
    """Yields the settings that point at the mirror, and those that lead through the wall."""
    registry.make_certificates(folder, MIRROR)
    handler = functools.partial(Handler, directory=lab.services.folder / "served")
    with http.server.ThreadingHTTPServer((lab.network.address, 0), handler) as server:
        server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(folder / "server.crt", folder / "server.key")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirror = {"provision_driver_repo_url": f"https://{MIRROR}/cuda/{{dist}}/{{arch}}"}
        try:
            yield (
                mirror,
                {
                    "provision_proxy": f"http://{lab.network.address}:{server.server_port}",
                    "provision_no_proxy": [".lab.example", lab.subnet],
                    "provision_proxy_login": LOGIN,
                    "provision_ca_certificate": str(folder / "ca.crt"),
                },
            )
        finally:
            server.shutdown()

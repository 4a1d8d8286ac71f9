"""A daemon with two jobs: it records Alertmanager's notifications, and opens Prometheus on the machine's loopback."""

import asyncio
import json
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from tests.lab import network
from tests.lab.monitoring import PROMETHEUS_PORT, RECEIVER_PORT
from tests.lab.relay import relay_tcp


def main(directory):
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            notification = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with (directory / "notifications.jsonl").open("a") as file:
                file.write(json.dumps({**notification, "received_at": time.time()}) + "\n")
            self.send_response(200)
            self.end_headers()

    cp = network.host("cp")
    with cp.entered():
        receiver = HTTPServer(("127.0.0.1", RECEIVER_PORT), Receiver)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    try:
        listener = socket.create_server(("127.0.0.1", PROMETHEUS_PORT))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    (directory / "url").write_text(f"http://127.0.0.1:{listener.getsockname()[1]}")
    asyncio.run(relay_tcp(listener, cp, ("127.0.0.1", PROMETHEUS_PORT)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

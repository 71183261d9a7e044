"""As much of the Docker Engine API as the real Compose needs. A container is a plain process."""

import json
import os
import re
import socketserver
import subprocess
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

_API_VERSION = "1.47"
_CREATED = "2026-01-01T00:00:00Z"


class Container:
    def __init__(self, name, config, folder):
        self.id, self.name, self.config = os.urandom(32).hex(), name, config
        self.log, self.process = folder / f"{self.id}.log", None

    def start(self):
        with self.log.open("ab") as log:
            argv = [*(self.config["Entrypoint"] or []), *self.config["Cmd"]]
            self.process = subprocess.Popen(argv, stdout=log, stderr=log)

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    @property
    def has_crashed(self):
        return bool(self.process) and (self.process.poll() or 0) > 0

    @property
    def state(self):
        """Under a restart policy a crash is shown at its least visible: running again, and counted."""
        if self.process is None:
            return "created"
        restarts = self.config["HostConfig"]["RestartPolicy"]["Name"] == "always"
        return "running" if self.process.poll() is None or (restarts and self.has_crashed) else "exited"

    def listed(self):
        status = "Up 1 second" if self.state == "running" else "Exited (1) 1 second ago"
        named = {"Id": self.id, "Names": [f"/{self.name}"], "Image": self.config["Image"], "ImageID": "sha256:0"}
        return named | {"Labels": self.config["Labels"], "State": self.state, "Status": status, "NetworkSettings": {}}

    def inspected(self):
        return {
            "Id": self.id,
            "Name": f"/{self.name}",
            "Created": _CREATED,
            "Config": self.config,
            "HostConfig": self.config["HostConfig"],
            "State": {"Status": self.state, "Running": self.state == "running"},
            "RestartCount": int(self.has_crashed and self.state == "running"),
            "NetworkSettings": {"Networks": {}},
        }


class Daemon(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, folder):
        super().__init__(str(folder / "docker.sock"), Handler)
        self.folder, self.containers = folder, {}

    def server_close(self):
        for container in self.containers.values():
            container.stop()
        super().server_close()

    def answer(self, method, path, query, body):
        if path in ("/_ping", "/version", "/info"):
            return {"ApiVersion": _API_VERSION, "Version": "27.5.0"}
        if path in ("/networks", "/volumes"):
            return [] if path == "/networks" else {"Volumes": []}
        if path.startswith("/images/"):
            return {"Id": "sha256:0", "Config": {}}
        if path == "/containers/json":
            wanted = json.loads(query.get("filters", "{}")).get("label", {})
            return [found.listed() for found in list(self.containers.values()) if _has_labels(found, wanted)]
        if path == "/containers/create":
            container = Container(query["name"], body, self.folder)
            self.containers[container.id] = container
            return {"Id": container.id}
        _, _, name, action = f"{path}/".split("/")[:4]
        container = next((found for found in list(self.containers.values()) if found.id.startswith(name)), None)
        return container and self._act(container, action or method, query)

    def _act(self, container, action, query):
        if action == "logs":
            log = container.log.read_bytes()
            return b"\1\0\0\0" + len(log).to_bytes(4, "big") + log
        if action == "DELETE":
            del self.containers[container.id]
        elif action == "rename":
            container.name = query["name"]
        elif action in ("start", "stop"):
            getattr(container, action)()
        return container.inspected()


def _has_labels(container, wanted):
    labels = container.config["Labels"]
    return all(entry in labels or labels.get(entry.partition("=")[0]) == entry.partition("=")[2] for entry in wanted)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(address.query).items()}
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}")
        answer = self.server.answer(self.command, re.sub(r"^/v[\d.]+", "", address.path), query, body)
        self.send_response(404 if answer is None else 200)
        self.send_header("Api-Version", _API_VERSION)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        if self.command != "HEAD":
            missing = {"message": f"The stand-in has no {self.command} {address.path}"}
            self.wfile.write(
                answer if isinstance(answer, bytes) else json.dumps(missing if answer is None else answer).encode()
            )

    do_HEAD = do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        """Requests are not logged."""

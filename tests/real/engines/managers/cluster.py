"""A real etcd, API server and controller manager on loopback, and a stand-in for the node."""

import contextlib
import json
import os
import subprocess
import threading

from tests.real.engines.install import conda_program
from tests.restart.rig import eventually, free_port

_RELEASE = "1.34"
# Of every image that the node claims to have pulled.
DIGEST = f"sha256:{'5' * 64}"


def programs():
    return (
        conda_program("kubectl", f"kubernetes-client={_RELEASE}"),
        conda_program("etcd"),
        conda_program("kube-apiserver", f"kubernetes-server={_RELEASE}"),
    )


class Cluster(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self._port = folder, free_port()
        self._tokens = {user: os.urandom(16).hex() for user in ("admin", "nobody")}
        self._kubectl, self._etcd, self._api_server = programs()

    def start(self):
        subprocess.run(
            ["openssl", "genrsa", "-out", "sa.key", "2048"], cwd=self.folder, check=True, capture_output=True
        )
        accounts = f"{self._tokens['admin']},admin,1,system:masters\n{self._tokens['nobody']},nobody,2\n"
        (self.folder / "tokens.csv").write_text(accounts)
        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._spawn(
            self._etcd,
            f"--data-dir etcd --listen-client-urls {etcd} --advertise-client-urls {etcd} --listen-peer-urls {peer} "
            f"--initial-advertise-peer-urls {peer} --initial-cluster default={peer}",
        )
        self._spawn(
            self._api_server,
            f"--etcd-servers {etcd} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {self._port} "
            "--endpoint-reconciler-type none --cert-dir certs --token-auth-file tokens.csv --authorization-mode RBAC "
            "--service-account-key-file sa.key --service-account-signing-key-file sa.key "
            "--service-account-issuer https://127.0.0.1 --service-cluster-ip-range 10.0.0.0/24",
        )
        eventually(lambda: self.kubectl("get", "--raw", "/readyz", check=False) == "ok", timeout_s=180)
        self._spawn(
            self._api_server.with_name("kube-controller-manager"),
            f"--kubeconfig {self._kubeconfig('admin')} --secure-port 0 --leader-elect=false "
            "--controllers deployment,replicaset,statefulset,serviceaccount",
        )
        return self

    def command(self, user="admin"):
        return [str(self._kubectl), f"--kubeconfig={self._kubeconfig(user)}", f"--cache-dir={self.folder / 'cache'}"]

    def kubectl(self, *words, check=True):
        return subprocess.run([*self.command(), *words], capture_output=True, text=True, check=check).stdout

    def _kubeconfig(self, user):
        server = {"server": f"https://127.0.0.1:{self._port}", "certificate-authority": "certs/apiserver.crt"}
        path = self.folder / f"{user}.kubeconfig"
        settings = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": user, "user": {"token": self._tokens[user]}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        }
        if not path.exists():
            path.write_text(json.dumps(settings))
        return path

    def _spawn(self, program, flags):
        with (self.folder / f"{program.name}.log").open("wb") as log:
            process = subprocess.Popen([program, *flags.split()], cwd=self.folder, env={}, stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)


class Node(contextlib.AbstractContextManager):
    """Runs each pod of a namespace as a plain process, and reports it ready or crashed as a kubelet would."""

    def __init__(self, cluster, namespace, is_ready):
        self._cluster, self._namespace, self._is_ready = cluster, namespace, is_ready
        self._processes, self._done = {}, threading.Event()
        self._thread = threading.Thread(target=self._work)
        self._thread.start()

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()
        self._stop_all_but({})

    def _work(self):
        while not self._done.wait(0.3):
            listing = json.loads(self._cluster.kubectl("-n", self._namespace, "get", "pods", "-o", "json"))
            pods = {pod["metadata"]["uid"]: pod for pod in listing["items"]}
            self._stop_all_but(pods)
            for uid, pod in pods.items():
                self._tend(uid, pod)

    def _stop_all_but(self, pods):
        for uid in self._processes.keys() - pods.keys():
            process = self._processes.pop(uid)
            process.kill()
            process.wait()

    def _tend(self, uid, pod):
        container = pod["spec"]["containers"][-1]
        if uid not in self._processes:
            argv = [*container["command"], *container["args"]]
            for variable in container.get("env", []):
                argv = [word.replace(f"$({variable['name']})", self._value(variable)) for word in argv]
            self._processes[uid] = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        exit_status = self._processes[uid].poll()
        if pod["status"]["phase"] == "Pending" and (exit_status or self._is_ready(self._processes[uid].pid)):
            state = {"terminated": {"exitCode": exit_status}} if exit_status else {"running": {}}
            image_id = f"docker.io/{container['image'].partition(':')[0]}@{DIGEST}"
            report = {"name": container["name"], "image": container["image"], "imageID": image_id, "state": state}
            status = {
                "phase": "Running",
                "conditions": [{"type": "Ready", "status": str(not exit_status)}],
                "containerStatuses": [report | {"ready": not exit_status, "restartCount": 0}],
            }
            patch = ["--subresource=status", "--type=merge", "--patch", json.dumps({"status": status})]
            self._cluster.kubectl("-n", self._namespace, "patch", "pod", pod["metadata"]["name"], *patch, check=False)

    def _value(self, variable):
        if "value" in variable:
            return variable["value"]
        source = variable["valueFrom"]["configMapKeyRef"]
        path = f"jsonpath={{.data.{source['key']}}}"
        return self._cluster.kubectl("-n", self._namespace, "get", "configmap", source["name"], "-o", path)

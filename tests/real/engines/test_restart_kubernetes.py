"""The real kubectl, API server and controllers, with a stand-in for the node."""

import json
import os

import pytest

from roofline_mcp.errors import ManagerFailed, Refused
from roofline_mcp.restart.plan import undo_plan
from tests.real.engines.managers.cluster import Cluster, Node
from tests.restart.rig import CRASHES, RIGHT, WRONG, Rig, eventually

pytestmark = pytest.mark.slow
MANIFEST = """\
apiVersion: v1
kind: ConfigMap
metadata: {{name: settings, namespace: {namespace}}}
data:
  parser: {parser}
---
apiVersion: apps/v1
kind: {kind}
metadata: {{name: llm, namespace: {namespace}}}
spec:
  {strategy}
  selector: {{matchLabels: {{app: llm}}}}
  template:
    metadata: {{labels: {{app: llm}}}}
    spec:
      containers:
        - {{name: metrics, image: example/metrics:1, args: [--port=9100]}}
        - name: server
          image: vllm/vllm-openai:v0.35.0
          command: {command}
          args: {args}
          env:
            - {{name: OTHER, value: kept}}
            - {variable}
"""
VARIABLES = {
    "args": "{{name: PARSER, value: unused}}",
    "env": "{{name: PARSER, value: {parser}}}",
    "configmap": "{{name: PARSER, valueFrom: {{configMapKeyRef: {{name: settings, key: parser}}}}}}",
}
RECREATE = "strategy: {type: Recreate}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster.start()


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as rig:
        yield rig


def deploy(rig, cluster, parser, place="args", kind="Deployment", strategy=RECREATE):
    """Returns a kubectl for the new namespace."""
    namespace = f"test-{os.urandom(4).hex()}"
    argv = rig.argv(parser if place == "args" else "$(PARSER)")
    words = {
        "command": json.dumps(argv[:4]),
        "args": json.dumps(argv[4:]),
        "variable": VARIABLES[place].format(parser=parser),
    }
    text = MANIFEST.format(namespace=namespace, parser=parser, kind=kind, strategy=strategy, **words)
    rig.configure(rig.write("llm.yaml", text), manager="kubernetes", manager_command=cluster.command())
    cluster.kubectl("create", "namespace", namespace)
    cluster.kubectl("apply", "-f", rig.launch_file)
    rig.enter_context(Node(cluster, namespace, lambda pid: rig.served().get("pid") == pid))
    eventually(lambda: "true" in cluster.kubectl("-n", namespace, "get", "pods", "-o", "jsonpath={..ready}"))
    return lambda *words: cluster.kubectl("-n", namespace, *words)


@pytest.mark.parametrize("place", VARIABLES)
def test_a_fix_is_patched_in_and_can_be_undone(rig, cluster, place):
    kubectl = deploy(rig, cluster, WRONG, place)
    containers = ("get", "deployment/llm", "-o", "jsonpath={.spec.template.spec.containers}")
    before, plan = kubectl(*containers), rig.plan(RIGHT)
    rig.check_ready(plan)
    assert (rig.run_job(plan).outcome, rig.starts()) == ("verified", [WRONG, RIGHT])
    assert kubectl(*containers) == before.replace(WRONG, RIGHT)
    assert (rig.run_job(undo_plan(rig.store, plan)).outcome, rig.starts()) == ("verified", [WRONG, RIGHT, WRONG])
    assert (kubectl(*containers), rig.launch_file.read_bytes()) == (before, rig.original)


@pytest.mark.parametrize(
    ("place", "kind", "strategy", "starts"),
    [
        ("args", "Deployment", RECREATE, [RIGHT, CRASHES, RIGHT]),
        ("configmap", "Deployment", RECREATE, [RIGHT, CRASHES, RIGHT]),
        # The old pod goes on answering all the while, and must not be taken for the new one.
        ("args", "Deployment", "strategy: {type: RollingUpdate}", [RIGHT, CRASHES]),
        ("env", "StatefulSet", "serviceName: llm", [RIGHT, CRASHES, RIGHT]),
    ],
    ids=["recreate", "configmap", "rolling", "statefulset"],
)
def test_a_crash_is_rolled_back_in_the_file_and_in_the_cluster(rig, cluster, place, kind, strategy, starts):
    kubectl = deploy(rig, cluster, RIGHT, place, kind, strategy)
    live = ("get", f"{kind}/llm", "configmap/settings", "-o", "jsonpath={..template.spec}{..data}")
    before, journal = kubectl(*live), rig.restart(CRASHES)
    assert (journal.outcome, rig.starts(), rig.served()["parser"]) == ("rolled_back", starts, RIGHT)
    assert "exit status 1" in journal.detail
    assert (kubectl(*live), rig.launch_file.read_bytes()) == (before, rig.original)


def test_a_lack_of_rights_and_a_cluster_that_has_drifted_are_reported_first(rig, cluster):
    kubectl = deploy(rig, cluster, WRONG, "configmap")
    kubectl("create", "role", "reader", "--verb=get,list", "--resource=deployments,pods,configmaps")
    kubectl("create", "rolebinding", "reader", "--role=reader", "--user=nobody")
    rig.reconfigure(manager_command=cluster.command("nobody"))
    with pytest.raises(ManagerFailed, match="cannot patch"):
        rig.restart(RIGHT)
    rig.reconfigure(manager_command=cluster.command())
    kubectl("patch", "configmap/settings", "--patch", '{"data": {"parser": "openai"}}')
    with pytest.raises(Refused, match="differs from the manifest"):
        rig.restart(RIGHT)
    assert (rig.starts(), rig.launch_file.read_bytes()) == ([WRONG], rig.original)

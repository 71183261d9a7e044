"""Kubernetes: patch the workload, follow its rollout, and patch it back."""

import functools
import json
from collections.abc import Iterator
from typing import Any

from roofline_mcp.config import Backend
from roofline_mcp.errors import ManagerFailed, Refused
from roofline_mcp.json_values import at, count_at, list_at, parse_json, text_at
from roofline_mcp.launch.definition import Launch
from roofline_mcp.restart.drift import Drift
from roofline_mcp.restart.managers import logs, manifests, pods
from roofline_mcp.restart.managers.base import Manager, Status, shown
from roofline_mcp.restart.managers.manifests import Fields, ObjectChange
from roofline_mcp.restart.records import Mark
from roofline_mcp.text import excerpt

# On the pod template: it names the instance, and starts a rollout when only a ConfigMap has changed.
_PLAN_ANNOTATION = "roofline-mcp/plan"
_KINDS = ("Deployment", "StatefulSet", "DaemonSet")
_CANNOT_START = ("CrashLoopBackOff", "ImagePullBackOff", "CreateContainerConfigError", "RunContainerError")


class Kubernetes(Manager):
    @classmethod
    def service_of(cls, backend: Backend, launch: Launch) -> str:
        if launch.workload is None or launch.workload.kind not in _KINDS:
            raise Refused(
                f"The launch file of `{backend.name}` has no {', '.join(_KINDS[:-1])} or {_KINDS[-1]} to roll out.",
                'Ask the operator to name its manifest as `launch_file`, or to use manager = "command".',
            )
        return f"{launch.workload.kind.lower()}/{launch.workload.name}"

    def describe_restart(self) -> list[str]:
        changed = (*self.plan.before.options.values(), *self.plan.after.options.values())
        values = [value for value in changed if isinstance(value, str)]
        return shown(*self._patches(Mark()), self._kubectl(Mark(), "rollout", "status", self.service), keep=values)

    def prepare(self) -> None:
        workload = self._get(Mark(), self.service)
        running = self._pods(Mark(), workload)
        self.plan.pinned_images = self._pins(workload, running)
        for name in self.plan.pinned_images:
            self.tell(
                f"`{name}` would pull its tag anew, so it is pinned to the image that runs, in the cluster alone."
            )
        if pods.gpus_to_spare(workload):
            self.tell("The old pod stays until the new one is ready, so the new one needs a free GPU of its own.")
        for source in self._newer_sources(workload, running):
            self.tell(f"{source} was changed after the pod started. The new pod gets its variables as they are now.")

    def check_ready(self, *, is_up: bool) -> None:
        mark = Mark()
        workload = self._get(mark, self.service)
        strategy = text_at(workload, "spec", "updateStrategy", "type")
        if at(workload, "spec", "paused") or strategy == "OnDelete" or at(workload, "spec", "replicas") == 0:
            raise Refused(f"{self.service} is paused, scaled to 0 or updated only by hand.", "Let it roll out first.")
        for change in self._changes:
            live = manifests.fields_of(self._get(mark, f"{change.kind.lower()}/{change.name}"))
            if drifted := [field for field, value in change.old.items() if live.get(field) != value]:
                raise Refused(
                    f"The live {change.name} differs from the manifest in `{excerpt(' '.join(drifted[0]))}`.",
                    "Bring the two into line, then make a new plan.",
                )
        self._check_room(workload, self._pods(mark, workload))
        for patch in self._patches(mark):
            self.ask([*patch, "--dry-run=server"]).checked()
        if self._kind == "statefulset" and self.ask(self._kubectl(mark, "auth", "can-i", "delete", "pods")).status:
            raise Refused("This user may not delete pods, which a rollback needs.", "Ask for that right.")

    def differences(self) -> Iterator[Drift]:
        """`check_ready` compares the fields that are patched, and the patch leaves all others alone."""
        workload = self._get(Mark(), self.service)
        running = self._pods(Mark(), workload)
        pins = self._pins(workload, running)
        if pins != self.plan.pinned_images:
            yield Drift("the pods run other images than the plan pins", "Make a new plan.")
        for name, image in pods.moving_images(workload).items():
            if name not in pins and pods.running_digests(running, name):
                yield Drift(
                    f"a new pod would pull {excerpt(image)} anew, and the running ones show no one digest to keep",
                    "Name a release's tag or a digest as the image.",
                )

    def complaints(self) -> list[str]:
        """The API server's own validation and admission, on a dry run. Before the change there is nothing to try."""
        if any(change.path.read_bytes() != change.new for change in self.plan.changes):
            return []
        checks = [self.ask([*patch, "--dry-run=server"]) for patch in self._patches(Mark())]
        return [line for check in checks if check.status for line in check.lines]

    def notes(self, first: Mark | None) -> dict[str, Any]:
        # Pinned, or a `kubectl config use-context` during the wait would send the rollback to another cluster.
        context = first.notes["context"] if first else self._context()
        mark = Mark(notes={"context": context})
        workload = self._get(mark, self.service)
        before = {
            "images": pods.moving_images(workload),
            "annotation": _annotation(at(workload, "spec", "template")),
        }
        uids = [text_at(pod, "metadata", "uid") for pod in self._pods(mark, workload)]
        notes = {**(first.notes if first else before), "context": context, "pods": uids}
        return notes | {"old_pods_remain": bool(first and set(first.notes["pods"]) <= set(uids))}

    def status(self, mark: Mark) -> Status:
        workload = self._get(mark, self.service)
        instance = _annotation(at(workload, "spec", "template"))
        listed = self._pods(mark, workload)
        current = [pod for pod in listed if _annotation(pod) == instance]
        new = [pod for pod in current if text_at(pod, "metadata", "uid") not in mark.notes["pods"]]
        # It fails once `progressDeadlineSeconds` have passed, which a large model outlasts: our own limit counts.
        rollout = self.ask(self._kubectl(mark, "rollout", "status", self.service, "--watch=false"))
        pending = "an old pod is still there" if len(current) < len(listed) else None
        if rollout.status or "Waiting for" in rollout.stdout:
            pending = next(filter(None, map(_why_unscheduled, new)), None) or f"`{excerpt(' '.join(rollout.lines))}`"
        return Status(instance or "as deployed", next(filter(None, map(self._crash, new)), None), pending)

    def restart(self, mark: Mark) -> None:
        for patch in self._patches(mark):
            self.order(patch)

    def forget_change(self, mark: Mark | None) -> None:
        for change in self._changes:
            if mark and change.kind == "ConfigMap":
                self.order(self._patch(mark, f"configmap/{change.name}", manifests.data_patch(change.old)))

    def roll_back(self, mark: Mark) -> None:
        """By the reverse patch, since `rollout undo` needs a history that the workload may not keep."""
        fields = self._workload_fields("old")
        # A pin stays for a pod that has to start. For pods that still run, it would be a change that restarts them.
        if mark.notes.get("old_pods_remain"):
            fields = fields | _as_fields(mark.notes.get("images", {}))
        old = manifests.template_patch(fields, {_PLAN_ANNOTATION: mark.notes["annotation"]})
        self.order(self._patch(mark, self.service, old))
        # A StatefulSet waits for ever on a pod that never got ready.
        for name in self._changed_pods(mark) if self._kind == "statefulset" else []:
            self.order(self._kubectl(mark, "delete", "pod", name, "--wait=false", "--ignore-not-found"))

    def kept_log(self, mark: Mark) -> str:
        for name in self._changed_pods(mark):
            container = [f"--container={self._container}"] if self._container else []
            argv = self._kubectl(mark, "logs", name, *container, f"--tail={logs.LINES}")
            if log := self.ask([*argv, "--previous"]).stdout or self.ask(argv).stdout:
                return log
        return ""

    @property
    def _kind(self) -> str:
        return self.service.partition("/")[0]

    @property
    def _container(self) -> str | None:
        return self.plan.workload.container if self.plan.workload else None

    @functools.cached_property
    def _changes(self) -> list[ObjectChange]:
        return manifests.object_changes(self.plan.changes)

    def _pins(self, workload: Any, running: list[Any]) -> dict[str, str]:
        pins = {}
        for name, image in pods.moving_images(workload).items():
            digests = pods.running_digests(running, name)
            if len(digests) == 1 and (digest := digests.pop()):
                pins[name] = f"{image}@{digest}"
        return pins

    def _newer_sources(self, workload: Any, running: list[Any]) -> Iterator[str]:
        """Only the times of their changes are asked for, and never a secret's value."""
        started = min((text_at(pod, "metadata", "creationTimestamp") or "" for pod in running), default=None)
        times = ["--show-managed-fields", "--output=jsonpath={.metadata.managedFields[*].time}"]
        for source in pods.variable_sources(workload) if started else ():
            if max(self.ask(self._kubectl(Mark(), "get", source, *times)).stdout.split(), default="") > (started or ""):
                yield source

    def _check_room(self, workload: Any, running: list[Any]) -> None:
        wanted = pods.gpus_to_spare(workload)
        if not (wanted and any(text_at(pod, "spec", "nodeName") for pod in running)):
            return
        queries = (["nodes"], ["pods", "--all-namespaces"])
        answers = [self.ask(self._kubectl(Mark(), "get", *query, "--output=json")) for query in queries]
        nodes, everyone = (list_at(parse_json(answer.stdout), "items") for answer in answers)
        # Without the right to see the cluster, the plan's warning has to do.
        if nodes and everyone and not pods.has_room(nodes, everyone, wanted):
            raise Refused(
                f"{self.service} keeps its old pod until the new one is ready, and no node has a GPU free for that.",
                "Give it `strategy: {type: Recreate}`, which restarts nothing by itself. Then make a new plan.",
            )

    def _workload_fields(self, side: str) -> Fields:
        own = [change for change in self._changes if f"{change.kind.lower()}/{change.name}" == self.service]
        return (own[0].old if side == "old" else own[0].new) if own else {}

    def _patches(self, mark: Mark) -> list[list[str]]:
        maps = [change for change in self._changes if change.kind == "ConfigMap"]
        fields = self._workload_fields("new") | _as_fields(self.plan.pinned_images)
        template = manifests.template_patch(fields, {_PLAN_ANNOTATION: self.plan.plan_id})
        return [
            *(self._patch(mark, f"configmap/{change.name}", manifests.data_patch(change.new)) for change in maps),
            self._patch(mark, self.service, template),
        ]

    def _patch(self, mark: Mark, resource: str, patch: dict[str, Any]) -> list[str]:
        return self._kubectl(mark, "patch", resource, "--patch", json.dumps(patch, separators=(",", ":")))

    def _kubectl(self, mark: Mark, *words: str) -> list[str]:
        pinned = {
            "context": mark.notes.get("context"),
            "namespace": self.plan.workload and self.plan.workload.namespace,
        }
        return [*self.program("kubectl"), *(f"--{name}={value}" for name, value in pinned.items() if value), *words]

    def _context(self) -> str | None:
        if any(word.startswith("--context") for word in self.backend.manager_command):
            return None
        return self.ask([*self.program("kubectl"), "config", "current-context"]).stdout.strip() or None

    def _get(self, mark: Mark, *what: str) -> Any:
        try:
            return json.loads(self.ask(self._kubectl(mark, "get", *what, "--output=json")).checked().stdout)
        except ValueError:
            raise ManagerFailed("kubectl's answer is not JSON.", "Check `manager_command`.") from None

    def _pods(self, mark: Mark, workload: Any) -> list[Any]:
        labels = at(workload, "spec", "template", "metadata", "labels") or {}
        selected = at(workload, "spec", "selector", "matchLabels") or labels
        listing = self._get(mark, "pods", "--selector", ",".join(f"{key}={value}" for key, value in selected.items()))
        # Evicted pods stay listed, and another workload's may carry the same labels.
        return [
            pod
            for pod in list_at(listing, "items")
            if text_at(pod, "status", "phase") not in ("Failed", "Succeeded") and _is_owned_by(pod, workload)
        ]

    def _changed_pods(self, mark: Mark) -> list[str]:
        listed = self._pods(mark, self._get(mark, self.service))
        return [pod["metadata"]["name"] for pod in listed if _annotation(pod) == self.plan.plan_id]

    def _crash(self, pod: Any) -> str | None:
        for container in list_at(pod, "status", "containerStatuses"):
            if self._container not in (None, text_at(container, "name")):
                continue
            ended = at(container, "state", "terminated") or at(container, "lastState", "terminated")
            waiting = text_at(container, "state", "waiting", "reason")
            if ended or count_at(container, "restartCount") or waiting in _CANNOT_START:
                how = f"exit status {ended.get('exitCode')}" if ended else waiting or "restarted"
                return f"pod {excerpt(pod['metadata']['name'])}: {how}"
        return None


def _as_fields(images: dict[str, str]) -> Fields:
    return {("image", name): image for name, image in images.items()}


def _annotation(pod_or_template: Any) -> str | None:
    return text_at(pod_or_template, "metadata", "annotations", _PLAN_ANNOTATION)


def _is_owned_by(pod: Any, workload: Any) -> bool:
    owner = at(pod, "metadata", "ownerReferences", 0)
    name = text_at(owner, "name") or ""
    # A Deployment's ReplicaSets are named after it, with a hash.
    owner_name = name.rpartition("-")[0] if text_at(owner, "kind") == "ReplicaSet" else name
    return owner_name == text_at(workload, "metadata", "name")


def _why_unscheduled(pod: Any) -> str | None:
    conditions = [
        entry for entry in list_at(pod, "status", "conditions") if text_at(entry, "reason") == "Unschedulable"
    ]
    return f"the new pod has no node (`{excerpt(text_at(conditions[0], 'message') or '')}`)" if conditions else None

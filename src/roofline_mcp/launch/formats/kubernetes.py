"""Kubernetes manifests: containers, with the ConfigMaps of the same file. Other objects are read as any YAML."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from roofline_mcp.errors import BadInput
from roofline_mcp.launch.formats import any_yaml
from roofline_mcp.launch.invocation import Document, Invocation, Workload
from roofline_mcp.launch.sources import Sources, View
from roofline_mcp.launch.traced import Traced, doubling
from roofline_mcp.launch.variables import unset
from roofline_mcp.launch.yaml_joins import Placed, joined
from roofline_mcp.launch.yaml_nodes import Node, documents, flow_list
from roofline_mcp.launch.yaml_places import Place
from roofline_mcp.launch.yaml_words import with_variable
from roofline_mcp.text import excerpt

ConfigMaps = Mapping[str, Mapping[str, Node]]
_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Pod", "Job", "CronJob")
_escape = doubling("$")


def read(document: Document, sources: Sources) -> list[Invocation]:
    objects = [each for root in documents(document.text) for each in root["items"].items or [root]]
    config_maps = [each for each in objects if each["kind"].text == "ConfigMap"]
    found: list[Placed] = []
    for owner in objects:
        kind, read_container = owner["kind"].text, partial(_read_container, owner, config_maps, sources)
        if kind in _WORKLOADS:
            pods = (pod for pod in owner.walk() if pod["containers"].items)
            found += [
                (Place(owner), _container(owner, pod, container, _config_maps(config_maps, owner), sources))
                for pod in pods
                for container in pod["containers"].items
                if container.entries
            ]
        # A ConfigMap's script is followed from the container that runs it, if the file has one.
        elif kind != "ConfigMap" or sources.explores:
            found += any_yaml.commands_in(Place(owner, objects=objects), sources, read_container)
    return joined(found, sources)


def _read_container(owner: Node, config_maps: list[Node], sources: Sources, place: Place) -> Invocation | None:
    """An operator's container, unless the operator or a chart makes its command."""
    if place.key != ("containers" if place.is_item else "mainContainer") or not place.node.entries or place.chart:
        return None
    if not (place.node["command"] or place.node["args"]):
        return None
    pod = place.lineage[2 if place.is_item else 1]
    container = _container(owner, pod.node, place.node, _config_maps(config_maps, owner), sources)
    # An operator hands on the variables of the service and of the whole object.
    return replace(container, environ={**pod.environ, **container.environ})


def _config_maps(objects: list[Node], owner: Node) -> ConfigMaps:
    namespace = owner["metadata"]["namespace"].text
    return {
        each["metadata"]["name"].text: {key: value for key, (_, value) in each["data"].entries.items()}
        for each in objects
        if not namespace or each["metadata"]["namespace"].text in ("", namespace)
    }


def _container(owner: Node, pod: Node, container: Node, config_maps: ConfigMaps, sources: Sources) -> Invocation:
    metadata = owner["metadata"]
    workload = Workload(
        owner["kind"].text, metadata["name"].text, metadata["namespace"].text or None, container["name"].text
    )
    environ = _environment(container, config_maps, sources)
    command, arguments = (
        container[key].words(lambda text: _argument(text, environ), _escape) for key in ("command", "args")
    )
    view = View(container["workingDir"].text or "/", is_local=False)
    for path, content in _mounted_files(pod, container, config_maps):
        view = view.mounting(path, content)
    name, qualified = workload.name, f"{workload.kind.lower()}/{workload.name}"
    return Invocation(
        [*command, *arguments],
        view,
        environ,
        (name, f"{name}/{workload.container}", qualified, f"{workload.namespace}/{name}", container["name"].text),
        image=container["image"].text,
        has_entrypoint=bool(command),
        add_flags=lambda flags: container.with_entry("args", flow_list([*map(_escape, flags)]), ["image"]),
        add_variable=lambda name, value: with_variable(container, "env", name, _escape(value)),
        workload=workload,
    )


def _environment(container: Node, config_maps: ConfigMaps, sources: Sources) -> dict[str, Traced]:
    def config_map(reference: Node) -> Mapping[str, Node]:
        name = reference["name"].text
        if reference and name not in config_maps:
            missing = BadInput(
                f"The ConfigMap `{excerpt(name, 80)}` is not in this file, so its variables are unknown.",
                "Put it in the same file, or change it by hand.",
            )
            sources.note_unread_variables(missing)
        return config_maps.get(name, {})

    environ: dict[str, Traced] = {}
    for entry in container["envFrom"].items:
        environ |= {entry["prefix"].text + key: value.value for key, value in config_map(entry["configMapRef"]).items()}
    for entry in container["env"].items:
        name, reference = entry["name"].text, entry["valueFrom"]["configMapKeyRef"]
        value = config_map(reference).get(reference["key"].text)
        if value is not None or not entry["valueFrom"]:
            environ[name] = _expand(entry["value"].value, environ) if value is None else value.value
    return environ


def _mounted_files(pod: Node, container: Node, config_maps: ConfigMaps) -> Iterator[tuple[str, Traced]]:
    volumes = {volume["name"].text: volume["configMap"] for volume in pod["volumes"].items}
    for mount in container["volumeMounts"].items:
        volume = volumes.get(mount["name"].text)
        data = config_maps.get(volume["name"].text, {}) if volume else {}
        paths = {item["key"].text: item["path"].text for item in volume["items"].items} if volume else {}
        for key, content in data.items():
            path, only = paths.get(key, key), mount["subPath"].text
            if only in ("", path):
                yield mount["mountPath"].text + ("" if only else f"/{path}"), content.value


def _argument(text: Traced, environ: Mapping[str, Traced]) -> Traced:
    """Outside a script, `${NAME}` is for envsubst or Flux to fill in."""
    expanded = _expand(text, environ)
    if " " in text.text or expanded.unknowns:
        return expanded
    return expanded.sub(r"\$\{\w+\}", lambda _, reference: reference.unresolved("template"))


def _expand(text: Traced, environ: Mapping[str, Traced]) -> Traced:
    def expansion(found: re.Match[str], reference: Traced) -> Traced:
        if not found[1]:
            return reference.meaning("$")
        if found[1] in environ:
            return environ[found[1]].through(reference)
        # Kubernetes leaves a name that it lacks as it is: in lower case it is a shell's `$(hostname)`.
        return unset(reference, found[1]) if found[1].isupper() else reference

    return text.sub(r"\$\$|\$\(([A-Za-z_][\w.-]*)\)", expansion, _escape)

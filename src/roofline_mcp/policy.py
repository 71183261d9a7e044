"""The allowlists: which servers may be contacted, with which key, and which launch files may be read."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from roofline_mcp import files, urls
from roofline_mcp.config import Backend, Config
from roofline_mcp.errors import BadInput, Refused
from roofline_mcp.text import excerpt, remember_secret


@dataclass(frozen=True)
class Endpoint:
    """A server that may be contacted, and the key that belongs to it."""

    url: str
    api_key: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Policy:
    origins: frozenset[str] = frozenset()
    paths: tuple[Path, ...] = ()
    # Each configured backend by its name, with or without a key.
    backends: Mapping[str, Endpoint] = field(default_factory=dict)
    # The keys that were given for an address, and not for a backend.
    keys: tuple[Endpoint, ...] = ()

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Loopback, the working directory, and what the config names."""
        backends = config.backends.values()
        policy = cls().allowing(
            [*config.allow_urls, *(backend.url for backend in backends)],
            [_working_folder(), *config.allow_paths, *(path for each in backends for path in _files_of(each))],
        )
        endpoints = {each.name: _keyed(each.url, os.environ.get(each.api_key_env or "")) for each in backends}
        return replace(policy, backends=endpoints)

    def allowing(self, addresses: Iterable[str] = (), paths: Iterable[Path] = ()) -> Self:
        """A wider policy. Only what the operator wrote or typed may come here, never a tool's argument."""
        return replace(
            self,
            origins=self.origins | {urls.origin(urls.base_url(address)) for address in addresses},
            paths=(*self.paths, *(_resolved(path) for path in paths)),
        )

    def with_key(self, url: str, key: str | None) -> Self:
        """Send `key` to the origin of `url`, but not in place of a backend's own."""
        endpoint = _keyed(url, key)
        return replace(self, keys=(*self.keys, endpoint)) if endpoint.api_key else self

    def endpoint(self, typed: str) -> Endpoint:
        """The server at a typed address. It is `Refused` unless it is loopback or one of the operator's origins."""
        url = urls.base_url(typed)
        if not urls.is_loopback(url) and urls.origin(url) not in self.origins:
            raise Refused(
                f"{urls.origin(url)} is not an allowed address, so nothing was sent.",
                "Ask the operator to add it to `allow_urls` in the config, or to start with --allow-url.",
            )
        return Endpoint(url, self._key_at(url))

    def endpoint_of(self, backend: Backend) -> Endpoint:
        """A named backend's server, with its own key or none. It raises as `endpoint` does."""
        by_address, own = self.endpoint(backend.url), self.backends.get(backend.name)
        # A plan's backend may have left the config, or moved.
        return self._completed(own) if own and own.url == by_address.url else by_address

    def _key_at(self, url: str) -> str | None:
        """The key of the longest path that `url` lies under, else the origin's. Where they differ, none."""
        backends = [self._completed(backend) for backend in _on_origin(url, self.backends.values())]
        taken = {urls.path(backend.url) for backend in backends}
        known = [*backends, *(each for each in _on_origin(url, self.keys) if urls.path(each.url) not in taken)]
        above = [each for each in known if urls.path(url).startswith(urls.path(each.url))]
        longest = max((urls.path(each.url) for each in above), key=len, default=None)
        keys = {each.api_key for each in known if longest in (None, urls.path(each.url))}
        return keys.pop() if len(keys) == 1 else None

    def _completed(self, backend: Endpoint) -> Endpoint:
        """A backend with no key takes one that was given for its address, or for an origin that it has to itself."""
        is_alone = len(_on_origin(backend.url, self.backends.values())) == 1
        given = _on_origin(backend.url, self.keys)
        keys = (each.api_key for each in given if is_alone or urls.path(each.url) == urls.path(backend.url))
        return Endpoint(backend.url, backend.api_key or next(keys, None))

    def allows_path(self, path: Path | str) -> bool:
        real = _resolved(path)
        return any(real.is_relative_to(allowed) for allowed in self.paths)

    def launch_path(self, path: Path | str) -> Path:
        """The real path of a launch file, symlinks resolved.

        Raises:
            Refused: it lies outside the allowed paths.
        """
        if not self.allows_path(path):
            raise Refused(
                f"{excerpt(str(path))} is, or links to a file, outside the allowed paths, so it was not read.",
                "Ask the operator to add its folder to `allow_paths` in the config, or to start with --allow-path.",
            )
        return _resolved(path)


def _files_of(backend: Backend) -> list[Path]:
    """The launch file, and those that its manager reads with it wherever it lies."""
    launch_file, options = backend.launch_file, backend.compose_options
    if launch_file is None:
        return []
    homes = (launch_file.parent, Path("/etc/systemd/system"), Path("~/.config/systemd/user"))
    drop_ins = [home / f"{launch_file.name}.d" for home in homes] if launch_file.suffix == ".service" else []
    return [launch_file, *drop_ins, *options.get("--file", ()), *options.get("--env-file", ())]


def _keyed(url: str, key: str | None) -> Endpoint:
    key = (key or "").strip()
    remember_secret(key)
    return Endpoint(urls.base_url(url), key or None)


def _on_origin(url: str, endpoints: Iterable[Endpoint]) -> list[Endpoint]:
    return [endpoint for endpoint in endpoints if urls.same_server(endpoint.url, url)]


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except OSError:
        raise BadInput("The working directory no longer exists.", "Change to another folder.") from None


def _resolved(path: Path | str) -> Path:
    try:
        return Path(os.path.realpath(files.expand_home(path)))
    except ValueError:
        raise files.impossible_path() from None

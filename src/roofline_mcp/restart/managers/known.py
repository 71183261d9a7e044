"""The managers by the name that the config gives them."""

from roofline_mcp.config import Backend
from roofline_mcp.errors import Refused
from roofline_mcp.policy import Endpoint
from roofline_mcp.restart.managers.base import Manager
from roofline_mcp.restart.managers.command import OwnCommand
from roofline_mcp.restart.managers.compose import Compose
from roofline_mcp.restart.managers.kubernetes import Kubernetes
from roofline_mcp.restart.managers.process import PlainProcess
from roofline_mcp.restart.managers.supervisor import Supervisor
from roofline_mcp.restart.managers.systemd import Systemd
from roofline_mcp.restart.records import Plan
from roofline_mcp.state import Store

_MANAGERS: dict[str | None, type[Manager]] = {
    "systemd": Systemd,
    "compose": Compose,
    "supervisor": Supervisor,
    "kubernetes": Kubernetes,
    "process": PlainProcess,
    "command": OwnCommand,
}


def manager_type(backend: Backend) -> type[Manager]:
    """The backend's manager. One that has none is `Refused`."""
    if backend.manager not in _MANAGERS:
        raise Refused(f"The backend `{backend.name}` has no `manager`.", "Ask the operator to add one to the config.")
    return _MANAGERS[backend.manager]


def manager_for(plan: Plan, store: Store, endpoint: Endpoint | None = None) -> Manager:
    return manager_type(plan.backend)(plan, store, endpoint or Endpoint(plan.backend.url))

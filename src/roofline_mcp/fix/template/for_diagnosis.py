"""What a diagnosis of a running server asks of its launch: parsers and template together, for one restart."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.connection import Connection
from roofline_mcp.catalog.causes import causes
from roofline_mcp.catalog.clients import known_client
from roofline_mcp.catalog.engines import known_engine, python_engines
from roofline_mcp.concurrency import gather
from roofline_mcp.diagnosis.diagnose import Diagnosis
from roofline_mcp.errors import RooflineError
from roofline_mcp.fix.decide import likely_fix, with_unblamed_parsers
from roofline_mcp.fix.fix import Fix
from roofline_mcp.fix.proving import prepare_proof, recommend_for_release
from roofline_mcp.fix.template import in_use
from roofline_mcp.fix.template.as_fix import how_to_fetch, published_for, with_repair
from roofline_mcp.fix.template.repair import Repair, repair_template, with_published
from roofline_mcp.fix.template.settings import client_settings
from roofline_mcp.models.detection import Detection
from roofline_mcp.models.sandbox import TemplateUnusable
from roofline_mcp.recording.judgement import Finding
from roofline_mcp.recording.recording import Stack
from roofline_mcp.templates.cases import SENT_BY_ALL
from roofline_mcp.templates.check import Checked
from roofline_mcp.templates.published import Published
from roofline_mcp.templates.real_request import takes_request
from roofline_mcp.vocabulary import Client
from roofline_mcp.wire.request import Request


@dataclass(frozen=True)
class Cure:
    # The recommendation after its proof, for the template that will be in use.
    proved: Fix | None = None
    # None when no change of the launch would help.
    fix: Fix | None = None
    repair: Repair | None = None
    warnings: Sequence[str] = ()

    def reworded(self, findings: list[Finding], flags: list[str]) -> list[Finding]:
        """The findings, where those of the template now name its repair."""
        if not (self.repair and self.repair.steps):
            return findings
        update = {
            "fix": f"Start the engine with `flags`, which mend the template. {' '.join(self.repair.steps)}",
            "flags": flags,
        }
        return [
            each.model_copy(update=update) if each.layer == "template" and each.confidence != "low" else each
            for each in findings
        ]


async def find_cure(
    caller: Caller, diagnosis: Diagnosis, connection: Connection, client: Client | None, failed: Sequence[Request] = ()
) -> Cure:
    """For a server that fails. `failed` are the requests of a session that went wrong, the first one first."""
    stack, for_parsers = connection.stack, likely_fix(diagnosis)
    is_blamed = any(causes()[cause].layer == "template" for cause in diagnosis.likely_causes)
    checked = await _checked(caller, connection, client, failed) if is_blamed or for_parsers else None
    if checked and in_use.may_be_bypassed(checked.model, stack) and not is_blamed:
        checked = None
    if checked and "tools" in checked.server_faults and not is_blamed:
        # A server without its parser flags may refuse every tool, whatever its template.
        checked = replace(checked, server_faults={})
    repair, published = await _repair(caller, checked, connection, for_parsers, failed) if checked else (None, None)
    if checked is None or repair is None:
        proved = await _proved(caller, stack.detection, connection) if for_parsers else None
        warnings = [
            *(in_use.warning_of(checked, caller.door) if checked else ()),
            *how_to_fetch(published or Published()),
        ]
        return Cure(proved, likely_fix(diagnosis, proved), None, warnings)
    # Where calls never worked, the template may have hidden a wrong parser.
    proved = await _proved(caller, repair.result.model, connection) if for_parsers or repair.changes_calls else None
    fix = likely_fix(diagnosis, proved)
    if repair.changes_calls:
        recommended = proved or await recommend_for_release(caller, repair.result.model, stack, connection.target)
        fix = with_unblamed_parsers(recommended, diagnosis, repair.result.model)
    assert diagnosis.parsers.registry
    return Cure(
        proved,
        with_repair(fix or Fix(diagnosis.parsers.registry), repair),
        repair,
        [*repair.trades, *client_settings(checked)],
    )


async def prepare_cure(caller: Caller, connection: Connection, client: Client | None) -> None:
    """Ask a studied connection what `find_cure` will, so that it need not wait. It is the same for any client."""
    stack = connection.stack

    async def for_the_template() -> None:
        if _takes_a_template(stack) and (model := await in_use.served_model(caller, connection)):
            await in_use.fetch_prompts(model, connection)

    async def for_the_proof() -> None:
        if stack.detection:
            await prepare_proof(caller, stack.detection, stack, connection.target, connection.server)

    # `find_cure` meets the same error if it matters.
    with contextlib.suppress(RooflineError, TemplateUnusable):
        await gather([for_the_template, for_the_proof])


def _takes_a_template(stack: Stack) -> bool:
    return stack.engine is not None and "chat_template" in known_engine(stack.engine).options


async def _checked(
    caller: Caller, connection: Connection, client: Client | None, failed: Sequence[Request]
) -> Checked | None:
    stack = connection.stack
    if not _takes_a_template(stack):
        return None
    model, use = await in_use.served_model(caller, connection), in_use.use_of(stack, client)
    use = use.routed(api=failed[0].api) if failed else use
    return await in_use.check_served(model, connection, use) if model else None


async def _repair(
    caller: Caller, checked: Checked, connection: Connection, for_parsers: Fix | None, failed: Sequence[Request]
) -> tuple[Repair | None, Published | None]:
    """No repair unless it mends a fault that this failure, or the next request after it, would meet."""
    needed = {name for name, fault in checked.faults.items() if fault.is_serious and _is_met(name, checked)}
    replacement = for_parsers and for_parsers.replacement_template
    refused = [request for request in failed if await takes_request(checked, request) is False]
    if not (needed or replacement or refused):
        return None, None
    published = await published_for(caller, checked, connection.stack)
    if replacement:
        wanted = next((each for each in published.templates if each.origin.startswith(replacement)), None)
        return (await with_published(checked, wanted) if wanted else None), published
    repair = await repair_template(checked, published.templates)
    takes_it = bool(refused) and await takes_request(repair.result, refused[0])
    # Beside a change of parsers, whatever else it mends spares a later restart.
    helps = takes_it or ((for_parsers or not refused) and not needed.isdisjoint(repair.compared.mended))
    return (repair if helps and repair.lets_calls_work else None), published


def _is_met(name: str, checked: Checked) -> bool:
    """With no client named, a fault that only some clients meet is no reason to change a template."""
    return name in SENT_BY_ALL or bool(checked.use.client and known_client(checked.use.client).requests)


async def _proved(caller: Caller, model: Detection | None, connection: Connection) -> Fix | None:
    stack = replace(connection.stack, detection=model)
    if model is None or stack.engine not in python_engines():
        return None
    return await recommend_for_release(caller, model, stack, connection.target, connection.server, prove=True)

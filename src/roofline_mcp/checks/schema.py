"""A call's arguments against its tool's schema: what shows without knowing which values were meant."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import referencing
from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import ValidationError, best_match
from jsonschema.protocols import Validator

from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.checks.values import ABSENT, MISSING, RETYPED, Difference, literal, value_issue
from roofline_mcp.checks.written import Written, written_in
from roofline_mcp.json_values import Json, as_dict, as_text, list_at
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import excerpt

_MOST_ERRORS = 20
# A stranger's pattern can take for ever, and a float is seldom an exact multiple.
_UNCHECKED = ("pattern", "multipleOf")


def schema_issues(turn: Turn) -> Iterator[Issue]:
    for position, call in enumerate(turn.reply.calls):
        schema = turn.request.tools.get(call.name)
        if schema and call.values is not None:
            for error, retyped in _errors(call.values, schema):
                yield from _issues(error, retyped, written_in(turn), position)


def _errors(values: Json, schema: Json) -> list[tuple[ValidationError, Any]]:
    """Each breach, with the value that its text spells if that would do. A schema that cannot be applied gives none."""
    validator, found = _validator(schema), []
    # A client's schema may be invalid, endless or refer to an address, and jsonschema raises all kinds on those.
    with contextlib.suppress(Exception):
        for error in itertools.islice(validator.iter_errors(values), _MOST_ERRORS):
            meant = literal(error.instance) if isinstance(error.instance, str) else None
            is_retyped = meant is not None and validator.evolve(schema=error.schema).is_valid(meant)
            found.append((error, meant) if is_retyped else (best_match([error]), None))
    return found


def _validator(schema: Json) -> Validator:
    dialect = validators.validator_for({"$schema": as_text(schema.get("$schema"))}, default=Draft202012Validator)
    # An empty registry fetches no `$ref`.
    validator: Validator = _lenient(dialect)(schema, registry=referencing.Registry())
    return validator


@functools.cache
def _lenient(dialect: Any) -> Any:
    checks = {keyword: partial(_check_keyword, keyword, check) for keyword, check in dialect.VALIDATORS.items()}
    return validators.extend(dialect, checks)  # type: ignore[no-untyped-call]


def _check_keyword(keyword: str, check: Any, validator: Any, wanted: Any, value: Any, schema: Json) -> Iterator[Any]:
    """Tools mix the drafts and OpenAPI, so a keyword in another's form is passed over and the rest still count."""
    is_a_switch = keyword.startswith("exclusive") and isinstance(wanted, bool)
    if not (keyword in _UNCHECKED or is_a_switch or (value is None and schema.get("nullable"))):
        with contextlib.suppress(TypeError, AttributeError):
            yield from check(validator, wanted, value, schema) or ()


def _issues(error: ValidationError, retyped: Any, raw: Written | None, position: int) -> Iterator[Issue]:
    path = tuple(error.absolute_path)
    if retyped is not None:
        yield value_issue(Difference(path, retyped, error.instance, RETYPED), raw, position)
    elif error.validator == "required":
        for name in list_at(error.validator_value):
            if name not in as_dict(error.instance):
                yield value_issue(Difference((*path, name), None, ABSENT, MISSING), raw, position)
    else:
        where = f"`{excerpt('.'.join(map(str, path)), 40)}`" if path else "The call"
        detail = f"{where} breaks the tool's schema: `{excerpt(error.message, 120)}`."
        yield Issue(Symptom.CALL_MISWRITTEN, Blame.LIKELY_MODEL, detail, kind=str(error.validator))

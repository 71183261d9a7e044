"""A sound template of our own, and faults to plant in it, each as real templates have it."""

import functools
import json

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

SOUND = """\
{%- if tools %}<|im_start|>system
Tools:
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}Call one as <tool_call>{"name": "...", "arguments": {}}</tool_call><|im_end|>
{% endif %}
{%- for message in messages %}
{#- GUARDS #}
{{- '<|im_start|>' + message.role + '\\n' }}
{%- if message.reasoning_content %}{{ '<think>\\n' + message.reasoning_content + '\\n</think>\\n' }}{% endif %}
{%- if message.content is string %}{{ message.content }}
{%- else %}{% for part in message.content or [] %}{{ part.text }}{% endfor %}{% endif %}
{%- for call in message.tool_calls or [] %}
{%- set arguments = call.function.arguments %}
{%- set text = arguments if arguments is string else arguments | tojson %}
{{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' + text + '}\\n</tool_call>' }}
{%- endfor %}
{{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n<think>\\n' }}{% endif %}"""


def _refusing(condition):
    return "{#- GUARDS #}", f"{{%- if {condition} %}}{{{{ raise_exception('Not so.') }}}}{{% endif %}}{{#- GUARDS #}}"


def _dropping(condition):
    return "{#- GUARDS #}", f"{{%- if {condition} %}}{{% continue %}}{{% endif %}}{{#- GUARDS #}}"


_TOOL, _THINKS = "{{ tool | tojson }}", "{%- if message.reasoning_content %}"
_TEXT = "arguments if arguments is string else arguments | tojson"
_SIGNATURE = (
    "{{ tool.function.name + ': ' + tool.function.description }}"
    "{% for name, schema in tool.function.parameters.properties | items %}{{ ' ' + name + '=' TYPE }}{% endfor %}.\n"
)
_IS_LATER = "messages[loop.index:] | selectattr('role', 'equalto', 'user') | list"
FAULTS = {
    "late_system_refused": _refusing("message.role == 'system' and not loop.first"),
    "late_system_dropped": _dropping("message.role == 'system' and not loop.first"),
    "late_system_with_tools": _dropping("tools and message.role == 'system' and not loop.first"),
    "counts_turns": _refusing(
        "message.role == 'user' and not loop.first and loop.previtem.role != 'tool'"
        " and (loop.index0 - (1 if messages[0].role == 'system' else 0)) % 2"
    ),
    "system_only_for_user": _dropping("loop.first and message.role == 'system' and messages[-1].role == 'tool'"),
    "no_system": _refusing("message.role == 'system'"),
    "developer_refused": _refusing("message.role not in ['system', 'user', 'assistant', 'tool']"),
    "developer_dropped": _dropping("message.role not in ['system', 'user', 'assistant', 'tool']"),
    "needs_user": _refusing("not messages | selectattr('role', 'equalto', 'user') | list"),
    "alternation": _refusing("message.role == 'user' and not loop.first and loop.previtem.role in ['user', 'tool']"),
    "one_call": _refusing("(message.tool_calls or []) | length > 1"),
    "thinking_field": _refusing("message.role == 'assistant' and message.reasoning_content is not defined"),
    "no_calls": ("message.tool_calls or []", "[]"),
    "null_content": ("message.tool_calls or []", "(message.tool_calls or [] if message.content is none else [])"),
    "no_results": _dropping("message.role == 'tool'"),
    "no_result_parts": _dropping("message.role == 'tool' and message.content is not string"),
    "no_tools": ("{%- if tools %}", "{%- if false %}"),
    "tools_in_system": ("{%- if tools %}", "{%- if tools and messages[0].role == 'system' %}"),
    "flat_tools": (_TOOL, "{{ tool.name + ': ' + tool.description + ' ' + (tool.parameters | tojson) }}"),
    "lazy_map": (_TOOL, "{{ [tool] | map(attribute='function') | tojson }}"),
    "types_only": (_TOOL, _SIGNATURE.replace("TYPE", "~ (schema.type if schema.type is string else '')")),
    "single_types": (_TOOL, _SIGNATURE.replace("TYPE", "+ schema.type")),
    "text_arguments": (_TEXT, "arguments if arguments is string else raise_exception('Text, please.')"),
    "object_arguments": (_TEXT, "arguments | tojson"),
    "empty_thinking": (
        _THINKS + "{{ '<think>\\n' + message.reasoning_content",
        "{%- if message.role == 'assistant' %}{{ '<think>\\n' + (message.reasoning_content or '')",
    ),
    "drops_thinking": (_THINKS, f"{{%- if message.reasoning_content and not {_IS_LATER} %}}"),
    "switched_thinking": (_THINKS, f"{{%- if message.reasoning_content and (preserve_thinking or not {_IS_LATER}) %}}"),
    "open_turn": ("{{- '<|im_end|>\\n' }}", "{{- '' if message.role == 'tool' else '<|im_end|>\\n' }}"),
}
EVERY_FAULT = (
    "late_system_refused", "developer_dropped", "needs_user", "alternation", "no_calls", "no_result_parts",
    "single_types", "drops_thinking",
)  # fmt: skip


def faulty_template(*faults):
    text = SOUND
    for fault in faults:
        old, new = FAULTS[fault]
        assert old in text
        text = text.replace(old, new)
    return text


def plain_jinja(text, messages, tools=None, **variables):
    """A rendering that owes nothing to the code under test."""
    return _compiled(text).render(messages=messages, tools=tools, **{"add_generation_prompt": True, **variables})


@functools.lru_cache(maxsize=8)
def _compiled(text):
    def refuse(message):
        raise jinja2.TemplateError(message)

    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = lambda value, **options: json.dumps(value, ensure_ascii=False, **options)
    return jinja.from_string(text, {"raise_exception": refuse})

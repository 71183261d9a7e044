"""The prompts, from resources/mcp.toml."""

from mcp import MCPError, types

from roofline_mcp.catalog.location import read_resource
from roofline_mcp.text import did_you_mean, excerpt


async def list_prompts(*_: object) -> types.ListPromptsResult:
    prompts = []
    for name, prompt in read_resource("mcp")["prompts"].items():
        arguments = [types.PromptArgument(name=argument, required=False) for argument in prompt["arguments"]]
        prompts.append(types.Prompt(name=name, description=prompt["description"], arguments=arguments))
    return types.ListPromptsResult(prompts=prompts)


async def get_prompt(_: object, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    prompts, given = read_resource("mcp")["prompts"], params.arguments or {}
    if params.name not in prompts:
        raise MCPError(
            types.INVALID_PARAMS,
            f"There is no prompt `{excerpt(params.name, 60)}`. {did_you_mean(params.name, prompts)}",
        )
    prompt = prompts[params.name]
    for unknown in sorted(given.keys() - prompt["arguments"].keys()):
        advice = did_you_mean(unknown, prompt["arguments"])
        raise MCPError(types.INVALID_PARAMS, f"{params.name} has no argument `{excerpt(unknown, 60)}`. {advice}")
    values = {name: given.get(name) or default for name, default in prompt["arguments"].items()}
    message = types.PromptMessage(role="user", content=types.TextContent(text=prompt["text"].format(**values)))
    return types.GetPromptResult(description=prompt["description"], messages=[message])

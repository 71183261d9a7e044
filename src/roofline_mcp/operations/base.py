"""What every tool takes and gives, whichever door it is called through."""

from pydantic import BaseModel, ConfigDict

from roofline_mcp.backend.caller import Caller

# `Caller` is here too, for the programs that make one for `call_tool`.
__all__ = ["Caller", "ToolArguments", "ToolResult"]


class ToolArguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


class ToolResult(BaseModel, defer_build=True):
    summary: str
    next_step: str

    def exit_code(self) -> int:
        """0: fine. 1: a fault was found or a restart failed. 2: could not tell."""
        return 0

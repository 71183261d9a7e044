"""Launch definitions as people keep them, each written in data/ as the diff that an edit must make.

    === what the case shows
    reads: ENGINE MODEL TOOL_PARSER REASONING_PARSER    (`-` for none)
    service: NAME, warns: TEXT & TEXT, refused: TEXT, runs: no (each on a line of its own, where needed)
    --- the file to read
     a line that stays
    -a line that goes
    +a line that comes
    --- a file that it includes

`@HERE@` stands for the folder that the files are saved in.
"""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from roofline_mcp.engines.flags import ParserSettings
from roofline_mcp.launch.definition import read_launch
from roofline_mcp.policy import Policy

# vLLM and SGLang both have these names, and each engine ignores the settings that it lacks.
WANTED = ParserSettings(tool_parser="lfm2", reasoning_parser="gemma4", jinja=True)


@dataclass(frozen=True)
class Shape:
    group: str
    name: str
    facts: dict
    diffs: dict

    def __str__(self):
        return f"{self.group}: {self.name}"

    @property
    def main(self):
        return next(iter(self.diffs))

    def texts(self, folder, *, edited=False):
        dropped = "-" if edited else "+"
        return {
            name: "".join(f"{line[1:]}\n" for line in lines if line[:1] != dropped).replace("@HERE@", str(folder))
            for name, lines in self.diffs.items()
        }

    def save(self, folder, encode=str.encode):
        save(folder, {name: encode(text) for name, text in self.texts(folder).items()})

    def read(self, folder):
        return read(folder, self.main, self.facts.get("service"))


def shapes(*groups):
    found = []
    for file in sorted(Path(__file__).with_name("data").glob("*.txt")):
        for case in re.split(r"(?m)^=== ", file.read_text(encoding="utf-8"))[1:]:
            head, *files = (part.rstrip("\n").split("\n") for part in re.split(r"(?m)^--- ", case))
            facts = dict(line.split(": ", 1) for line in head[1:])
            found.append(Shape(file.stem, head[0], facts, {lines[0]: lines[1:] for lines in files}))
    return [shape for shape in found if not groups or shape.group in groups]


def save(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        (folder / name).chmod(0o755 if name.endswith(".sh") else 0o644)


def read(folder, name, service=None):
    return read_launch(folder / name, service, Policy().allowing(paths=[folder]))


def apply_diff(diff, folder):
    done = subprocess.run(["patch", "-p1", "--batch", "--fuzz=0"], input=diff.encode(), cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def write_changes(edit):
    for change in edit.changes:
        change.path.write_bytes(change.new)

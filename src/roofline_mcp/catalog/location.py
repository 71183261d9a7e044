"""Finding and reading the data files."""

import functools
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).resolve().parent.parent
_CHECKOUT = _PACKAGE.parent.parent
# The wheel carries resources/ inside the package; a checkout keeps it at the top.
RESOURCES = _PACKAGE / "resources" if (_PACKAGE / "resources").is_dir() else _CHECKOUT / "resources"


@functools.cache
def read_resource(name: str) -> dict[str, Any]:
    """One TOML file, named by its path under resources/ without the suffix. Callers must not change it."""
    return tomllib.loads((RESOURCES / f"{name}.toml").read_text(encoding="utf-8"))


def read_resources(folder: str) -> list[dict[str, Any]]:
    """Every TOML file of a folder, in the order of their names."""
    return [read_resource(f"{folder}/{file.stem}") for file in sorted((RESOURCES / folder).glob("*.toml"))]


def render_page(name: str, escape: Callable[[str], str] = str, /, **values: object) -> str:
    """One of the Markdown templates in resources/pages. Every value that it prints goes through `escape`."""
    import jinja2

    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(RESOURCES / "pages"),
        undefined=jinja2.StrictUndefined,
        finalize=escape,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return pages.get_template(f"{name}.md.jinja").render(values)

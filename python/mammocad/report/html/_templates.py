"""Template rendering."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

import mammocad
from mammocad.drawing._marks import COLOURS

_DIRECTORY = Path(__file__).parent


def render_template(name: str, **values: Any) -> str:
    """Render ``NAME.html`` with the style sheet and ``NAME.js`` inlined."""
    style, script = ((_DIRECTORY / file).read_text("utf-8") for file in ("page.css", f"{name}.js"))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = _create_environment().get_template(f"{name}.html")
    return template.render(values, style=style, script=script, script_hash=script_hash)


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_DIRECTORY),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        optimized=False,  # saves a quarter of the compile time; these templates have nothing to optimise
    )
    environment.globals.update(version=mammocad.__version__, colours=COLOURS)
    environment.filters["date"] = lambda text: (
        f"{text[:4]}-{text[4:6]}-{text[6:]}" if len(text) == 8 else text
    )
    return environment

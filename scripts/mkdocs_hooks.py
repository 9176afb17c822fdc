"""MkDocs hooks that add README.md, CHANGELOG.md and an API page for each public module to the site."""

import json
import pkgutil
import posixpath
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from mkdocs.plugins import get_plugin_logger
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
ROOT_PAGES = {"index.md": "README.md", "changelog.md": "CHANGELOG.md"}
# `training` has only command-line entry points, and `reference` has the signatures of the kernel modules.
UNDOCUMENTED_PACKAGES = {"training", "reference"}
LINK = re.compile(r"\[((?:[^][]|\[[^]]*\])*)\]\((?!\w+:|#)([^)#\s]+)(#[^)]*)?\)")


def import_public_modules(name: str = "mammocad") -> Iterator[ModuleType]:
    module = import_module(name)
    if hasattr(module, "__all__"):
        yield module
    else:
        get_plugin_logger(__name__).warning("%s must define __all__, or have a leading underscore", name)
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith("_") and child.name not in UNDOCUMENTED_PACKAGES:
            yield from import_public_modules(f"{name}.{child.name}")


def on_config(config: Any) -> None:
    pages = [{module.__name__: f"api/{module.__name__}.md"} for module in import_public_modules()]
    config.nav.append({"API reference": [{"Modules": "api.md"}, *pages]})


def on_files(files: Any, config: Any) -> None:
    for page, source in ROOT_PAGES.items():
        files.append(File.generated(config, page, content=(ROOT / source).read_text("utf-8")))
    for module in import_public_modules():
        name, members = module.__name__, json.dumps(module.__all__)
        content = f"# {name}\n\n::: {name}\n    options:\n      members: {members}\n"
        files.append(File.generated(config, f"api/{name}.md", content=content))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Convert links from repository paths to site paths, and list the modules on the API page."""
    uri = page.file.src_uri
    site_paths = {source: name for name, source in ROOT_PAGES.items()}

    def convert_link(match: re.Match[str]) -> str:
        text, target, anchor = match.groups("")
        path = posixpath.normpath(
            posixpath.join(posixpath.dirname(ROOT_PAGES.get(uri, f"docs/{uri}")), target)
        )
        if not path.startswith("docs/") and path not in site_paths:
            return text if (ROOT / path).exists() else match[0]  # Other repository files are not on the site.
        site_path = site_paths.get(path, path.removeprefix("docs/"))
        return f"[{text}]({posixpath.relpath(site_path, posixpath.dirname(uri) or '.')}{anchor})"

    markdown = LINK.sub(convert_link, markdown).replace('<img src="docs/', '<img src="')
    if uri == "api.md":
        markdown += "\n| Module | Contents |\n|---|---|\n"
        for module in import_public_modules():
            summary = (module.__doc__ or "").split("\n")[0]
            markdown += f"| [`{module.__name__}`](api/{module.__name__}.md) | {summary} |\n"
    return markdown

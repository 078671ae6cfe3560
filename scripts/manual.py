"""MkDocs hooks: the README as the home page, the generated reference, and a place in the navigation for each page."""

import os
import re
from pathlib import Path
from typing import Any

import reference
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

_ROOT = Path(__file__).resolve().parents[1]
_DOCS = _ROOT / "docs"
_CODE_OR_LINK = re.compile(r"^```.*?^```|\[(?P<text>[^\]\[]*)\]\((?P<path>[^)#:\s]+)(?P<anchor>#[^)]*)?\)", re.M | re.S)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the reference. A page that mkdocs.yml does not name joins the section named for its folder, or the last."""
    written = [file.src_uri for file in files.documentation_pages()]
    generated = dict(reference.pages())
    for path, text in generated.items():
        files.append(File.generated(config, path, content=text))

    nav: list[Any] = config.nav or []
    sections = {title: pages for entry in nav if isinstance(entry, dict) for title, pages in entry.items()}
    named = set(_pages_in(nav))
    for path in [*written, *generated]:
        if path not in named:
            sections.get(path.partition("/")[0].capitalize(), [*sections.values()][-1]).append(path)
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Make links that work in the repository work in the site. One to a missing file is left for MkDocs to refuse."""
    if page.file.generated_by:
        return markdown
    path = source = _DOCS / page.file.src_uri
    if page.file.src_uri == "index.md":
        source = _ROOT / "README.md"
        markdown = source.read_text(encoding="utf-8")

    def relink(link: re.Match[str]) -> str:
        target = (source.parent / link["path"]).resolve() if link["path"] else None
        if target is None or not target.exists():
            return link[0]
        if target == _ROOT / "README.md":
            target = _DOCS / "index.md"
        if target.is_relative_to(_DOCS):
            return f"[{link['text']}]({os.path.relpath(target, path.parent)}{link['anchor'] or ''})"
        name = os.path.relpath(target, _ROOT)  # The site holds no source files, so say where this one is.
        return link["text"] if name in link["text"] else f"{link['text']} (`{name}`)"

    return _CODE_OR_LINK.sub(relink, markdown)


def _pages_in(entry: Any) -> list[str]:
    if isinstance(entry, str):
        return [entry]
    return [page for each in (entry.values() if isinstance(entry, dict) else entry) for page in _pages_in(each)]

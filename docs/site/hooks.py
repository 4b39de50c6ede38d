"""MkDocs hooks that make the same Markdown work both in the repository and on the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
ROOT_PAGES = ("CHANGELOG.md", "CONTRIBUTING.md")
SOURCE_LINK = re.compile(r"\]\(\.\./((?:examples|src)/[^)]+)\)")


def on_files(files, config):
    """Add the changelog, the contributing guide, and a page for each source file that the manual links to."""
    sources = {
        name for page in files.documentation_pages() for name in SOURCE_LINK.findall(page.content_string)
    }
    for name in sorted(sources):
        path = ROOT / name
        content = f"# `{name}`\n\n```{path.suffix[1:]}\n{path.read_text(encoding='utf-8')}```\n"
        files.append(File.generated(config, f"{name}.md", content=content))
    for name in ROOT_PAGES:
        content = (ROOT / name).read_text(encoding="utf-8").replace("](docs/", "](")
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown, **_):
    """Point links at the pages that `on_files` adds, and unescape the pipes in tables' code spans."""
    markdown = SOURCE_LINK.sub(r"](\1.md)", markdown)
    for name in ROOT_PAGES:
        markdown = markdown.replace(f"](../{name}", f"]({name}")
    return re.sub(r"`[^`\n]+`", lambda span: span[0].replace(r"\|", "|"), markdown)

"""Checks that the manual matches the source, and that its links resolve."""

import re
from pathlib import Path

import pytest

from scripts.generate_reference import SECTION_TITLES, generate_pages, get_description, get_fields

REPOSITORY_ROOT = Path(__file__).parents[1]
PAGE_PATHS = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").rglob("*.md"))]


def read_prose(page_path):
    """Return a page's text without its code blocks."""
    return re.sub(r"```.*?```", "", page_path.read_text("utf-8"), flags=re.DOTALL)


def list_anchors(page_path):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.+)", read_prose(page_path), flags=re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def list_relative_links(page_path):
    """Return the (path, anchor) of each link or image that points into the repository."""
    links = []
    for target in re.findall(r"\]\(([^)\s]+)\)", read_prose(page_path)):
        if "://" not in target:
            relative_path, _, anchor = target.partition("#")
            links.append(((page_path.parent / (relative_path or page_path.name)).resolve(), anchor))
    return links


def test_reference_matches_the_source():
    stale_pages = [path.name for path, text in generate_pages().items() if path.read_text("utf-8") != text]
    assert not stale_pages, "docs/reference is stale; run: python scripts/generate_reference.py"


def test_every_key_has_a_description():
    undescribed_keys = [
        f"{schema.__name__}.{field.name}"
        for schema in SECTION_TITLES
        for field in get_fields(schema)
        if not get_description(field)
    ]
    assert not undescribed_keys, "annotate each of these with describe_field"


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_relative_links_resolve(page_path):
    for target_path, anchor in list_relative_links(page_path):
        assert target_path.exists()
        if anchor:
            assert anchor in list_anchors(target_path)


def test_every_page_and_image_is_linked():
    linked_paths = {path for page_path in PAGE_PATHS for path, _ in list_relative_links(page_path)}
    documentation_paths = {path.resolve() for path in (REPOSITORY_ROOT / "docs").rglob("*.*")}
    assert not documentation_paths - linked_paths

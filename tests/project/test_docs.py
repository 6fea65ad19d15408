import re
from collections import Counter
from pathlib import Path

import pytest

from tools import settings_page
from tools.command_tree import get_all_options

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("benchmarks/*.md")])


def read_without_code_blocks(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def read_anchors(page):
    headings = re.findall(r"^#+ (.+)", read_without_code_blocks(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def read_local_links(page):
    """Return the (path, anchor) of every relative link in `page`."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", read_without_code_blocks(page)))
    parts = [target.partition("#") for target in targets if not re.match(r"\w+:", target)]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve_to_existing_file_and_heading(page):
    for path, anchor in read_local_links(page):
        assert path.exists()
        assert not anchor or anchor in read_anchors(path)


def test_readme_links_to_every_page_of_the_manual():
    linked = {path for path, _ in read_local_links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) - linked == set()


def test_settings_page_matches_generated_text():
    assert settings_page.PAGE_PATH.read_text() == settings_page.render_page(), "Run `make docs`."


def test_every_flag_has_help():
    assert [option.opts for option in get_all_options() if not option.help] == []


def test_setting_names_are_unique_across_groups():
    name_counts = Counter(
        name for group in settings_page.find_settings_groups() for name in settings_page.get_fields(group)
    )
    assert [name for name, count in name_counts.items() if count > 1] == []

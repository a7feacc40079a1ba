"""Every link in the docs, and every page that the code names, leads somewhere."""

import re

from fixtures import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])


def prose_of(page):
    """Returns the page without its fenced code, where `#` starts no heading."""
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    """Returns the anchors that GitHub makes from the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """Returns the file and the anchor of each relative link."""
    targets = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub("`[^`]*`", "", prose_of(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def test_every_relative_link_and_anchor_exists():
    links = [(page, *link) for page in PAGES for link in links_of(page)]
    assert any(anchor for _, _, anchor in links)
    broken = [
        f"{page.relative_to(ROOT)} links to {file}#{anchor}"
        for page, file, anchor in links
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {index, *(file for file, _ in links_of(index))}
    assert set(index.parent.rglob("*.md")) - listed == set()


def test_every_page_that_the_code_names_exists():
    folders = ("cmake", "include", "packaging", "packs", "src", "tools")
    files = [ROOT / "Makefile", ROOT / "Containerfile"]
    files += [file for folder in folders for file in (ROOT / folder).rglob("*") if file.is_file()]
    named = {
        (file, page)
        for file in files
        if file.suffix != ".pyc"
        for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())
    }
    assert named
    assert {(file, page) for file, page in named if not (ROOT / page).is_file()} == set()


def test_every_source_path_that_the_docs_name_exists():
    named = {
        (page.name, path)
        for page in PAGES
        for path in re.findall(
            r"`((?:cmake|include|packs|src|tests|tools)/[a-z_0-9/.]+)`", prose_of(page)
        )
    }
    assert named
    assert {(page, path) for page, path in named if not (ROOT / path).exists()} == set()

"""The manual stays short, and every reference to it leads somewhere."""
import re

from harness import ROOT

MOST_FILES = 16
MOST_WORDS = 21_000  # with the README

FILES = sorted(path for path in (ROOT / "docs").rglob("*") if path.is_file())
MANUAL = [ROOT / "README.md", *FILES]


def read(path):
    return path.read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"^```.*?^```", "", read(page), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / name if name else page).resolve(), anchor


def test_manual_is_short():
    assert len(FILES) <= MOST_FILES
    assert sum(len(read(path).split()) for path in MANUAL) <= MOST_WORDS


def test_links_resolve():
    broken = [(page.name, target.name, anchor) for page in MANUAL for target, anchor in links(page)
              if not target.exists() or (anchor and anchor not in anchors(target))]
    assert broken == []


def test_readme_leads_to_every_page():
    pages = {path.resolve() for path in FILES if path.suffix == ".md"}
    assert pages - {target for target, _ in links(ROOT / "README.md")} == set()


def test_pages_that_the_sources_name_exist():
    sources = [path for folder in ["arch", "packaging", "src", "tests", "ui"]
               for path in (ROOT / folder).rglob("*") if path.suffix in {".c", ".h", ".mk", ".py"}]
    named = {name.decode() for path in sources
             for name in re.findall(rb"\bdocs/[\w/-]+\.md", path.read_bytes())}
    named |= {f"docs/{name}" for name in re.findall(r"_([\w-]+\.md)_",
                                                    read(ROOT / "docs/lockwatch.1.scd"))}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []

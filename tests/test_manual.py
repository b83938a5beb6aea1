import re
import shutil

import pytest

from manual import PAGES, ROOT, blocks, follow
from passlab.experiments.configs.files import read_config

ON_ONE_MACHINE = [
    page
    for page in PAGES
    if any(language in ("sh", "python") and "submit" not in code for language, code in blocks(page))
]


@pytest.mark.slow
@pytest.mark.parametrize("page", ON_ONE_MACHINE)
def test_a_page_can_be_followed(page, tmp_path):
    if "cmake " in (ROOT / page).read_text() and not shutil.which("cmake"):
        pytest.skip("needs CMake")
    assert follow(page, tmp_path)


def test_the_configs_that_it_shows_load(tmp_path):
    shown = [code for page in ("docs/configs.md", "docs/clusters.md") for kind, code in blocks(page) if kind == "yaml"]
    assert len(shown) >= 3
    for code in shown:
        (tmp_path / "shown.yaml").write_text(code)
        assert read_config(str(tmp_path / "shown.yaml")).examples


def test_the_example_is_shown_whole_and_is_short():
    names = ("shuffle.py", "cross_entropy.py", "memory_cost.py")
    files = [(ROOT / "examples/plugin" / name).read_text() for name in names]
    assert [code for language, code in blocks("docs/extending.md") if language == "py"] == files
    assert max(len(text.splitlines()) for text in files) < 60


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

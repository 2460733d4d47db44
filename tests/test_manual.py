"""Every command in the docs has a test that runs it, and every link leads somewhere."""

import re

import pytest

from support.docs import ROOT, blocks

PAGES = ["CONTRIBUTING.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
RUN_BY = {
    "CONTRIBUTING.md": (1, "test_layouts.py"),
    "docs/adobe.md": (2, "adobe/test_commands.py"),
    "docs/console.md": (1, "console/test_gate.py"),
    "docs/deployment.md": (1, "streams/test_deployment.py"),
    "docs/extract.md": (2, "extract/test_interfaces.py"),
    "docs/failures.md": (3, "recovery/test_operator.py"),
    "docs/import.md": (1, "extract/test_interfaces.py"),
    "docs/lake.md": (1, "e2e/test_docs.py"),
    "docs/migrating.md": (1, "e2e/test_stages.py"),
    "docs/privacy.md": (2, "recovery/test_erasure.py"),
    "docs/registry.md": (6, "registry/test_commands.py"),
    "docs/running.md": (1, "e2e/test_docs.py"),
    "docs/spark.md": (1, "spark/test_cluster.py"),
    "docs/storage.md": (1, "storage/test_buckets.py"),
    "docs/upkeep.md": (1, "storage/test_buckets.py"),
    "docs/views.md": (1, "lake/test_visit_views.py"),
    "docs/warehouses.md": (3, "warehouses/test_commands.py"),
}
"""How many of a page's `sh` blocks are run, and by which tests."""
SETS_UP = re.compile(r"((pip install|make) .*\n)+")
"""These install from the network, or take many minutes."""


@pytest.mark.parametrize("page", PAGES)
def test_each_shell_block_is_run_by_a_test(page):
    shown = [block for block in blocks(page, "sh") if not SETS_UP.fullmatch(block)]
    count, tests = RUN_BY.get(page, (0, None))

    assert len(shown) == count, f"Run the new block of {page} in a test, then count it in RUN_BY."
    assert not tests or page in (ROOT / "tests" / tests).read_text()
    assert not blocks(page, "(?:bash|shell|console|zsh)"), "Mark it sh, as tests look for that."


@pytest.mark.parametrize("page", ["README.md", *PAGES])
def test_each_link_leads_somewhere(page):
    source = ROOT / page
    for name, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", source.read_text()):
        target = source.parent / name if name else source
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in titles], name

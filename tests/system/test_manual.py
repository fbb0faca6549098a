"""The manual's first examples run as they are written, and its links lead somewhere."""

import re
import shlex
import shutil

import pytest
from harness import REPO, TOOLS
from harness.site import open_directory

WITH_TORCH = {"PATH": f"{TOOLS}/torch/bin:/usr/bin:/bin"}


def run_block(site, number):
    text = (REPO / "docs/getting-started.md").read_text()
    shutil.copytree(REPO / "examples/ddp", site.directory / "examples/ddp")
    env = WITH_TORCH | {"XDG_STATE_HOME": open_directory(site.directory)}
    return [
        site.run(*shlex.split(line, comments=True)[1:], env=env).out
        for line in re.findall(r"```sh\n(.*?)\n```", text, re.DOTALL)[number].splitlines()
    ]


def test_getting_started_here(here):
    plan, trained, preloaded, runs, logs = run_block(here, 0)
    assert "2 ranks" in plan
    assert trained.count("weights") == preloaded.count("weights") == runs.count("succeeded") == 2
    assert logs.strip().split()[-1] in preloaded


@pytest.mark.full
def test_getting_started_on_two_hosts(own):
    *_, checked, trained = run_block(own, 1)
    assert " 0 errors" in checked
    assert trained.count("weights") == 2


def test_links_lead_to_a_file_and_a_heading():
    broken = []
    for page in [REPO / "README.md", *REPO.glob("docs/*.md"), *REPO.glob("examples/*/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            text = target.read_text() if anchor and target.is_file() else ""
            headings = re.findall(r"^#+ (.*)", re.sub(r"[`,:'.]", "", text.lower()), re.MULTILINE)
            if not target.exists() or (anchor and anchor.replace("-", " ") not in headings):
                broken.append((page.name, path, anchor))
    assert broken == []

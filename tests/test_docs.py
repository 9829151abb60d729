import re
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

import bothworlds as bw

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("benchmarks/**/*.md")])
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
RELEASED_COMMIT = "fff132d"
RELEASED_PAGES = [
    "README.md", "docs/cluster.md", "docs/compare.md", "docs/continuous.md",
    "docs/default-policy.md", "docs/environments.md", "docs/evaluate.md", "docs/extend.md",
    "docs/files.md", "docs/live.md", "docs/policies.md", "docs/serve.md", "docs/tutorial.md",
]  # fmt: skip


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


def run_examples(markdown, page_name):
    examples, namespace = PYTHON_BLOCK.findall(markdown), {"__name__": "__main__"}
    assert examples
    for example in examples:
        exec(compile(example, page_name, "exec"), namespace)
    pyplot.close("all")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if PYTHON_BLOCK.search(page.read_text())], ids=get_page_id
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page.read_text(), page.name)


@pytest.mark.slow
@pytest.mark.parametrize("page_name", RELEASED_PAGES)
def test_released_examples_run_unchanged(page_name, tmp_path, monkeypatch):
    command = ["git", "show", f"{RELEASED_COMMIT}:{page_name}"]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")
    if process.returncode:
        pytest.skip(f"commit {RELEASED_COMMIT} is not in this checkout")
    monkeypatch.chdir(tmp_path)
    run_examples(process.stdout, page_name)


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_relative_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_api_reference_lists_every_public_name():
    markdown = (ROOT / "docs/reference/api.md").read_text()
    assert set(bw.__all__) <= set(re.findall(r"^::: bothworlds\.(\w+)$", markdown, re.MULTILINE))


def test_command_reference_is_current(tmp_path):
    arguments = ["bothworlds.cli", "utils", "docs", "--name", "bothworlds", "--title", "Commands"]
    output_path = tmp_path / "cli.md"
    subprocess.run([sys.executable, "-m", "typer", *arguments, "--output", output_path], check=True)
    assert (ROOT / "docs/reference/cli.md").read_text() == output_path.read_text(), (
        f"run: typer {' '.join(arguments)} --output docs/reference/cli.md"
    )

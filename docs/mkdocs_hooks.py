"""MkDocs hooks that add the README, the changelog and the benchmark pages to the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
# A link into docs/, or from docs/ to the repository's root, loses one level on the site.
CROSSING_LINK = re.compile(r"(\]\((?:\.\./)*)(?:docs/|\.\./(?=benchmarks/|README|CHANGELOG))")


def on_files(files, config):
    for path in [*ROOT.glob("*.md"), *ROOT.glob("benchmarks/**/*.md")]:
        uri = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, uri, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, **_):
    return CROSSING_LINK.sub(r"\1", markdown)

"""The pages of the manual, and the examples on them."""

import re
import shlex
from pathlib import Path

from kinfold import catalog

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
THEOPHYLLINE = catalog.model_path("theophylline").read_text("utf-8")
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    path = ROOT / f"docs/{page}.md" if isinstance(page, str) else page
    return [text for language, text in FENCE.findall(path.read_text("utf-8")) if language in languages]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def commands(page):
    """The arguments of each call of kinfold, up to any redirection."""
    text = "".join(blocks(page, "sh", "")).replace("\\\n", " ")
    calls = re.findall(r"(?:^|&& )kinfold (.*?)(?: > .*)?$", text, re.MULTILINE)
    return [shlex.split(call, comments=True) for call in calls]

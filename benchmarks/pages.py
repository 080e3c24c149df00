"""Fill the pages' blocks, each between <!-- name --> and <!-- /name -->, from the saved results."""

import re
from pathlib import Path

from benchmarks import headline, report
from benchmarks.suites import SUITES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / name for name in ("README.md", "docs/benchmarks.md", "benchmarks/README.md")]
BLOCK = re.compile(r"(<!-- ([\w-]+) -->\n).*?(<!-- /\2 -->)", re.DOTALL)


def filled(page: Path) -> str:
    text = page.read_text(encoding="utf-8")
    return BLOCK.sub(lambda block: f"{block[1]}\n{_content(block[2])}\n\n{block[3]}", text)


def redraw() -> None:
    for page in PAGES:
        page.write_text(filled(page), encoding="utf-8")
    headline.draw(ROOT / "docs/images/benchmarks.png")


def _content(name: str) -> str:
    if name in SUITES:
        return str(SUITES[name].render(report.load(SUITES[name].CASES)))
    if name == "machine":
        return report.machines(report.load(x for suite in SUITES.values() for x in suite.CASES))
    headlines = {
        "default-fit": headline.default_fit_table,
        "solvers": headline.solver_table,
        "other-jobs": headline.other_jobs_table,
    }
    return headlines[name]()

import shutil
import subprocess
from pathlib import Path

import pypdfium2
import pytest

from pixelrag.evaluation.report.exports import export_links, write_exports, write_tables
from pixelrag.evaluation.report.table import Cell, Table
from pixelrag.evaluation.results import RunResults

AWKWARD = [
    "[a]_b",
    "*50% & #1 {x} $y$",
    r"\input{gone} ~^<>|",
    "--flag",
    "Zoë Dvořák ± 日本語 😀\x07\u200b",
    "\\iftrue",
]
PAPER = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}\input{results}After.\end{document}"


def compiled(folder, name="results"):
    """The text of the PDF."""
    assert shutil.which("pdflatex"), "install texlive-latex-recommended"
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name], cwd=folder, capture_output=True, timeout=300
    )
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0 and "Float too large" not in log and "Overfull" not in log, log
    with pypdfium2.PdfDocument(folder / f"{name}.pdf") as pdf:
        return " ".join(" ".join(page.get_textpage().get_text_range().split()) for page in pdf)


@pytest.fixture
def exported(tmp_path):
    [run] = (Path(__file__).parents[1] / "formats/1/store/evaluate").iterdir()
    write_exports(tmp_path, RunResults.read(run))
    return tmp_path


def test_a_runs_latex_compiles_alone_and_within_a_paper(exported):
    assert "Table 1: Results. Rates are percentages" in compiled(exported)
    (exported / "paper.tex").write_text(PAPER)
    assert "After." in compiled(exported, "paper")


def test_any_text_and_any_length_compiles(tmp_path):
    rows = [[Cell(name), Cell("-1.5", "±0.2", best=True)] for name in AWKWARD * 20]
    write_tables(tmp_path, "", [Table(AWKWARD[1], AWKWARD[0], AWKWARD[:2], rows, AWKWARD[2], breaks=[6, 36])])
    text = compiled(tmp_path)
    assert text.count("50% & #1 {x}") == 24 and "(U+65E5)" in text and "continued" in text


def test_figures_embed_truetype_fonts_and_are_linked(exported):
    figures = [name for name in export_links(exported).values() if name.endswith(".pdf")]
    assert {"accuracy-tokens.pdf", "recall.pdf"} <= {*figures}
    for name in figures:
        content = (exported / name).read_bytes()
        assert b"/Type3" not in content and b"/FontFile2" in content


def test_prices_and_ranges_do_not_become_markdown(tmp_path):
    write_tables(tmp_path, "From $5 to $10, or ~5 to ~10", [])
    assert (tmp_path / "results.md").read_text() == r"# From \$5 to \$10, or \~5 to \~10" + "\n"

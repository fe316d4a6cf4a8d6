"""One table of text, for the terminal, Markdown and LaTeX. The page shows it too."""

import dataclasses
import math
import re
from collections.abc import Sequence

from rich.cells import cell_len

from seqjax.base.terminal import printable

_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "|": r"\textbar{}",
}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}"}
_NUMBER = re.compile(r"([-+]?(\d[\d,.e+-]*|inf)( (±|to) \S+)?)?")


@dataclasses.dataclass(frozen=True)
class ResultTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    notes: Sequence[str] = ()

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold numbers, and so are set flush right."""
        columns = zip(*self.rows, strict=True)
        return [
            i > 0 and any(cells) and all(map(_NUMBER.fullmatch, cells))
            for i, cells in enumerate(columns)
        ]

    def text(self) -> str:
        rows = [[_one_line(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(cell_len, cells)) for cells in zip(*rows, strict=True)]
        lines = []
        for row in rows:
            gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            cells = [
                g + c if right else c + g
                for c, g, right in zip(row, gaps, self.numeric, strict=True)
            ]
            lines.append("  ".join(cells).rstrip())
        return "\n".join(
            [*[printable(self.title)] * bool(self.title), *lines, *map(printable, self.notes)]
        )

    def markdown(self) -> str:
        def safe(text: str) -> str:
            return re.sub(r"[\\`*\[\]<>|$&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", _one_line(text))

        rule = ["---:" if right else "---" for right in self.numeric]
        rows = [map(safe, self.header), rule, *(map(safe, row) for row in self.rows)]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join(filter(None, [safe(self.title), table, *map(safe, self.notes)])) + "\n"

    def latex(self, label: str) -> str:
        """With its first row in bold. It needs booktabs, and graphicx to shrink a wide table."""

        def safe(text: str) -> str:
            return _one_line(text).replace(" ± ", "±").translate(str.maketrans(_LATEX))

        header, best, *others = [list(map(safe, row)) for row in (self.header, *self.rows)]
        bold = [rf"\textbf{{{cell}}}" if cell else "" for cell in best]
        lines = [" & ".join(row) + r" \\" for row in (header, bold, *others)]
        caption = safe(" ".join([self.title, *self.notes]).strip()).replace(r"$\pm$", r" $\pm$ ")
        columns = "".join("r" if right else "l" for right in self.numeric)
        return "\n".join(
            [
                r"\begin{table}",
                r"\centering",
                rf"\caption{{{caption}}}",
                rf"\label{{{label}}}\smallskip",
                r"\footnotesize\setlength{\tabcolsep}{2.5pt}\providecommand{\resizebox}[3]{#3}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
                *[r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule"],
                r"\end{tabular}}",
                "\\end{table}\n",
            ]
        )


def decimals_for(value: float | None) -> int:
    """Enough decimals for four significant digits."""
    return max(3 - math.floor(math.log10(abs(value))), 0) if value and math.isfinite(value) else 3


def number(value: float | None, decimals: int | None = None) -> str:
    if value is None or math.isnan(value):
        return ""
    decimals = decimals_for(value) if decimals is None else decimals
    return f"{value:,.{decimals}f}" if decimals < 8 and abs(value) < 1e12 else f"{value:.3e}"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")

import re
from html.parser import HTMLParser

import seqjax
from seqjax.report.plots import Chart, Line, svg
from seqjax.report.tables import ResultTable

NAME = "<script>อุณหภูมิ 温度 $a_{b$ {0}</script>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, text):
        self.texts.append((self.tags[-1] if self.tags else "", text))


def test_a_column_name_stays_text_in_a_page_that_needs_no_other_file(weather, tiny):
    run = seqjax.train(
        "forecast", data=weather.rename(columns={"temp": NAME}), **tiny | {"target": [NAME]}
    )
    page = Page(run.path / "report.html")
    assert ("text", NAME) in page.texts
    assert (page.tags.count("svg"), page.tags.count("script")) == (4, 0)
    assert all(link.startswith(("#", "data:")) for link in page.links)


def test_a_table_escapes_for_each_format():
    table = ResultTable(["arm", "mae"], [["a|b_c & \\d\x1b", "1.0 ± 0.1"], ["温度", "22.0"]])
    assert table.text().splitlines()[1:] == [
        "a|b_c & \\d\\x1b  1.0 ± 0.1",
        "温度                 22.0",
    ]
    assert "| a\\|b_c \\& \\\\d\\\\x1b | 1.0 ± 0.1 |" in table.markdown()
    assert (
        r"\textbf{a\textbar{}b\_c \& \textbackslash{}d\textbackslash{}x1b} & \textbf{1.0$\pm$0.1}"
        in table.latex("tab:a")
    )


def test_a_long_legend_stands_beside_its_chart():
    lines = [Line(f"model=gru strategy=number_{i}", [1, 2], [i, 1]) for i in range(6)]
    drawn = svg([Chart(lines, "epoch", "loss")] * 2)
    lefts = re.findall(r'x="([\d.]+)"[^>]*>model=gru', drawn)
    assert len(lefts) == 12 and min(map(float, lefts)) > 0.68 * 720

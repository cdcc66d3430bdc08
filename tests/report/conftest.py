import base64
import re
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from motor_lines import SETTINGS, gear_motor, write_gear_motors
from stations import RATE, small_station, teach, tone

import ortdaq as od
from ortdaq.report.writing import write_report

NAMES = ["<script>alert(1)</script>", "$x^$", "_hidden", "轴承 عطل", '=1+1,"a";b\nc', "W" * 500]
CHANNEL, UNIT = '"><img src=//x onerror=a>', "$\\frac$ Ω"
SERIALS = ["00123", "1E5", "=cmd|' /C calc'!A0", "+1", "-1", "@SUM(A1)", "<b>序列</b>"]


@dataclass
class Element:
    name: str
    attributes: dict
    children: list = field(default_factory=list)

    @property
    def text(self):
        return "".join(child if isinstance(child, str) else child.text for child in self.children)

    def all(self, name=None, **wanted):
        found = []
        for child in self.children:
            if isinstance(child, Element):
                is_wanted = name in (None, child.name) and wanted.items() <= child.attributes.items()
                found += [child] * is_wanted + child.all(name, **wanted)
        return found

    def one(self, name):
        (found,) = self.all(id=name)
        return found

    @property
    def rows(self):
        return [[cell.text for cell in row.children] for row in self.all("tr")][1:]

    @property
    def facts(self):
        return {name.text: value.text for name, value in zip(self.all("dt"), self.all("dd"), strict=True)}

    def picture(self, caption):
        (image,) = [one for one in self.all("img") if one.attributes["alt"].startswith(caption)]
        return base64.b64decode(image.attributes["src"].partition(",")[2]).decode()

    def stroke(self, caption, colour):
        """The points of a colour's longest line in a plot, as shares of the plot's width and height."""
        svg = self.picture(caption)
        box = re.search(r'<clipPath.*?x="(.*?)" y="(.*?)" width="(.*?)" height="(.*?)"', svg, re.S).groups()
        left, top, width, height = map(float, box)
        path = max(re.findall(rf'<path d="([^"]*)"[^>]*stroke: {colour}', svg), key=len)
        x, y = np.array(re.findall(r"(-?[\d.]+) (-?[\d.]+)", path), float).T
        return (x - left) / width, 1 - (y - top) / height


class Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("", {})]

    def handle_starttag(self, name, attributes):
        self.open[-1].children.append(element := Element(name, dict(attributes)))
        self.open += [element] * (name not in ("img", "meta"))

    def handle_endtag(self, name):
        assert self.open.pop().name == name

    def handle_data(self, text):
        self.open[-1].children.append(text)


@pytest.fixture(scope="session")
def report():
    """Writes a folder's report, and gives it parsed."""

    def parsed(folder):
        with od.open_log(folder) as log:
            parser = Parser()
            parser.feed(Path(write_report(log)).read_text(encoding="utf-8"))
        (page,) = parser.open
        return page

    return parsed


@pytest.fixture(scope="session")
def named(tmp_path_factory, report):
    """A classifier with awkward names: its folder, its last status, its page and the names of its classes."""
    folder = tmp_path_factory.mktemp("named")
    layout = od.Waveform(np.empty((1, 0)), 1 / RATE, [CHANNEL], [UNIT])
    with small_station(folder, layout, {"seconds": np.inf}, classes=NAMES) as station:
        teach(station, 30, [*range(6)] * 2)
        od.set_training(station, False)
        od.set_label(station, 2)
        od.process_waveform(station, np.concatenate([tone(2, 150), tone(3, 10)]))
        od.mark_alarm(station, "</p><i>\u202e\0")
    return folder, station.status, report(folder), NAMES


@pytest.fixture(scope="session")
def tested(tmp_path_factory, report):
    """A line that was opened twice: its folder, the results of its tests, and its page."""
    folder = tmp_path_factory.mktemp("tested")
    with od.open_data_set(write_gear_motors(folder / "records", good=50)) as data_set, pytest.warns(match="too few"):
        od.create_recipes(data_set, folder / "recipes", **SETTINGS)
    flat = gear_motor(200)
    flat.data[0] = 0
    days = [
        [(gear_motor(100 + at), serial, "G1") for at, serial in enumerate(SERIALS)],
        [
            *[(gear_motor(110, "tone"), "again", "G1"), (gear_motor(111, "current"), "hot", "G1")],
            *[(flat, "flat", "G1"), (gear_motor(100), "again", "G2"), (gear_motor(100), "again", "G1")],
        ],
    ]
    results = []
    for day in days:
        with od.open_line(folder / "recipes", folder / "log") as line:
            results += [od.judge_unit(line, *test) for test in day]
    return folder / "log", results, report(folder / "log")

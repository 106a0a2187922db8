"""The text, the JUnit file and the page: whole, and with everything from a report kept as text."""

import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from promotion import BLOCKED, STORED, Verdicts, run_compare, steady

MARKUP = '</pre></style><script>alert(1)</script><img src=x onerror="1"> ]]> &amp; {0} \'é😀'
HOSTILE = MARKUP + "\x1b[2J\x00\uffff\nDecision: promote"
FIXED_WORDS = {"format", "status", "pass", "source"}


def poisoned(value, key=""):
    if isinstance(value, dict):
        names = {name: name + HOSTILE if key in {"facts", "chosen", "shaders", "shapes"} else name for name in value}
        return {names[name]: poisoned(member, name) for name, member in value.items()}
    if isinstance(value, list):
        return [poisoned(item) for item in value]
    return value + HOSTILE if isinstance(value, str) and key not in FIXED_WORDS | {"error", "url"} else value


@pytest.fixture
def reports(recorded):
    before, after = json.loads((STORED / "v1/baseline.json").read_text()), recorded()
    output = after["requests"][0]["output"]
    output["tokens"][1]["logprob"] -= 1
    output["text"] = "Other"
    return steady(poisoned(before)), steady(poisoned(after))


class Page(HTMLParser):
    def __init__(self, html: str):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= {name for name, value in attrs if not (name == "href" and value.startswith("#"))}

    def handle_data(self, data):
        self.text += data


def test_the_page_loads_nothing_and_shows_output_as_text(reports, tmp_path):
    assert run_compare(*reports, "--html", tmp_path / "page.html").returncode == BLOCKED
    html = (tmp_path / "page.html").read_text(encoding="utf-8")
    page = Page(html)
    assert {"svg", "rect", "circle", "mark", "pre"} <= page.tags and not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href", "onerror"} and "default-src 'none'" in html
    assert "Other" + MARKUP + r"\x1b[2J\x00\uffff" in page.text
    style = html[html.index("<style>") : html.index("</style>")]
    assert "url(" not in style and "&#" not in style


def test_the_junit_file_has_every_finding(reports, tmp_path):
    run_compare(*reports, "--junit", tmp_path / "junit.xml")
    root = ElementTree.parse(tmp_path / "junit.xml").getroot()
    tags = {"passed": "system-out", "blocked": "failure", "inconclusive": "error"}
    verdicts = Verdicts(*reports).json["verdicts"]
    expected = [(one["name"], [tags[finding["status"]] for finding in one["findings"]]) for one in verdicts]
    assert [(suite.get("name"), [case[0].tag for case in suite]) for suite in root] == expected
    for element in (root, *root):
        counts = [len(element.findall(f".//{tag}")) for tag in ("testcase", "failure", "error")]
        assert [int(element.get(name)) for name in ("tests", "failures", "errors")] == counts
    assert any(MARKUP in case.get("name") for case in root.iter("testcase"))


def test_a_report_cannot_forge_a_line_of_the_text(reports):
    text = run_compare(*reports).stdout
    assert [line for line in text.splitlines() if line.startswith("Decision")] == ["Decision: blocked"]
    assert "\x1b" not in text and [line[:2] for line in text.splitlines() if line[:1].isdigit()] == [
        f"{number}." for number in range(1, 7)
    ]

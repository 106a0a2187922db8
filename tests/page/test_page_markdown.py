"""The page's Markdown, against markdown-it-py, in pieces, and on input that is made to be slow."""

import random
import re
from html import unescape

import pytest
from markdown_it import MarkdownIt

REFERENCE = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])

DOCUMENTS = [
    "# One\n## Two ##\n####### seven\n#no\n\nUnder\nlined\n===\n\nToo\n--\n\n---\n* * *",
    "*a* **b** ***c*** _d_ __e__ ~~f~~ *a **b** c* **a*b*c** snake_case_name 2 * 3 * 4 **open",
    '**"quoted"**. **Note:** x *a**b**c* **a*\\*b\\* \\\\ \\q 你好**世界**。',
    "`a` `` b`c `` `*d*` ``open `two\nlines` `<b>`",
    "line  \nbreak\\\nand\n    another",
    '[a](https://a.example/) [*b* `c`](https://a.example/x_(y) "title") [d](<https://a.example/e>) [no] [no] (x)',
    "*[a*](https://a.example/) [[b]](mailto:a@a.example) <https://a.example/?q=1> <b>text</b> a < b",
    "```python\ndef f():\n\treturn '*a*'\n\n```\n\n~~~\n```\n~~~\n\n````md\n```\nx\n```\n````\n\n```\nunclosed\n",
    "what begins like a fence\n```may be code``` in the paragraph",
    "text\n\n    indented\n\n      code\n\n\nafter",
    "- a\n- b\n  - c\n    - d\n- e\n\n* other\n\n* loose\n\n+ \n+ x",
    "1. a\n2. b\n   1. c\n\n   more\n10. d\n\n3) e\n\nIn\n2024. it was\n1. now",
    "1. Run:\n   ```sh\n   make\n\n   ```\n2. Done\nlazily\n\n-\ttab\n\t- nested",
    "- ```\n  code\n  ```\n  still tight\n- list",
    "> a\nlazy\n> > b\n>\n> - c\n> - d\n\n> ```\n> e\n\nf",
    "Intro\n| a | b | c |\n|:--|:-:|--:|\n| *1* | `x\\|y` |\n| 1 | 2 | 3 | 4 |\n\na | b\n--|--\n1 | 2\n# end",
    "| not | a table |\n|---|\n\nwindows\r\nlines\r\n\r\n- too\r\n",
]
INLINE = [*"abé.,!**_`[]<   ", "cd", "**", "**", "__", "~~a", "b~~", "\\*", "[a](https://a.example/)"]
PREFIXES = ["", "", "", "- ", "* ", "1. ", "2. ", "> ", "  ", "   ", "  - ", "- > "]
LINES = ["", "", "text", "more *text*", "# title", "```", "---", "===", "`code`"]

# Where the two are known to differ.
DISPUTED = re.compile(
    r"""~{3} | [*_]{7} | !\[           # the page leaves long runs of marks as text, and makes links of images
      | \[(?!a\]\().*`                 # markdown-it can miss a code span after a bracket that opens no link
      | [-*.][ ]\n[ ]*\n[ ]*\n         # it ends a list at an empty item with two blank lines
    """,
    re.VERBOSE,
)

# Each takes minutes, or overflows the stack, in a parser that searches ahead or recurses without a bound.
PATHOLOGICAL = [
    *(piece * 50_000 for piece in ("*a ", "[", "[a](", '[a](b "', "[a](b\\)", "<http:", "> ", "+ ", "![", "http://(")),
    "*a " * 20_000 + "b_ " * 20_000,
    "*a **a " * 20_000 + "a** a* " * 20_000,
    "*" * 100_000 + "a" + "*" * 100_000,
    "[" * 50_000 + "a" + "](http://a.example)" * 10_000,
    "".join("`" * length + "a" for length in range(1, 1000)),
    "# a" + " " * 300_000 + "b\na" + " " * 300_000 + "b",
    "".join("  " * depth + "- a\n" for depth in range(700)),
    "|a" * 20_000 + "\n" + "|-" * 20_000 + "\na" * 20_000,
]

RENDER = """async (documents) => {
    const { MarkdownView } = await import("./ui/markdown.js");
    return documents.map((pieces) => {
        const element = document.createElement("div");
        const view = new MarkdownView(element);
        for (const piece of pieces) view.append(piece);
        view.finish();
        return element.innerHTML;
    });
}"""


@pytest.fixture(scope="module")
def page(browser, server):
    page = browser.new_page()
    page.goto(server.url)
    return page


@pytest.fixture(scope="module")
def documents() -> list[str]:
    rng = random.Random(0)
    inline = ["x" + "".join(rng.choices(INLINE, k=12)) for _ in range(1000)]
    blocks = ["".join(rng.choice(PREFIXES) + rng.choice(LINES) + "\n" for _ in range(6)) for _ in range(1000)]
    return DOCUMENTS + [text for text in inline + blocks if not DISPUTED.search(text)]


def essence(html: str) -> str:
    """Drops what is a matter of presentation, and spells the rest in one way."""
    for pattern, replacement in {
        r"<figcaption>.*?</figcaption>|</?figure>|<tbody></tbody>": "",
        r' (title|target|rel)="[^"]*"| start="1"| class="(language-[^"]*|left)"| style="text-align:left"': "",
        r'style="text-align:': 'class="',
        r" />": ">",
        r"\n(?=</code></pre>)" if html.endswith("\n") else "^$": "",
        r"(?<=>)(?<!<code>)\n|\n(?=<(?!/code))": "",
    }.items():
        html = re.sub(pattern, replacement, html)
    return html.replace("&quot;", '"')


def test_it_agrees_with_markdown_it(page, documents):
    rendered = page.evaluate(RENDER, [[text] for text in documents])
    for text, html in zip(documents, rendered, strict=True):
        assert essence(html) == essence(REFERENCE.render(text)), text


def test_a_text_that_comes_by_the_character_ends_up_the_same(page, documents):
    whole = page.evaluate(RENDER, [[text] for text in documents])
    streamed = page.evaluate(RENDER, [list(text) for text in documents])
    for text, expected, html in zip(documents, whole, streamed, strict=True):
        assert html == expected, text


def test_a_bare_address_is_a_link_without_the_punctuation_around_it(page):
    text = "See https://a.example/x_y_(z), (http://b.example/?a=1&b) or **https://c.example/**. Not ftp://d.example/."
    (html,) = page.evaluate(RENDER, [[text]])
    links = re.findall('href="(.*?)"', unescape(html))
    assert links == ["https://a.example/x_y_(z)", "http://b.example/?a=1&b", "https://c.example/"]


def test_half_a_marker_is_held_back_and_open_code_is_shown(page):
    steps = page.evaluate(
        """async (pieces) => {
            const { MarkdownView } = await import("./ui/markdown.js");
            const element = document.createElement("div");
            const view = new MarkdownView(element);
            return pieces.map((piece) => (view.append(piece), element.innerHTML));
        }""",
        ["Steps:\n-", " one\n``", "`\n*x*\n`"],
    )
    start = "<p>Steps:</p><ul><li>one</li></ul>"
    assert [essence(html) for html in steps] == ["<p>Steps:</p>", start, f"{start}<pre><code>*x*</code></pre>"]


@pytest.mark.parametrize("text", PATHOLOGICAL, ids=lambda text: text[:8])
def test_pathological_input_gives_markup_of_bounded_size_and_depth(page, text):
    (html,) = page.evaluate(RENDER, [[text]])
    depth = deepest = 0
    for closing in re.findall(r"<(/?)(?!br|hr)", html):
        depth += -1 if closing else 1
        deepest = max(deepest, depth)
    assert 0 < deepest < 200 and len(html) < 20 * len(text)


def test_the_work_for_a_piece_does_not_grow_with_the_answer(page):
    """Counts the characters that regular expressions are given, and the changes to the DOM, for equal paragraphs."""
    early, late = page.evaluate("""async () => {
        const { MarkdownView } = await import("./ui/markdown.js");
        const element = document.createElement("div");
        const view = new MarkdownView(element);
        const observer = new MutationObserver(() => {});
        observer.observe(element, { subtree: true, childList: true, characterData: true });
        const exec = RegExp.prototype.exec;
        let scanned = 0;
        RegExp.prototype.exec = function (text) {
            scanned += text.length;
            return exec.call(this, text);
        };
        const costs = Array.from({ length: 300 }, () => {
            scanned = 0;
            for (const piece of ["Some ", "**bold", "** words.", "\\n\\n"]) view.append(piece);
            return [scanned, observer.takeRecords().length];
        });
        RegExp.prototype.exec = exec;
        return [costs[5], costs.at(-1)];
    }""")
    assert late == early and all(early)

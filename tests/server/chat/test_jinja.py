"""Our Jinja against Python's, on small templates. Where Python's fails, ours must fail too."""

import copy
import itertools
import unicodedata
from pathlib import Path

import pytest
from chat_driver import drive, reference

VARIABLES = {
    "word": "Grüße東🙂",
    "numbers": [3, 1, 2, 1],
    "huge": 2**64 - 1,
    "values": [None, True, False, 0, 7, 0.0, 2.5, "", "a", [], [1], {}, {"a": 1}],
    "data": {"name": 'é"🙂\n', "nothing": None, "nested": {"list": [1, 2.0, {}], "empty": []}, "Flag": True},
    "people": [{"name": "bob", "age": 30, "pet": {"name": "Rex"}}, {"name": "Al", "age": 30}, {"name": "Cy", "age": 9}],
    "tree": [{"n": 1, "kids": [{"n": 2, "kids": [{"n": 3}]}, {"n": 4}]}, {"n": 5}],
    "wide": {f"k{i}": i for i in range(20)},
}

LINES = Path(__file__).with_name("expressions.txt").read_text(encoding="utf-8").split("\n")
EXPRESSIONS = [f"{{{{ {line} }}}}" for line in LINES if line and not line.startswith("#")]

STATEMENTS = [
    "",
    "a\r\nb\rc\n\n",
    "{ {a} } %} #} {",
    "{{ 'a\nb\\\nc' }}{{ '}}' }}{{ {'a': {'b': 1}} }}{{ {'a': {'b': 1}}['a']}}",
    "{% for n in numbers %}{% if n == 1 %}a{% elif n == 2 %}b{% else %}c{% endif %}{% endfor %}",
    "{% for n in numbers %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, "
    "loop.length, loop.previtem, loop.nextitem, loop.depth, loop.cycle('a', 'b'), loop.changed(n < 3)] }}{% endfor %}",
    "{% for n in numbers if n < 3 %}{{ [n, loop.index, loop.last, loop.length] }}{% endfor %}",
    "{% set s = namespace(go=true) %}{% for n in numbers if s.go %}{{ n }}{% set s.go = n != 1 %}{% endfor %}",
    "{% for a in 'xy' %}{% for b in numbers if loop.first %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% for n in [] %}a{% else %}b{% endfor %}{% for n in missing %}a{% else %}c{% endfor %}",
    "{% for n in numbers %}{% if n == 1 %}{% continue %}{% elif n == 2 %}{% break %}{% endif %}{{ n }}{% endfor %}",
    "{% for n in numbers %}{% break %}{% else %}else{% endfor %}{% for n in numbers %}a{% else %}else{% endfor %}",
    "{% for k, v in data.items() %}{{ k }}={{ v }};{% endfor %}{% for a, (b, c) in [(1, 'xy')] %}{{ c }}{% endfor %}",
    "{% for c in word %}{{ c }}.{% endfor %}{% for k in data %}{{ k }}{% endfor %}",
    "{% for n in 1, 2 %}{{ n }}{% endfor %}",
    "{% for t in tree recursive %}{{ t.n }}@{{ loop.depth }}({{ loop(t.kids) }}){% endfor %}",
    "{% set x = 1 %}{% for n in numbers %}{{ x }}{% set x = x + n %}{{ x }} {% endfor %}{{ x }}{{ n }}",
    "{% for n in numbers %}{% if loop.first %}{% set y = 1 %}{% endif %}[{{ y }}]{% endfor %}",
    "{% if true %}{% set x = 1 %}{% endif %}{{ x }}{% set word = word ~ '!' %}{{ word }}",
    "{% set a, b = 1, 2 %}{% set (c, d) = [b, a] %}{{ a, b, c, d }}",
    "{% set s = namespace(n=0) %}{% for n in numbers %}{% set s.n = s.n + n %}{% endfor %}{{ s.n }}{{ s['n'] }}",
    "{% set x %}a{% set y = 1 %}{{ y }}{% endset %}{{ x }}{{ y }}{% set z | upper | trim %} b {% endset %}[{{ z }}]",
    "{% filter upper | replace('A', 'x') %}a{% filter trim %} b {% endfilter %}{% endfilter %}",
    "{% set a = 1 %}{% with a = 2, b = a %}{{ a }}{{ b }}{% endwith %}{{ a }}{{ b }}",
    "{% generation %}a{% set x = 1 %}{% endgeneration %}{{ x }}",
    "{% macro m(a, b=a + 1, c=none) %}{{ a, b, c }}{% endmacro %}{{ m(1) }}{{ m(1, 5) }}{{ m(c=3, a=2) | length }}",
    "{% macro m(word) %}{{ word is defined }}{% endmacro %}{{ m() }}{{ m(missing) }}{{ m(none) }}",
    "{% macro m(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, 2, 3, x=4) }}{{ m(*[1], **{'y': 2}) }}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{{ n }}{% endmacro %}{{ f(50) }}",
    "{% macro m() %}{{ late }}{{ n }}{% set late = 2 %}{% endmacro %}{% for n in [1] %}{{ m() }}{% endfor %}",
    "{% macro a() %}{{ b() }}{{ x }}{% endmacro %}{% macro b() %}b{% endmacro %}{% set x = 1 %}{{ a() }}",
    "{% set s = namespace() %}{% macro outer(x) %}{% macro inner() %}{{ x }}{% endmacro %}{% set s.f = inner %}"
    "{% endmacro %}{{ outer(1) }}{% for x in [2] %}{{ s.f() }}{% endfor %}",
    "{% macro m(a) %}<{{ caller(a) }}>{% endmacro %}{% call(x) m(1) %}{{ x }}{{ word }}{% endcall %}",
    "{% set j = joiner('|') %}{% for n in numbers %}{{ j() }}{{ n }}{% endfor %}",
    "{% set g = numbers | select %}{{ g | first }}{{ g | list }}{{ g | list }}",
    "{% set a = 'x' + word %}{% set b = a + '1' %}{% set c = a + '2' %}{{ a, b, c, b + b, a[:2] + '3', a }}",
    "{% set a = [1] %}{% set b = a + [2] %}{% set c = a + [3] %}{% set d = a %}{{ a.append(4) }}{{ a, b, c, d }}",
    "{% set a = numbers[:] %}{{ a.pop(), a.pop(0), a.extend(a), a.insert(1, 9), a.pop(1), a.remove(2), a, numbers }}",
    "{% set d = {} %}{{ d.update({'a': 1}, b=2), d.setdefault('a', 5), d.setdefault('c'), d.pop('b'), d }}",
    "{{ {}.pop('x', 0) }}",
    "{{ wide.k0, wide.k19, wide.pop('k3'), wide.k4, wide.k3, wide.update(k3=0, k5=0), wide }}",
    "{% if false %}{{ 1 | nonsense }}{% endif %}",
    "{% raw %}{{ a }}{% if %}{% endraw %}",
    # Mistakes
    "{{ 1",
    "{{ }}",
    "{{ 1 + }}",
    "{{ (1 }}",
    "{{ [1 2] }}",
    "{{ 'a }}",
    "{{ a ? b }}",
    "{{ '\\xZZ' }}",
    "{{ a[] }}",
    "{# a",
    "{% raw %}a",
    "{% if true %}",
    "{% endif %}",
    "{% if true %}{% else %}{% else %}{% endif %}",
    "{% for n in numbers %}{% endif %}",
    "{% break %}",
    "{% for n in numbers %}{% macro m() %}{% break %}{% endmacro %}{% endfor %}",
    "{% nonsense %}",
    "{% include 'a' %}",
    "{% set 1 = 2 %}",
    "{% set data.name = 1 %}",
    "{% set a, b = [1] %}",
    "{% for n in none %}{% endfor %}",
    "{% for n in numbers %}{{ loop([]) }}{% endfor %}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, a=2) }}",
    "{{ [].pop() }}",
    "{{ {}.pop('a') }}",
]


def white_space_cases():
    """Every kind of tag with every control, between every kind of neighbour."""
    tags = [
        "{%< set x = 1 >%}",
        "{#< c >#}",
        "{{< 1 >}}",
        "{%< raw %} r\n {%< endraw >%}",
        "{% raw >%}\n r{% endraw %}",
    ]
    befores = ["", " \t", "a ", "a\n  ", "a\n\n", "a\n\u3000", "{{ 1 }} ", "{# c #}\n ", "{# c #} "]
    afters = ["", "\n", "\n\n b", " \nb"]
    neighbours = [(before, "\n b") for before in befores] + [("a\n ", after) for after in afters]
    for tag, left, right, (before, after) in itertools.product(tags, ["", "-", "+"], ["", "-", "+"], neighbours):
        if not (right == "+" and "raw >" in tag):
            yield before + tag.replace("<", left).replace(">", right) + after


def expected(source):
    try:
        return reference(source).render(copy.deepcopy(VARIABLES))
    except Exception:
        return None


@pytest.mark.parametrize(
    "sources", [EXPRESSIONS, STATEMENTS, list(white_space_cases())], ids=["expressions", "statements", "white space"]
)
def test_renders_as_python_does(build_dir, sources):
    answers = drive(build_dir, [{"template": source, "variables": VARIABLES} for source in sources])
    wanted = [expected(source) for source in sources]
    assert sum(text is not None for text in wanted) > len(sources) / 2
    wrong = [
        f"{source!r}\n  ours:   {answer}\n  Python: {text!r}"
        for source, answer, text in zip(sources, answers, wanted, strict=True)
        if answer.get("text") != text
    ]
    assert not wrong, "\n".join(wrong)


def test_characters_are_classed_as_python_does(build_dir):
    """Over the characters of Unicode 3.2, on which any Python and any utf8proc agree, apart from a few later capitals
    and the Greek letters with a subscript iota."""
    skipped = {0x19B, 0x264, *range(0x1F80, 0x2000)}
    codes = [*range(0x3100), *range(0xFB00, 0x10500), *range(0xE0000, 0xE0080)]
    characters = [
        chr(code) for code in codes if code not in skipped and unicodedata.ucd_3_2_0.category(chr(code)) != "Cn"
    ]
    source = (
        "{% for c in characters %}{{ [c, c.upper(), c.lower(), c.title(), c.isspace(), c.isalpha()] }}\n{% endfor %}"
    )
    (answer,) = drive(build_dir, [{"template": source, "variables": {"characters": characters}}])
    wanted = reference(source).render(characters=characters).split("\n")
    assert [pair for pair in zip(answer["text"].split("\n"), wanted, strict=True) if pair[0] != pair[1]] == []

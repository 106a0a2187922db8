"""Patterns and formats against Python's `re` and its parsers of dates, addresses and the like."""

import datetime
import ipaddress
import itertools
import json
import random
import re
import uuid

import jsonschema
import pydantic
import pytest


def string_case(texts=(), walks=0, **keywords):
    spelled = [json.dumps(text, ensure_ascii=False) for text in texts]
    return {"schema": {"type": "string", **keywords}, "texts": spelled, "walks": walks}


def random_pattern(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", "1", ".", r"\d", r"\w", r"\W", "[ab]", "[^a]", "é", "^", "$"])
    a, b = random_pattern(rng, depth - 1), random_pattern(rng, rng.randrange(depth))
    quantifier = rng.choice(["*", "+", "?", "{2}", "{1,2}", "{2,}", "*?"])
    return rng.choice([a + b, b + a, f"({a}|{b})", f"(?:{a}){quantifier}", f"(?={b}){a}", f"(?!{b}){a}", f"^{a}$"])


def test_random_patterns_take_what_re_finds(drive):
    rng = random.Random(1)
    texts = ["".join(letters) for length in range(4) for letters in itertools.product("ab1é", repeat=length)]
    rules = [(random_pattern(rng, 4), rng.choice([0, 0, 2]), rng.choice([2, 3, 50])) for _ in range(250)]
    cases = [string_case(texts, 3, pattern=pattern, minLength=least, maxLength=most) for pattern, least, most in rules]
    for (pattern, least, most), result in zip(rules, drive(cases), strict=True):
        # Here `re` differs from ECMAScript in its dot and its dollar.
        found = re.compile(pattern.replace("$", r"\Z").replace(".", "[^\n\r\u2028\u2029]"), re.ASCII).search
        expected = [bool(found(text)) and least <= len(text) <= most for text in texts]
        if "error" in result:
            assert "no value satisfies" in result["error"] and not any(expected), pattern
            continue
        assert result["taken"] == expected, pattern
        assert all(found(text) and least <= len(text) <= most for text in map(json.loads, result["walks"])), pattern


@pytest.mark.parametrize(
    ("pattern", "taken", "refused"),
    [
        (
            r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$",
            "a.b@c.de",
            "a..b@c.de",
        ),
        (r"^(?=.*[A-Z])(?=.*\d)(?=.*[^\w\s]).{8,64}$", "pass-W0rd", "passW0rds"),
        (r"^\p{Lu}\p{L}+\P{L}$", "Ωμέγα1", "ωμέγα1"),
        (r"^[\w-.]+\s\S$", "a-.\u00a0x", "a  "),
        (r'^"\\\/\n\x41\u00e9\u{1F600}\ud83d\ude00\0[\b]$', '"\\/\nAé😀😀\0\b', ""),
        (r"^(?<year>\d{4})a{b}]\Z", "2024a{b}]", "2024a"),
        (r"^[^]$", "\n", ""),
        (r"^.{0,2000}$", "x" * 2000, "x" * 2001),
    ],
    ids=range(8),
)
def test_pattern_syntax(drive, pattern, taken, refused):
    assert drive([string_case([taken, refused], pattern=pattern)])[0].get("taken") == [True, False]


def test_patterns_that_cannot_be_enforced_are_refused(drive):
    reasons = {
        r"(a)\1": "back-references",
        r"(?<=a)b": "look-behind",
        r"\bword": r"\b",
        r"(?i)a": "flags",
        r"\p{Script=Greek}": "Script=Greek",
        r"[[:alpha:]]": "[:class:]",
        r"a{,3}": "{0,n}",
        r"(a": "never closed",
        r"a**": "nothing to repeat",
        r"[z-a]": "backwards",
        r"((a{999}){999}){999}": "too large",
        r"^(?=.{1,253}$)\w[\w-]{0,62}\w(\.\w([\w-]{0,61}\w)?)*$": "20000 states",  # one counter within another
        "(" * 5000: "nested",
    }
    for reason, result in zip(reasons.values(), drive([string_case(pattern=p) for p in reasons]), strict=True):
        assert result["error"].startswith("'pattern' at # cannot be enforced") and reason in result["error"]


# In the style of Zod, which gives a pattern beside each format.
FORMATS_WITH_PATTERNS = [
    (
        "uuid",
        r"^([0-9a-fA-F]{8}-[0-9a-fA-F]{4}-[1-8][0-9a-fA-F]{3}-[89abAB][0-9a-fA-F]{3}-[0-9a-fA-F]{12})$",
        str(uuid.UUID(int=5, version=4)),
    ),
    (
        "date-time",
        r"^\d{4}-\d\d-\d\dT(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?:Z)$",
        "2024-02-29T10:00:00.250Z",
    ),
    (
        "duration",
        r"^P(?:(\d+W)|(?!.*W)(?=\d|T\d)(\d+Y)?(\d+M)?(\d+D)?(T(?=\d)(\d+H)?(\d+M)?(\d+([.,]\d+)?S)?)?)$",
        "P3DT4H",
    ),
    ("email", r"^(?!\.)(?!.*\.\.)[\w'+.-]*[\w+-]@([A-Za-z0-9][A-Za-z0-9-]*\.)+[A-Za-z]{2,}$", "a.b@example.com"),
    (
        "hostname",
        r"^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?(?:\.[a-z0-9](?:[-0-9a-z]{0,61}[0-9a-z])?)*\.?$",
        "example.com",
    ),
    ("base64", r"^$|^(?:[0-9a-zA-Z+/]{4})*(?:(?:[0-9a-zA-Z+/]{2}==)|(?:[0-9a-zA-Z+/]{3}=))?$", "YWI="),
]


@pytest.mark.parametrize(("name", "pattern", "valid"), FORMATS_WITH_PATTERNS, ids=lambda value: value[:9])
def test_format_with_a_pattern(drive, name, pattern, valid):
    (result,) = drive([string_case([valid, valid + "!"], 20, format=name, pattern=pattern)])
    assert result.get("taken") == [True, False], result
    assert result["walks"] and all(re.search(pattern, json.loads(text)) for text in result["walks"])


FORMATS = {  # a parser that we did not write, valid texts, and invalid ones
    "date": (datetime.date.fromisoformat, ["2024-02-29", "2000-02-29"], ["1900-02-29", "2023-04-31", "0000-01-01"]),
    "time": (datetime.time.fromisoformat, ["23:59:59.5+01:00"], ["24:00:00Z", "10:00:00"]),
    "date-time": (datetime.datetime.fromisoformat, ["2024-12-31T00:00:00Z"], ["2024-12-31"]),
    "duration": (pydantic.TypeAdapter(datetime.timedelta).validate_python, ["P1Y2M3DT4H5M6S", "P2W"], ["P", "P1DT"]),
    "uuid": (uuid.UUID, [str(uuid.UUID(int=5))], ["0" * 32]),
    "uuid4": (
        pydantic.TypeAdapter(pydantic.UUID4).validate_python,
        [str(uuid.UUID(int=5, version=4))],
        [str(uuid.UUID(int=5))],
    ),
    "ipv4": (ipaddress.IPv4Address, ["255.0.10.199"], ["256.0.0.1", "01.0.0.1"]),
    "ipv6": (ipaddress.IPv6Address, ["::", "2001:db8::1", "1:2:3:4:5:6:7:8", "::ffff:1.2.3.4"], ["1::2::3", "1:2:3"]),
    "uri": (
        pydantic.TypeAdapter(pydantic.AnyUrl).validate_python,
        ["https://example.com:8080/a%20b?c=d#e", "mailto:a@example.com"],
        ["a b", "/a"],
    ),
    "hostname": (
        lambda text: jsonschema.FormatChecker().check(text, "idn-hostname"),
        ["a-b.example.com"],
        ["-a.com", "a" * 64],
    ),
    "email": (
        lambda text: jsonschema.FormatChecker().check(text, "email"),
        ["a.b+c@example.com"],
        ["a@b", "a..b@c.de"],
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_format(drive, name):
    parse, valid, invalid = FORMATS[name]
    (result,) = drive([string_case(valid + invalid, 100, format=name)])
    assert result["taken"] == [True] * len(valid) + [False] * len(invalid)
    assert len(result["walks"]) > 50
    for text in result["walks"]:
        parse(json.loads(text))

"""Texts that tell tokenizers apart."""

import random
import unicodedata

PROSE = [
    "",
    " ",
    "Hello, world! It's 1234567 o'clock; WE'LL see, they'Re HTTPServer's camelCase.",
    "def f(x):\n\tif x:\r\n        return  [1, 22, 333]  # a/b\n\n\n",
    " naïve café, nai\u0308ve cafe\u0301, \u212b \u1112\u1161\u11ab \u0344\u0323",
    "東京タワーは333メートル。Привет, мир! مرحبا ١٢٣ नमस्ते ½ Ⅻ",
    "🙂👩\u200d👩\u200d👧 🇩🇪 \U0010ffff\ufeff\ufffd",
    "a\u180e b \u180e\u180e c\u0085\u0085d\u00a0\u00a0e\u2028\u3000f\x1c\x1c g\x00\x04\x7f",
]

# Few enough that a small vocabulary has merges across each kind of boundary.
FRAGMENTS = [
    *"abeAB12345.,/!_-'    \n\n\r\téÉǅʰ中ſ٣½🙂▁\u00a0\u180e\u0085\u2003\u0301\u0323\u1100\u1161\u11a8",
    *["'s", "'T", "'re", "'LL", "'ve", "'m", "'d", "  ", "\r\n", " the", "123"],
]

# Libraries differ in their versions of Unicode, and agree on the characters that have long been there.
CHARACTERS = [c for c in map(chr, range(0x20000)) if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs", "Co")]


def fragment_texts(count: int, seed: int, extra: tuple[str, ...] = ()) -> list[str]:
    rng = random.Random(seed)
    return ["".join(rng.choices([*FRAGMENTS, *extra], k=rng.randint(1, 24))) for _ in range(count)]


def sample_texts(special: tuple[str, ...] = ()) -> list[str]:
    """Prose, mixtures of fragments and `special` tokens, and runs of neighbouring characters from all over Unicode."""
    rng = random.Random(1)
    starts = [rng.randrange(len(CHARACTERS) if i % 4 == 0 else 9000) for i in range(300)]
    scripts = ["".join(rng.choices(CHARACTERS[start : start + 100] + FRAGMENTS[:20], k=16)) for start in starts]
    return PROSE + fragment_texts(700, seed=2, extra=special) + scripts

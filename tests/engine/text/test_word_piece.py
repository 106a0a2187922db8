"""WordPiece against the `tokenizers` library, llama.cpp and published vectors."""

import itertools
import json
from pathlib import Path

import gguf
import pytest
from huggingface_hub import hf_hub_download
from text_samples import fragment_texts, sample_texts
from tokenizer_checks import (
    assert_refused,
    assert_same_ids,
    llama_cpp_ids,
    published_vectors,
    save_changed,
    save_folder,
)
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

UNCASED = "sentence-transformers/all-MiniLM-L6-v2"
CASED = "google-bert/bert-base-multilingual-cased"
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
TEXTS = [
    *sample_texts(("[MASK]", "[MASK", "##")),
    "İSTANBUL ΟΔΟΣ Straße ẞ a$b+c^d`e|f~g «h» i\u200bj k\ue000l \U0002b820\U0002b821 \U0002b920\U0002b921",
    f"{'a' * 100} {'a' * 101} {'é' * 100} {'é' * 101}",
]


def published_folder(name: str) -> Path:
    files = ["config.json", "tokenizer.json", "tokenizer_config.json"]
    (folder,) = {Path(hf_hub_download(name, file)).parent for file in files}
    return folder


def oracle_for(folder: Path) -> Tokenizer:
    oracle = Tokenizer.from_file(str(folder / "tokenizer.json"))
    oracle.no_padding()
    oracle.no_truncation()
    return oracle


def small() -> Tokenizer:
    pieces = [*SPECIAL, "a", "b", "A", "ab", "##a", "##b", "##bb", "!"]
    tokenizer = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(pieces)}))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(SPECIAL)
    return tokenizer


def save_gguf(tokenizer: Tokenizer, path: Path, **settings: bool | int) -> Path:
    """Spells the pieces as llama.cpp's converter does."""
    pieces = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_tokenizer_model("bert")
    writer.add_token_list([p if p in SPECIAL else p[2:] if p.startswith("##") else f"▁{p}" for p in pieces])
    writer.add_token_types([int(gguf.TokenType.CONTROL if p in SPECIAL else gguf.TokenType.NORMAL) for p in pieces])
    for key, value in settings.items():
        (writer.add_bool if isinstance(value, bool) else writer.add_uint32)(f"tokenizer.ggml.{key}", value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def test_published_vectors(drive, llama_cpp, test_data):
    model = test_data / "tokenizers" / "bert-bge.gguf"
    texts, expected = published_vectors(model)
    results = drive(model, texts)["results"]
    assert [result["ids"] for result in results] == expected
    assert results[-1]["added"] == llama_cpp_ids(llama_cpp, model, texts[-1])


@pytest.mark.parametrize("name", [UNCASED, CASED])
def test_published_model(drive, tmp_path, name):
    folder = published_folder(name)
    oracle = oracle_for(folder)
    for model in (folder, save_gguf(oracle, tmp_path / "m.gguf")):
        results = drive(model, TEXTS)["results"]
        assert_same_ids(results, oracle, TEXTS)
        assert [result["added"] for result in results] == [oracle.encode(text).ids for text in TEXTS]
        assert drive(model, ["an unaffable cat[SEP]"])["results"][0]["decoded"] == " an unaffable cat[SEP]"


@pytest.mark.parametrize("settings", [None, *itertools.product([False, True], repeat=4)], ids=str)
def test_normalizer_settings(drive, tmp_path, settings):
    oracle = oracle_for(published_folder(CASED))
    oracle.normalizer = settings and normalizers.BertNormalizer(*settings)
    assert_same_ids(drive(save_folder(oracle, tmp_path), TEXTS)["results"], oracle, TEXTS)


@pytest.mark.parametrize(("lowercase", "strip_accents"), [(True, None), (True, False), (False, True)])
def test_gguf_normalizer_settings(drive, tmp_path, lowercase, strip_accents):
    oracle = oracle_for(published_folder(CASED))
    oracle.normalizer = normalizers.BertNormalizer(lowercase=lowercase, strip_accents=strip_accents)
    settings = {"normalizer.lowercase": lowercase, "normalizer.strip_accents": strip_accents}
    model = save_gguf(oracle, tmp_path / "m.gguf", **{key: on for key, on in settings.items() if on is not None})
    assert_same_ids(drive(model, TEXTS)["results"], oracle, TEXTS)


def test_other_marks_and_limits(drive, tmp_path):
    oracle = small()
    vocab = {piece.replace("##", "@"): i for piece, i in oracle.get_vocab().items()}
    oracle.model = models.WordPiece(vocab, unk_token="[PAD]", continuing_subword_prefix="@", max_input_chars_per_word=3)
    texts = fragment_texts(300, seed=5, extra=("a", "b", "bb") * 10)
    assert_same_ids(drive(save_folder(oracle, tmp_path), texts)["results"], oracle, texts)


def test_cls_and_sep_win_over_a_configurations_bos_and_eos(drive, tmp_path):
    oracle = small()
    oracle.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    (tmp_path / "config.json").write_text(json.dumps({"bos_token_id": 0, "eos_token_id": 5}))
    gguf_file = save_gguf(oracle, tmp_path / "m.gguf", bos_token_id=0, eos_token_id=5, add_eos_token=False)
    for model in (save_folder(oracle, tmp_path), gguf_file):
        reply = drive(model, ["abbb!"])
        assert (reply["results"][0]["added"], reply["end_tokens"]) == (oracle.encode("abbb!").ids, [3])


def test_huge_runs(tokenize, tmp_path):
    """Quadratic work on any of these would take hours."""
    folder = save_changed(small(), tmp_path, "model.max_input_chars_per_word", 10**9)
    text = "a" * 1_000_000 + " " * 1_000_000 + "!" * 1_000_000 + "b" + "\u0301\u0316" * 500_000
    ids = list(map(int, tokenize(folder, text.encode()).stdout.split()))
    assert ids == [5, *[9] * 999_999, *[12] * 1_000_000, 6]


@pytest.mark.parametrize(
    ("place", "value", "clue"),
    [
        ("model.vocab", [], "no vocab"),
        ("model.unk_token", "?", "unk_token"),
        ("model.continuing_subword_prefix", "", "continuing_subword_prefix"),
        ("model.max_input_chars_per_word", -1, "a count"),
        ("normalizer", {"type": "NFKC"}, "NFKC"),
        ("pre_tokenizer", {"type": "Whitespace"}, "Whitespace"),
        ("post_processor", {"type": "BertProcessing", "cls": ["[CLS]"]}, "a text and an id"),
        ("post_processor", {"type": "BertProcessing", "cls": ["[CLS]", 99], "sep": ["[SEP]", 3]}, "99 is outside"),
        ("added_tokens", [{"id": 13, "content": "x", "normalized": True}], "normalized"),
    ],
)
def test_unknown_step_is_refused(tokenize, tmp_path, place, value, clue):
    assert_refused(tokenize(save_changed(small(), tmp_path, place, value)), "tokenizer.json", clue)


def test_an_unknown_token_outside_the_vocabulary_is_refused(tokenize, tmp_path):
    assert_refused(tokenize(save_gguf(small(), tmp_path / "m.gguf", unknown_token_id=99)), "m.gguf", "unknown token 99")

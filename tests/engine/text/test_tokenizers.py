"""The tokenizer against the `tokenizers` and `sentencepiece` libraries, llama.cpp and published vectors."""

import functools
import io
import json
import struct
from pathlib import Path

import gguf
import pytest
import sentencepiece
from text_samples import fragment_texts, sample_texts
from tokenizer_checks import (
    assert_refused,
    assert_same_ids,
    llama_cpp_ids,
    published_vectors,
    save_changed,
    save_folder,
)
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre
from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX as QWEN35

# The patterns as the models publish them.
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
QWEN2 = LLAMA3.replace("{1,3}", "")
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
GPT4O = TEKKEN.replace(f"{LOWER}+|", f"{LOWER}+{CONTRACTION}|").replace(
    rf"{LOWER}*|\p{{N}}", rf"{LOWER}*{CONTRACTION}|\p{{N}}{{1,3}}"
)
BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
GPT2 = pre.ByteLevel(add_prefix_space=False)


def split(pattern):
    return pre.Sequence([pre.Split(Regex(pattern), "isolated"), BYTES])


# GGUF names: the pre-tokenizer, the normalizer and ignore_merges.
FAMILIES = {
    "gpt-2 phi-2": (GPT2, None, False),
    "smollm starcoder refact": (pre.Sequence([pre.Digits(individual_digits=True), GPT2]), None, False),
    "llama-bpe llama3 llama-v3": (split(LLAMA3), None, True),
    "dbrx smaug-bpe": (split(LLAMA3), None, False),
    "qwen2 deepseek-r1-qwen": (split(QWEN2), normalizers.NFC(), False),
    "qwen35": (split(QWEN35), normalizers.NFC(), False),
    "gpt-4o": (split(GPT4O), None, False),
    "tekken": (split(TEKKEN), None, True),
}
NAMES = {name: family for names, family in FAMILIES.items() for name in names.split()}
SPECIAL = ("<s>", "</s>", "<think>", "<s")
TEXTS = sample_texts(SPECIAL)


@functools.cache
def trained(byte_level: bool) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """Pieces and merges learned from uncut text, so that a missing cut changes the tokens as an extra one does."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = BYTES if byte_level else pre.Metaspace(split=False)
    trainer = trainers.BpeTrainer(
        vocab_size=3000,
        show_progress=False,
        initial_alphabet=pre.ByteLevel.alphabet() if byte_level else [],
        special_tokens=[] if byte_level else [f"<0x{byte:02X}>" for byte in range(256)],
    )
    tokenizer.train_from_iterator(fragment_texts(4000, seed=0), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


def with_special_tokens(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    return tokenizer


def byte_level(name: str) -> Tokenizer:
    pre_tokenizer, normalizer, ignore_merges = NAMES[name]
    vocab, merges = trained(byte_level=True)
    merges = [pair for i, pair in enumerate(merges) if i % 10]  # leaves pieces that only ignore_merges reaches
    tokenizer = Tokenizer(models.BPE(vocab, merges, ignore_merges=ignore_merges))
    tokenizer.pre_tokenizer, tokenizer.normalizer, tokenizer.decoder = pre_tokenizer, normalizer, decoders.ByteLevel()
    return with_special_tokens(tokenizer)


def write_gguf(
    path: Path,
    model: str,
    pieces: list[str],
    scores=(),
    merges=(),
    pre_name: str | None = None,
    architecture: str = "llama",
) -> Path:
    types = {"<s>": gguf.TokenType.CONTROL, "</s>": gguf.TokenType.CONTROL, "<think>": gguf.TokenType.USER_DEFINED}
    types["<unk>"] = gguf.TokenType.UNKNOWN
    types |= {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
    types |= {piece: gguf.TokenType.CONTROL for piece in pieces if piece.startswith("<|")}
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_name(architecture)  # by which llama.cpp knows Phi-3
    writer.add_tokenizer_model(model)
    if pre_name:
        writer.add_tokenizer_pre(pre_name)
    writer.add_token_list(pieces)
    writer.add_token_types([int(types.get(piece, gguf.TokenType.NORMAL)) for piece in pieces])
    writer.add_token_scores(scores)
    writer.add_token_merges(merges)
    writer.add_bos_token_id(pieces.index("<s>"))
    writer.add_eos_token_id(pieces.index("</s>"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def save_gguf(tokenizer: Tokenizer, path: Path, pre_name: str | None, model: str = "gpt2") -> Path:
    pieces = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    scores = [-float(i // 4) for i in range(len(pieces))]  # with ties
    merges = [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]
    return write_gguf(path, model, pieces, scores, merges, pre_name)


def byte_fallback() -> Tokenizer:
    return with_special_tokens(Tokenizer(models.BPE(*trained(byte_level=False), byte_fallback=True)))


@pytest.mark.parametrize("name", ["gpt-2", "starcoder", "llama-spm"])
def test_published_vectors(drive, test_data, name):
    model = test_data / "tokenizers" / f"{name}.gguf"
    texts, expected = published_vectors(model)
    results = drive(model, texts)["results"]
    assert [result["ids"] for result in results] == expected
    prefix = " " if name == "llama-spm" else ""
    assert [result["decoded"] for result in results] == [text and prefix + text for text in texts]


def test_real_model(drive, real_model):
    oracle = Tokenizer.from_file(str(real_model / "tokenizer.json"))
    texts = sample_texts(("<|im_start|>", "<|im_end|>", "<|im_", "<repo_name>"))
    reply = drive(real_model, texts)
    assert_same_ids(reply["results"], oracle, texts)
    for text, result in zip(texts, reply["results"], strict=True):
        assert result["added"] == oracle.encode(text).ids
        assert result["decoded"] == oracle.decode(result["ids"], skip_special_tokens=False)
    assert reply["end_tokens"] == [oracle.token_to_id("<|endoftext|>"), oracle.token_to_id("<|im_end|>")]
    assert reply["chat_template"] == json.loads((real_model / "tokenizer_config.json").read_text())["chat_template"]


@pytest.mark.parametrize("names", FAMILIES)
def test_byte_level_family(drive, tmp_path, names):
    oracle = byte_level(names.split()[0])
    results = drive(save_folder(oracle, tmp_path), TEXTS)["results"]
    assert_same_ids(results, oracle, TEXTS)
    for name in names.split():
        from_gguf = drive(save_gguf(oracle, tmp_path / "m.gguf", name), TEXTS)["results"]
        assert [result["ids"] for result in from_gguf] == [result["ids"] for result in results], name


def test_sample_texts_tell_the_families_apart():
    oracles = [byte_level(names.split()[0]) for names in FAMILIES]
    assert len({str([oracle.encode(text).ids for text in TEXTS]) for oracle in oracles}) == len(FAMILIES)


@pytest.mark.parametrize("name", [*NAMES, "SentencePiece"])
def test_gguf_means_the_same_to_llama_cpp(drive, llama_cpp, tmp_path, name):
    text = "".join(fragment_texts(200, seed=3, extra=SPECIAL))
    if name in NAMES:
        model = save_gguf(byte_level(name), tmp_path / "m.gguf", name)
        # Unlike the models' own tokenizers, llama.cpp does not compose, fold the long s, or know case beyond ASCII.
        text = "".join(c for c in text if c.isascii() or c in "٣½🙂▁\u00a0\u180e\u0085\u2003")
    else:
        model = save_gguf(byte_fallback(), tmp_path / "m.gguf", None, model="llama")
    assert drive(model, [f"a{text}"])["results"][0]["added"] == llama_cpp_ids(llama_cpp, model, f"a{text}")


def test_sentencepiece_library(drive, tmp_path):
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(  # with Llama 2's settings
        sentence_iterator=iter(fragment_texts(4000, seed=0)),
        model_writer=proto,
        model_type="bpe",
        vocab_size=1500,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
    )
    oracle = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    ids = list(range(oracle.vocab_size()))
    model = write_gguf(tmp_path / "m.gguf", "llama", oracle.id_to_piece(ids), oracle.get_score(ids))
    for text, result in zip(TEXTS, drive(model, TEXTS)["results"], strict=True):
        assert result["as_text"] == oracle.encode(text), ascii(text)


@pytest.mark.parametrize("scheme", ["first", "always", "never", "normalizer", "normalizer without prefix"])
def test_folder_with_byte_fallback(drive, tmp_path, scheme):
    oracle = byte_fallback()
    if scheme.startswith("normalizer"):
        prefix = [normalizers.Prepend("▁")] if scheme == "normalizer" else []
        oracle.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", "▁")])
    else:
        oracle.pre_tokenizer = pre.Metaspace(prepend_scheme=scheme, split=False)
    assert_same_ids(drive(save_folder(oracle, tmp_path), TEXTS)["results"], oracle, TEXTS)


def test_gemma(drive, tmp_path):
    oracle = byte_fallback()
    oracle.normalizer, oracle.pre_tokenizer = normalizers.Replace(" ", "▁"), pre.Split(" ", "merged_with_previous")
    bos = oracle.token_to_id("<s>")
    for model in (save_folder(oracle, tmp_path), save_gguf(oracle, tmp_path / "m.gguf", None, "gemma4")):
        assert_same_ids(drive(model, TEXTS)["results"], oracle, TEXTS)
    assert drive(model, ["a b"])["results"][0]["added"] == [bos, *oracle.encode("a b").ids]


def test_gemma_4_means_the_same_to_llama_cpp(drive, llama_cpp, tmp_path):
    model = save_gguf(byte_fallback(), tmp_path / "m.gguf", None, "gemma4")
    # llama.cpp cuts at line breaks, across which the real vocabulary has no merges and this one has.
    text = "a" + "".join(fragment_texts(200, seed=3, extra=SPECIAL)).replace("\n", "")
    assert drive(model, [text])["results"][0]["added"] == llama_cpp_ids(llama_cpp, model, text)


def test_phi_3_strips_the_space_after_its_markers(drive, llama_cpp, tmp_path):
    oracle = byte_fallback()
    oracle.add_special_tokens(["<unk>", "<|endoftext|>", "<|user|>", "<|end|>"])
    pieces = [oracle.id_to_token(i) for i in range(oracle.get_vocab_size())]
    pieces[pieces.index("<think>")] = "<|assistant|>"
    scores = [-float(i) for i in range(len(pieces))]
    model = write_gguf(tmp_path / "m.gguf", "llama", pieces, scores, architecture="phi3")
    text = "a<|user|>\n the <|end|>\n<|assistant|>\n\tb</s> a<|endoftext|>\na<s>\nb"
    (result,) = drive(model, [text])["results"]
    assert result["decoded"] == " a<|user|> the <|end|><|assistant|> b</s> a<|endoftext|> \na<s> \nb"
    assert result["added"] == llama_cpp_ids(llama_cpp, model, text)


def test_gemma_3_gets_no_space_before_its_text_though_the_file_is_silent(drive, tmp_path):
    oracle = byte_fallback()
    pieces = [oracle.id_to_token(i) for i in range(oracle.get_vocab_size())]
    scores = [-float(i) for i in range(len(pieces))]
    model = write_gguf(tmp_path / "m.gguf", "llama", pieces, scores, architecture="gemma3")
    assert drive(model, ["a</s>b"])["results"][0]["decoded"] == "a</s>b"


def test_added_tokens_that_strip_space(drive, tmp_path):
    oracle = byte_level("gpt-2")
    oracle.pre_tokenizer = pre.Sequence([pre.Digits(individual_digits=False), GPT2])
    oracle.add_tokens([AddedToken("<l>", lstrip=True), AddedToken("<r>", rstrip=True)])
    texts = fragment_texts(500, seed=4, extra=("<l>", "<r>") * 5)
    assert_same_ids(drive(save_folder(oracle, tmp_path), texts)["results"], oracle, texts)


def test_folder_settings(drive, tmp_path):
    oracle = byte_level("llama3")
    bos, eos = oracle.token_to_id("<s>"), oracle.token_to_id("</s>")
    template = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", bos)])
    oracle.post_processor = processors.Sequence([processors.ByteLevel(), template])
    oracle.add_tokens(["<|user|>"])
    templates = [{"name": "tool_use", "template": "T"}, {"name": "default", "template": "D"}]
    settings = {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "chat_template": templates}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [7, eos]}))
    (tmp_path / "config.json").write_text(json.dumps({"eos_token_id": 9}))
    reply = drive(save_folder(oracle, tmp_path), ["the <|user|>"])
    assert reply["results"][0]["added"] == oracle.encode("the <|user|>").ids
    assert oracle.token_to_id("<|user|>") not in reply["results"][0]["as_text"]
    assert (reply["end_tokens"], reply["chat_template"]) == ([7, 9, eos], "D")
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": "P"}))
    assert drive(tmp_path)["chat_template"] == "D"
    (tmp_path / "tokenizer_config.json").unlink()
    assert drive(tmp_path)["chat_template"] == "P"
    (tmp_path / "chat_template.jinja").write_text("F")
    assert drive(tmp_path)["chat_template"] == "F"


HUGE = {
    "word": "ab" * 500_000,
    "capitals": "AB" * 500_000,
    "spaces": " " * 2_000_000 + "a",
    "lines": " \n" * 500_000,
    "digits": "12" * 500_000,
    "special tokens": "<s><think><thin" * 100_000,
}


@pytest.mark.parametrize("name", ["smollm", "qwen2", "qwen35", "gpt-4o", "tekken", "SentencePiece"])
def test_huge_runs_lose_nothing(tokenize, tmp_path, name):
    """Quadratic work on any of these would take hours."""
    oracle = byte_level(name) if name in NAMES else byte_fallback()
    if name not in NAMES:
        oracle.normalizer, oracle.decoder = normalizers.Replace(" ", "▁"), decoders.Fuse()
    text = "<s>".join(HUGE.values())
    ids = list(map(int, tokenize(save_folder(oracle, tmp_path), text.encode()).stdout.split()))
    pieces = {i: oracle.decode([i], skip_special_tokens=False) for i in set(ids)}
    pieces = {i: chr(int(piece[1:-1], 16)) if piece.startswith("<0x") else piece for i, piece in pieces.items()}
    assert "".join(map(pieces.get, ids)).replace("▁", " ").encode() == text.encode()


def test_command(tokenize, tmp_path):
    oracle, text = byte_level("llama3"), "the 12345</s>\n"
    model = save_gguf(oracle, tmp_path / "m.gguf", "llama3")
    assert tokenize(model, text.encode()).stdout.decode() == " ".join(map(str, oracle.encode(text).ids)) + "\n"
    assert tokenize(model).stdout == b"\n"
    assert_refused(tokenize(model, b"ab\xff"), "not valid UTF-8 at byte 2")


def test_command_needs_no_tensors(tokenize, tmp_path):
    oracle = byte_level("llama3")
    model = save_gguf(oracle, tmp_path / "m.gguf", "llama3")
    data = model.read_bytes()
    entry = struct.pack("<Q1sIQIQ", 1, b"w", 1, 256, gguf.GGMLQuantizationType.Q8_K, 0)
    model.write_bytes(data[:8] + struct.pack("<Q", 1) + data[16:] + entry)  # the second field counts the tensors
    assert list(map(int, tokenize(model, b"the end").stdout.split())) == oracle.encode("the end").ids


@pytest.mark.parametrize(
    ("pre_name", "model", "clue"),
    [
        (None, "gpt2", "no pre-tokenizer"),
        ("default", "gpt2", '"default"'),
        ("gpt-2", "t5", '"t5"'),
        ("gpt-2", "bert", "no token [UNK]"),
    ],
)
def test_unknown_gguf_tokenizer_is_refused(tokenize, tmp_path, pre_name, model, clue):
    assert_refused(tokenize(save_gguf(byte_level("gpt-2"), tmp_path / "m.gguf", pre_name, model)), "m.gguf", clue)


@pytest.mark.parametrize(
    ("place", "value", "clue"),
    [
        ("model.type", "Unigram", "Unigram"),
        ("model.dropout", 0.1, "dropout"),
        ("model.end_of_word_suffix", "</w>", "end_of_word_suffix"),
        ("model.byte_fallback", True, "with byte_fallback"),
        ("model", {"vocab": {"a": 0}, "merges": [], "unk_token": "a"}, "unk_token"),
        ("model.vocab", [], "no BPE model"),
        ("model.vocab.a", 2**40, "token id"),
        ("model.vocab.a", 0, "two tokens have the id 0"),
        ("model.merges", ["ab"], 'merge "ab"'),
        ("model.merges", [["a", 1]], "a string is needed"),
        ("normalizer", {"type": "NFKC"}, "NFKC"),
        ("pre_tokenizer", None, "ByteLevel"),
        ("pre_tokenizer.add_prefix_space", True, "add_prefix_space"),
        ("pre_tokenizer", {"type": "Sequence", "pretokenizers": [{"type": "Odd"}, {"type": "ByteLevel"}]}, "Odd"),
        ("post_processor", {"type": "RobertaProcessing"}, "RobertaProcessing"),
        ("added_tokens", [{"id": 0, "content": "x", "single_word": True}], "single_word"),
    ],
)
def test_unknown_step_is_refused(tokenize, tmp_path, place, value, clue):
    assert_refused(tokenize(save_changed(byte_level("gpt-2"), tmp_path, place, value)), "tokenizer.json", clue)

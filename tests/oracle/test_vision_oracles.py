"""The tiny models that take images are fit to judge by: llama.cpp agrees on their files, and every part shows."""

import numpy as np
import pytest
import torch

import vision
from compare_logits import kl_divergences
from logits import FLOAT_BOUND, QUANTIZED_BOUND, assert_close
from servers import EXACT_CACHE, LETTER_A, fetch, serve
from tiny_vision import FAMILIES, VOCABULARY
from vision_examples import answered, token_limits

# llama.cpp resizes with other filters, and stretches Qwen3's table of positions in another way. These pictures need
# neither, but for SmolVLM's tile of the whole, so its pictures are smooth.
UNSCALED = {
    "smolvlm": [(288, 288), (288, 144)],
    "smolvlm-odd": [(180, 180), (180, 90)],
    "gemma3": [(224, 224)] * 2,
    "qwen2vl": [(196, 140), (84, 168)],
    "qwen25vl": [(196, 140), (84, 168)],
}
TABLE_SIZED = [(192, 192)] * 2


@pytest.mark.parametrize("name", FAMILIES)
def test_the_oracles_agree(llama_cpp, example, tmp_path, name):
    pair, grains = example(name).pair, (0, 0) if name.startswith("smolvlm") else (40, 20)
    sizes = UNSCALED.get(name, TABLE_SIZED)
    first, second = (vision.paint(tmp_path / f"{i}.png", *sizes[i], grains[i]) for i in range(2))
    flags = [EXACT_CACHE, "--mmproj", str(pair.projector), *token_limits(pair)]
    with serve(llama_cpp / "llama-server", pair.path, " ".join(flags)) as url:
        marker = fetch(f"{url}/props")["media_marker"]
        marker = f"\n\n{marker}\n\n" if name == "gemma3" else marker  # llama.cpp leaves these out
        text = pair.prompt(["Look: ", marker, "and this:", marker, "Which?"]).removeprefix("<bos>")
        prompt = {"prompt_string": text, "multimodal_data": [vision.encoded(first), vision.encoded(second)]}
        request = {"prompt": prompt, "n_predict": 1, "n_probs": VOCABULARY, "logit_bias": [[LETTER_A, 100]]}
        reply = fetch(f"{url}/completion", request)
    by_id = {entry["id"]: entry["logprob"] for entry in reply["completion_probabilities"][0]["top_logprobs"]}
    expected = pair.answer(["Look: ", first, "and this:", second, "Which?"])
    assert reply["timings"]["prompt_n"] == len(expected.sequence.prompt)
    bound = QUANTIZED_BOUND if name == "qwen3vlmoe" else FLOAT_BOUND  # whose sections leave two pairs over
    assert_close(expected.logits, np.array([[by_id[token] for token in range(VOCABULARY)]]), bound)


def before(module: torch.nn.Module, change):
    """`change` gives new values for some of the module's keyword arguments."""
    return module.register_forward_pre_hook(lambda _, args, kwargs: (args, kwargs | change(kwargs)), with_kwargs=True)


def axes(order: list[int]):
    """Has the language model take its positions in time, height and width from these axes."""
    return lambda model: model.model.language_model.rotary_emb.register_forward_pre_hook(
        lambda _, args: (args[0], args[1][order])
    )


def one_way_attention(model):
    return before(model, lambda kwargs: {"token_type_ids": torch.zeros_like(kwargs["token_type_ids"])})


def swapped_deepstack(model):
    key = "deepstack_visual_embeds"
    return before(model.model.language_model, lambda kwargs: {key: kwargs[key] and kwargs[key][::-1]})


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        pytest.param("gemma3", one_way_attention, id="one-way attention"),
        pytest.param("qwen3vl", swapped_deepstack, id="swapped deepstack"),
        *(pytest.param(name, axes([0, 2, 1]), id=f"{name} swapped axes") for name in ("qwen25vl", "qwen3vl", "qwen35")),
        pytest.param("qwen25vl", axes([0, 1, 0]), id="no slowest axis"),
    ],
)
def test_a_mistake_in_the_language_model_would_be_noticed(example, name, mistake):
    """Those in an encoder show in its embeddings."""
    made = example(name)
    with mistake(made.pair.model):
        wrong = answered(made.pair, made.prompts)
    assert kl_divergences(made.logits, wrong.logits).mean() > 10 * FLOAT_BOUND

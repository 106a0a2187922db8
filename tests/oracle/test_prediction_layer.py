"""Qwen3.5's prediction layer guesses what it should. A wrong guess changes no answer, so only the counts of accepted
tokens can tell. The head is cut down to two tokens, which makes each guess one bit of those counts."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import tiny_families
from convert import convert
from families import layer
from servers import fetch, serve

PAIR = (97, 98)
ANSWER = 24  # tokens
LEAST_MARGIN = 0.02  # of a choice, whose logits have a spread of several


@dataclass
class Predicting:
    """A model, and a second one whose last layer and norm serve as the first's prediction layer."""

    model: torch.nn.Module
    donor: torch.nn.Module
    join: torch.Tensor  # [width][2 * width]
    token_norm: torch.Tensor
    state_norm: torch.Tensor

    @staticmethod
    def make() -> "Predicting":
        model = tiny_families.build("qwen35")
        random, width = torch.Generator().manual_seed(5), model.config.hidden_size
        head = torch.zeros_like(model.lm_head.weight)
        head[PAIR[0]] = torch.randn(width, generator=random) * 4 / width**0.5
        head[PAIR[1]] = -head[PAIR[0]]
        model.lm_head.weight = torch.nn.Parameter(head, requires_grad=False)
        model.config.tie_word_embeddings = False
        donor = copy.deepcopy(model)
        for weight in (*donor.model.layers[-1].parameters(), donor.model.norm.weight):
            weight.copy_(weight.flip(-1))
        donor.model.layers[-1].self_attn.o_proj.weight *= 4  # so that a wrong cell of its cache shows
        join = torch.randn(width, 2 * width, generator=random) / width**0.5
        return Predicting(model, donor, join, *(1 + 0.5 * torch.randn(2, width, generator=random)))

    def write(self, path):
        file, count = convert(self.model), self.model.config.num_hidden_layers
        lent = convert(self.donor)
        own = {"eh_proj": self.join, "enorm": self.token_norm, "hnorm": self.state_norm}
        own["shared_head_norm"] = lent.tensors["output_norm.weight"]
        tensors = layer(lent, count - 1) | {f"nextn.{name}.weight": values for name, values in own.items()}
        file.tensors |= {f"blk.{count}.{name}": values for name, values in tensors.items()}
        file.settings |= {"block_count": count + 1, "nextn_predict_layers": 1}
        return file.write(path)

    def states(self, tokens: list[int]) -> torch.Tensor:
        return self.model.model(torch.tensor([tokens]), use_cache=False).last_hidden_state[0]

    def predict(self, states: torch.Tensor, next_tokens: list[int]) -> torch.Tensor:
        """The layer's normed state after the last of its rows, by transformers' own decoder layer."""
        text = self.donor.model

        def normed(rows, weight):
            return torch.nn.functional.rms_norm(rows, rows.shape[-1:], weight, self.model.config.rms_norm_eps)

        halves = normed(text.embed_tokens(torch.tensor(next_tokens)), self.token_norm), normed(states, self.state_norm)
        rows, count = (torch.cat(halves, dim=-1) @ self.join.T)[None], len(next_tokens)
        rotation = text.rotary_emb(rows, torch.arange(count).expand(3, 1, count))
        mask = torch.full((count, count), -torch.inf).triu(1)[None, None]
        return text.norm(text.layers[-1](rows, position_embeddings=rotation, attention_mask=mask))[0, -1]

    def speculate(self, prompt: list[int], length: int) -> tuple[list[int], int] | None:
        """The greedy answer and its accepted draft tokens, or nothing if rounding could change a choice."""
        margins = []

        def choose(state):
            logit = float(self.model.lm_head(state)[PAIR[0]])
            margins.append(abs(logit))
            return PAIR[logit < 0]

        tokens, accepted = list(prompt), 0
        while len(tokens) < len(prompt) + ANSWER:
            tokens.append(choose(self.states(tokens)[-1]))
        all_states, known = self.states(tokens), len(prompt) + 1
        while known < len(tokens):
            states = all_states[: known - 1]
            for _ in range(min(length, len(tokens) - 1 - known)):
                state = self.predict(states, tokens[1:known])
                if choose(state) != tokens[known]:
                    break
                states, known, accepted = torch.cat([states, state[None]]), known + 1, accepted + 1
            known += 1
        return (tokens[len(prompt) :], accepted) if min(margins) > LEAST_MARGIN else None


def ask(url: str, prompt: list[int]) -> tuple[list[int], int]:
    request = {"prompt": prompt, "n_predict": ANSWER, "temperature": 0, "return_tokens": True, "cache_prompt": False}
    reply = fetch(f"{url}/completion", request)
    return reply["tokens"], reply["timings"].get("draft_n_accepted", 0)


def cases(predicting: Predicting, length: int, count: int) -> list[tuple[list[int], tuple]]:
    """Those in which some guesses are right and some wrong."""
    random, found = np.random.default_rng(0), []
    while len(found) < count:
        prompt = random.integers(33, 127, random.integers(3, 40)).tolist()
        outcome = predicting.speculate(prompt, length)
        if outcome and 2 < outcome[1] < ANSWER * length // (length + 1) - 1:
            found.append((prompt, outcome))
    return found


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    predicting = Predicting.make()
    return predicting.write(tmp_path_factory.mktemp("predicting") / "model.gguf"), cases(predicting, 3, 6)


@pytest.mark.parametrize(
    ("flags", "count"),
    [("-ub 12", 6), ("--device Vulkan0", 2), ("--device Vulkan0 -ngl 1 -ub 12", 2)],
    ids=["cpu", "vulkan", "split"],
)
def test_guesses_are_those_of_transformers_layers(vkserve, example, flags, count):
    path, expected = example
    with serve(vkserve, path, f"--spec-type draft-mtp --spec-fixed --spec-draft-n-max 3 {flags}") as url:
        assert [(prompt, ask(url, prompt)) for prompt, _ in expected[:count]] == expected[:count]


def test_llama_cpp_reads_the_tensors_in_the_same_way(vkserve, llama_cpp, tmp_path):
    """It takes the state before the model's last norm, and gives the layer's cache one more cell at the start. Neither
    matters with an even norm and no attention."""
    predicting = Predicting.make()
    predicting.model.model.norm.weight.zero_()
    predicting.donor.model.layers[-1].self_attn.o_proj.weight.zero_()
    path, expected = predicting.write(tmp_path / "model.gguf"), cases(predicting, 1, 5)
    for program, flags in ((llama_cpp / "llama-server", "--spec-draft-p-min 0"), (vkserve, "--spec-fixed")):
        with serve(program, path, f"--spec-type draft-mtp --spec-draft-n-max 1 {flags}") as url:
            assert [(prompt, ask(url, prompt)) for prompt, _ in expected] == expected

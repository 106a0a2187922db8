"""For each family that takes images: its special tokens, and a short chat template that places images as it does."""

from dataclasses import dataclass

import make_model

NEWLINE = "Ċ"  # as byte-level BPE spells it


def parts(image: str) -> str:
    """Jinja for the content of the message `m`."""
    return (
        "{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
        "{% if part.type == 'text' %}{{ part.text }}{% elif part.type == 'image' %}" + image + "{% endif %}"
        "{% endfor %}{% endif %}"
    )


@dataclass(frozen=True)
class Dialect:
    special: list[str]  # the first begins a text and the second ends a turn
    image: str  # the token whose rows an encoder's output replaces
    template: str
    adds_first: bool = False

    def vocabulary(self, size: int) -> tuple[list[str], list[str]]:
        """Tokens and merges. Runs of newlines are tokens, as some families put newlines around an image."""
        tokens, merges = make_model.vocabulary(size, [2 * NEWLINE, 3 * NEWLINE, *self.special])
        return tokens, [*merges, f"{NEWLINE} {NEWLINE}", f"{2 * NEWLINE} {NEWLINE}"]

    def metadata(self, size: int) -> dict[str, object]:
        tokens, merges = self.vocabulary(size)
        first = size - len(self.special)
        return {
            "tokenizer.ggml.model": "gpt2",
            "tokenizer.ggml.pre": "qwen2",
            "tokenizer.ggml.tokens": tokens,
            "tokenizer.ggml.token_type": [1] * first + [3] * len(self.special),
            "tokenizer.ggml.merges": merges,
            "tokenizer.ggml.bos_token_id": first,
            "tokenizer.ggml.eos_token_id": first + 1,
            "tokenizer.ggml.add_bos_token": self.adds_first,
            "tokenizer.chat_template": self.template,
        }


SMOLVLM = Dialect(
    [
        *("<|im_start|>", "<end_of_utterance>", "<fake_token_around_image>", "<global-img>", "<image>"),
        *(f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)),
    ],
    "<image>",
    "<|im_start|>{% for m in messages %}{{ m.role | capitalize }}:"
    "{% if m.content is string or m.content[0].type != 'image' %}{{ ' ' }}{% endif %}"
    + parts("<image>")
    + "{{ '<end_of_utterance>\\n' }}{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}",
)
GEMMA = Dialect(
    ["<bos>", "<end_of_turn>", "<start_of_turn>", "<start_of_image>", "<end_of_image>", "<image_soft_token>"],
    "<image_soft_token>",
    "{{ bos_token }}{% for m in messages %}<start_of_turn>{{ ('model' if m.role == 'assistant' else m.role) + '\\n' }}"
    + parts("<start_of_image>")
    + "{{ '<end_of_turn>\\n' }}{% endfor %}{% if add_generation_prompt %}{{ '<start_of_turn>model\\n' }}{% endif %}",
    adds_first=True,
)
QWEN = Dialect(
    [
        *("<|endoftext|>", "<|im_end|>", "<|im_start|>"),
        *("<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"),
    ],
    "<|image_pad|>",
    "{% for m in messages %}<|im_start|>{{ m.role + '\\n' }}"
    + parts("<|vision_start|><|image_pad|><|vision_end|>")
    + "{{ '<|im_end|>\\n' }}{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}",
)

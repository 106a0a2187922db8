"""What is raced: the models, the work of each row, and its target."""

from dataclasses import dataclass, replace

OURS, PEER = "vkserve", "llama.cpp"

# Powers of two fill the kernels' tiles, and the counts just above them waste the most.
CURVE = (1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 96, 128, 129, 192, 256)
SERVER_SLOTS = 32
SERVER_CONTEXT = 98304
NO_MATRIX = "no-matrix"  # a device profile of ours, and the part of the race that runs under it
NO_MATRIX_COUNTS = (8, 32)


@dataclass(frozen=True)
class Model:
    """Arguments of tools/make_model.py."""

    shape: str
    quant: str
    pure: bool = False  # with --pure and --same-layers
    layers: int = 0  # 0: all
    context: int = 0  # 0: the shape's own
    predictor: bool = False  # with --predictor and --same-layers

    def __str__(self) -> str:
        return f"{self.shape} {self.quant}"


# The first is that of every row but three.
MODELS = (
    Model("llama3-8b", "q4_k_m"),
    Model("llama2-7b", "q4_0"),
    Model("qwen2.5-7b", "q4_k_m"),
    Model("llama3-1b", "q4_k_m"),
)
TINY_MODELS = (
    Model("tiny", "q4_k_m"),
    Model("tiny", "q4_0"),
    Model("tiny-qwen2", "q4_k_m"),
    Model("tiny-qwen3", "q4_k_m"),
)


@dataclass(frozen=True)
class Row:
    part: str  # of the race, which measures it
    label: str  # a format string over the other fields
    target: float  # the least ratio of our tokens a second to the peer's
    model: Model
    prompt: int = 0  # tokens in each sequence or request
    output: int = 0
    depth: int = 0  # tokens in the cache before them; for a request, those of its prompt that all requests share
    sequences: int = 1  # or clients
    rounds: int = 4  # requests for each client
    gap_limit_ms: float | None = None  # on the p99 gap between tokens
    profile: str | None = None  # of the device

    @property
    def name(self) -> str:
        return self.label.format(**vars(self))

    def shrunk(self, divisor: int) -> "Row":
        prompt, output, depth = (-(-length // divisor) for length in (self.prompt, self.output, self.depth))
        return replace(self, prompt=prompt, output=output, depth=depth)


def make_rows(models: tuple[Model, ...], shrink: int = 1) -> list[Row]:
    main, *others = models
    batches = {2: 2.0, 4: 2.5, 8: 3.5, 16: 3.5, 32: 3.5, 64: 2.5}
    request = Row("serve", "", 0, main, prompt=512, output=128, sequences=SERVER_SLOTS)
    plain = Row(NO_MATRIX, "", 1.0, main, profile=NO_MATRIX)
    rows = [
        Row("single", "Decode, 1 sequence", 2.0, main, output=128),
        *(
            Row("models", "Decode, {model}", target, model, output=128)
            for model, target in zip(others, (1.8, 1.8, 1.7), strict=True)
        ),
        Row("depth", "Decode at depth {depth:,}", 2.0, main, output=128, depth=16384),
        *(
            Row("batches", "Decode, {sequences} sequences", target, main, output=64, depth=512, sequences=count)
            for count, target in batches.items()
        ),
        *(Row("single", "Prefill {prompt:,}", 1.6, main, prompt=length) for length in (512, 4096)),
        Row("depth", "Prefill {prompt:,} at depth {depth:,}", 1.4, main, prompt=512, depth=16384),
        replace(request, label="Serving 1 client", target=2.0, sequences=1),
        replace(request, label="Serving {sequences} clients", target=5.0, gap_limit_ms=60),
        replace(
            request,
            label="Serving {sequences} clients, {depth:,} tokens shared",
            target=4.0,
            prompt=2176,
            depth=2048,
            rounds=2,
        ),
        replace(plain, label="No matrices: decode, 1 sequence", output=128),
        *(
            replace(plain, label="No matrices: decode, {sequences} sequences", output=32, depth=512, sequences=count)
            for count in NO_MATRIX_COUNTS
        ),
        replace(plain, label="No matrices: prefill {prompt}", prompt=512),
    ]
    return [row.shrunk(shrink) for row in rows]

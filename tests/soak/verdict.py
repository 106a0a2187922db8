"""Whether a soak passed, judged from the samples taken in its pauses and from what it provoked."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import median

FEWEST_SAMPLES = 6
LATE_THREADS = 6  # the server starts one for each grammar that is in use at once, and keeps it

# A run without one of these has not tested the path that returns its pages.
REQUIRED_EVENTS = (
    "answers",
    "bad requests",
    "hang-ups in the queue",
    "hang-ups in a prompt",
    "hang-ups in a stream",
    "429s",
    "preemptions",
    "cached tokens",
)


@dataclass(frozen=True)
class Sample:
    """A server without clients. The four counts after `sequences` are pages of the KV cache."""

    sequences: int
    total: int
    held: int
    cached: int
    free: int
    resident_mib: float
    anonymous_mib: float  # that without mapped files, whose eviction could hide its growth
    threads: int
    descriptors: int


def growth(samples: list[Sample], measure: str) -> float:
    """From the first third of the samples after warm-up to the last third. The first quarter of all is warm-up."""
    values = [getattr(sample, measure) for sample in samples[len(samples) // 4 :]]
    third = -(-len(values) // 3)
    return median(values[-third:]) - median(values[:third])


def problems(samples: list[Sample], events: Mapping[str, float], allowed_mib: float) -> Iterator[str]:
    for pause, sample in enumerate(samples, 1):
        if sample.sequences or sample.held:
            yield f"pause {pause}: {sample.sequences} sequences and {sample.held} held pages without a client"
        elif sample.cached + sample.free != sample.total:
            yield f"pause {pause}: {sample.cached} cached and {sample.free} free pages are not all {sample.total}"
    for kind in ("resident", "anonymous"):
        if (grown := growth(samples, f"{kind}_mib")) > allowed_mib:
            yield f"{kind} memory grew by {grown:.1f} MiB after warm-up; {allowed_mib:g} MiB are allowed"
    for measure, allowed in (("threads", LATE_THREADS), ("descriptors", 0)):
        if (grown := growth(samples, measure)) > allowed:
            yield f"{measure} grew by {grown:g} after warm-up"
    for event in REQUIRED_EVENTS:
        if events.get(event, 0) <= 0:
            yield f"the run saw no {event}"

#!/usr/bin/env python3
"""Compare two files of raw f32 logits, as build/drive_logits writes them.

    compare_logits.py reference.f32 gpu.f32 --vocabulary 128256 --limit 2e-3

Needs numpy only. The exit status is 1 unless the mean KL divergence is under the limit.
"""

import argparse
import sys

import numpy as np
from numpy.typing import ArrayLike, NDArray


def log_softmax(logits: ArrayLike) -> NDArray[np.float64]:
    values = np.array(logits, dtype=np.float64)
    values -= values.max(axis=-1, keepdims=True)
    values -= np.log(np.exp(values).sum(axis=-1, keepdims=True))
    return values


def kl_divergences(expected: ArrayLike, actual: ArrayLike) -> NDArray[np.float64]:
    """Return KL(expected || actual) in nats for each row of logits or logprobs; NaN for a row that is not finite."""
    p, q = log_softmax(expected), log_softmax(actual)
    if p.shape != q.shape or p.size == 0:
        raise ValueError(f"cannot compare logits of shape {p.shape} with {q.shape}")
    return np.asarray((np.exp(p) * (p - q)).sum(axis=-1))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("expected")
    parser.add_argument("actual")
    parser.add_argument("--vocabulary", type=int, required=True, help="logits in a row")
    parser.add_argument("--limit", type=float, default=2e-3, help="for the mean KL divergence (default: %(default)g)")
    args = parser.parse_args()
    expected, actual = (np.fromfile(path, "<f4").reshape(-1, args.vocabulary) for path in (args.expected, args.actual))
    divergences = kl_divergences(expected, actual)
    agreeing = np.count_nonzero(expected.argmax(axis=1) == actual.argmax(axis=1))
    print(
        f"KL divergence: mean {divergences.mean():.3g}, largest {divergences.max():.3g} (row {divergences.argmax()}); "
        f"largest logit difference {np.abs(expected - actual).max():.3g}; "
        f"same best token in {agreeing} of {len(expected)} rows"
    )
    return 0 if divergences.mean() < args.limit else 1


if __name__ == "__main__":
    sys.exit(main())

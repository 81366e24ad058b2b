"""Times a changed kernel on the GPU. It runs in a warm worker, which has torch."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import replace

from ttlit.devices.cuda.device import Cuda
from ttlit.header.scope import Scope
from ttlit.launch.abi import lower
from ttlit.running.options import Options
from ttlit.running.run import compile_all, compile_requests, host_for
from ttlit.running.trial import Trial
from ttlit.triage.diff.pairs import Pair

# Smaller differences come and go with where the code and its data lie.
_LEAST_SHARE, _LEAST_SECONDS = 0.03, 0.5e-6


def exceeds_noise(old: Sequence[float], new: Sequence[float]) -> bool:
    """The middle halves of the samples must not overlap, and the medians must be far enough apart."""
    fast, slow = sorted((statistics.quantiles(side, n=4) for side in (old, new)), key=lambda each: each[1])
    return slow[0] > fast[2] and slow[1] - fast[1] > max(_LEAST_SHARE * fast[1], _LEAST_SECONDS)


def timed(pair: Pair, sides: tuple[Options, Options]) -> Pair:
    sequences = []
    for options in sides:
        host = host_for(options)
        scope = Scope(pair.case, host, options.seed)
        kernels = compile_all(host, compile_requests(scope, options), options.timeout, locate=False)
        trial = Trial(scope, replace(options, save=True))
        sequences.append(list(map(lower, trial.sequence(kernels, trial.initial_contents()))))
    device = Cuda(pair.case.target)
    samples = device.time_in_turn(sequences, sides[0].timeout)
    is_sure = exceeds_noise(*samples)
    if is_sure:  # once more, with the memory and the modules placed anew
        again = device.time_in_turn(sequences[::-1], sides[0].timeout)[::-1]
        slower = {statistics.median(each[0]) < statistics.median(each[1]) for each in (samples, again)}
        is_sure = exceeds_noise(*again) and len(slower) == 1
    old, new = (
        replace(side, metrics={**side.metrics, "gpu_seconds": statistics.median(own)})
        for side, own in zip((pair.old, pair.new), samples, strict=True)
    )
    return replace(pair, old=old, new=new, sure=pair.sure | ({"gpu_seconds"} if is_sure else set()))

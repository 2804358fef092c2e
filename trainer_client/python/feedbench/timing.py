"""The timed loop, by the method of trainer_client/training_loop.cc."""

import itertools
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from feedbench import process_tree

clock = time.perf_counter

_LONGEST_WARM_UP = 2.0
_DRAINING_RATIO = 1.1
_LATEST_TRAINS = 9
# A shorter wait, as a share of the period, hardly changes the rate.
_NOTABLE_WAIT = 0.03


class Delivery(NamedTuple):
    """A batch that is usable."""

    epoch: int
    samples: int
    payload_bytes: int
    batch: Any


@dataclass(frozen=True)
class Plan:
    duration: float | None
    """After warm-up. None measures until the deliveries end."""
    workers: int = 1
    """Their batches arrive in bursts, one from each. The measurement period holds whole bursts."""
    batches: int = 0
    """That there will be, if that is known. Time may then claim only a quarter for warm-up."""

    def is_warm(self, batches: int, seconds: float) -> bool:
        least_seconds = min(0.5, self.duration / 3) if self.duration else 0.5
        enough = seconds >= least_seconds or self._is_a_quarter(batches)
        return enough and batches > max(4, self.workers)

    def must_measure(self, batches: int, seconds: float) -> bool:
        """Warm-up is at its longest. `seconds` leave out the first turn and the longest other."""
        return seconds >= max(_LONGEST_WARM_UP, self.duration or 0) or self._is_a_quarter(batches)

    def is_over(self, batches: int, seconds: float) -> bool:
        long_enough = self.duration is not None and seconds >= self.duration
        return long_enough and batches >= max(4, 2 * self.workers)

    def _is_a_quarter(self, batches: int) -> bool:
        return 0 < self.batches <= 4 * (batches + self.workers)


class Standing(NamedTuple):
    """A rank's, after its step. The job's is the greatest of each."""

    has_batch: float
    needs_more: float
    stall: float


class Step:
    """Takes no time. Each method returns its work: its nominal or compute time."""

    def compute(self, batch: Any, began: float) -> float:
        return 0.0

    def average(self) -> None:
        """With other ranks, even where this one had no batch."""

    def update(self) -> float:
        return 0.0


class EmulatedStep(Step):
    """Sleeps to a deadline, which the last sleep's overshoot brings forward."""

    def __init__(self, draw: Callable[[], float]) -> None:
        self._draw = draw
        self._overshoot = 0.0

    def compute(self, batch: Any, began: float) -> float:
        length = self._draw()
        deadline = began + length - self._overshoot
        time.sleep(max(deadline - clock(), 0))
        self._overshoot = min(clock() - deadline, length)
        return length


class Turn(NamedTuple):
    """`asked`, `usable` and `stepped` are seconds since the first batch was asked for."""

    epoch: int
    samples: int
    payload_bytes: int
    asked: float
    usable: float
    stepped: float
    work: float
    job_stall: float
    waited: float
    averaging: float
    ends_train: bool

    @property
    def stall(self) -> float:
        return self.usable - self.asked


@dataclass
class Timing:
    turns: list[Turn] = field(default_factory=list)
    warm_up: int | None = None
    """The turns before the period, unless it was too short to measure."""
    longest_pause: float = 0.0
    """From asking for a batch until its step was computed, after the first."""
    cpu_seconds_per_sample: float = 0.0
    peak_bytes: int = 0

    @property
    def period(self) -> list[Turn]:
        return self.turns[self.warm_up :] if self.warm_up else []

    @property
    def elapsed(self) -> float:
        return self.turns[-1].stepped - self.turns[self.warm_up - 1].stepped if self.warm_up else 0

    def pass_rates(self) -> tuple[float, float] | None:
        """Of the first epoch after its first batch, and of later ones, if both are long enough."""
        first = [turn for turn in self.turns if turn.epoch == self.turns[0].epoch]
        samples, later = _samples(first), _samples(self.turns[len(first) :])
        if not first or samples <= 4 * first[0].samples or 2 * later < samples:
            return None
        return (
            _samples(first[1:]) / (first[-1].stepped - first[0].stepped),
            later / (self.turns[-1].stepped - first[-1].stepped),
        )

    def series(self) -> tuple[float, list[int]]:
        """An interval, and the samples that became usable in each."""
        interval = 0.25
        while self.turns[-1].usable >= 256 * interval:
            interval *= 2
        counts = [0] * (int(self.turns[-1].usable / interval) + 1)
        for turn in self.turns:
            counts[int(turn.usable / interval)] += turn.samples
        return interval, counts


def _samples(turns: list[Turn]) -> int:
    return sum(turn.samples for turn in turns)


def time_loop(
    deliveries: Iterator[Delivery],
    plan: Plan,
    step: Step,
    meet: Callable[[Standing], Standing] = lambda own: own,
) -> Timing:
    """Asks for a batch and takes a step, until the plan or every rank's deliveries end."""
    timing = Timing()
    cpu_seconds, counted_from = process_tree.cpu_seconds(), 0
    with process_tree.MemoryWatch() as memory:
        for _ in _take_turns(deliveries, plan, step, meet, timing):
            # Work on the period's first batches precedes it, and work on those after its last makes
            # up for that. Where there are none after it, the count starts with the second train,
            # which leaves out only the loader's start, in which some compile.
            if timing.warm_up is None or plan.duration:
                cpu_seconds, counted_from = process_tree.cpu_seconds(), len(timing.turns)
        cpu_seconds = process_tree.cpu_seconds() - cpu_seconds
    timing.cpu_seconds_per_sample = cpu_seconds / max(_samples(timing.turns[counted_from:]), 1)
    timing.peak_bytes = memory.peak_bytes
    timing.warm_up = _period_start(plan, timing)
    return timing


def _period_start(plan: Plan, timing: Timing) -> int | None:
    """Where warm-up ended, or earlier if the batches ran out, and then past any that piled up."""
    turns = timing.turns
    ends = [count for count, turn in enumerate(turns, 1) if turn.ends_train]
    warm = (it for it in ends if plan.is_warm(it, turns[it - 1].stepped - turns[0].usable))
    for start in (timing.warm_up, next(warm, None)):
        if start and len(turns) - start >= 2 * plan.workers:
            return _past_backlog(turns, [start, *(it for it in ends if it > start)])
    return None


def _past_backlog(turns: list[Turn], bounds: list[int]) -> int:
    """The first of the trains' `bounds` after which the trainer waits as it does at the end.

    The batches before that were made before the period, and draining them is not throughput.
    """
    waits = [sum(it.job_stall for it in turns[a:b]) for a, b in itertools.pairwise(bounds)]
    if len(waits) < 4:
        return bounds[0]
    usual = statistics.median_low(waits[-max(len(waits) // 4, 3) :])
    if usual * len(waits) < _NOTABLE_WAIT * (turns[-1].stepped - turns[bounds[0] - 1].stepped):
        return bounds[0]
    return next(bound for bound, wait in zip(bounds, waits, strict=False) if 2 * wait >= usual)


def _take_turns(
    deliveries: Iterator[Delivery],
    plan: Plan,
    step: Step,
    meet: Callable[[Standing], Standing],
    timing: Timing,
) -> Iterator[None]:
    """Yields after the first burst, and as the period opens."""
    start = clock()
    in_epoch: Counter[int] = Counter()
    while True:
        asked = clock()
        delivery = next(deliveries, None)
        usable = clock()
        work = step.compute(delivery.batch, usable) if delivery else 0.0
        computed = clock()
        if timing.turns:
            timing.longest_pause = max(timing.longest_pause, computed - asked)
        needs_more = in_train = False
        if delivery:
            in_epoch[delivery.epoch] += 1
            in_train = in_epoch[delivery.epoch] % plan.workers > 0
            # An epoch may be shorter than a train.
            in_train &= in_epoch[delivery.epoch] != in_epoch.get(delivery.epoch - 1)
            needs_more = in_train or _needs_more(plan, timing, computed - start)
        job = meet(Standing(delivery is not None, needs_more, usable - asked))
        if not job.has_batch:
            return
        met = clock()
        step.average()
        averaged = clock()
        work += step.update()
        if delivery:
            times = (asked - start, usable - start, clock() - start)
            waits = (job.stall, met - computed, averaged - met)
            timing.turns.append(Turn(*delivery[:3], *times, work, *waits, not in_train))
            if len(timing.turns) == plan.workers:
                yield
        if job.needs_more:
            continue
        if timing.warm_up is not None:
            return
        timing.warm_up = len(timing.turns)
        yield


def _needs_more(plan: Plan, timing: Timing, now: float) -> bool:
    """Of warm-up, or once that is over, of the period. The turn under way counts."""
    turns = timing.turns
    batches = len(turns) + 1
    if timing.warm_up:
        return not plan.is_over(batches - timing.warm_up, now - turns[timing.warm_up - 1].stepped)
    if not (turns and plan.is_warm(batches, now - turns[0].usable)):
        return True
    if plan.must_measure(batches, now - turns[0].stepped - timing.longest_pause):
        return False
    return _may_be_draining(turns, plan.workers, now)


def _may_be_draining(turns: list[Turn], workers: int, now: float) -> bool:
    """The latest trains came faster than the loader is known to make them.

    Of any loader, only its rate since the start is known. After a pause, such as a model's first
    step, the trainer may be living off what was made meanwhile.
    """
    ends = [now, *(it.stepped for it in turns[-workers : -workers * _LATEST_TRAINS - 1 : -workers])]
    latest = statistics.median_low(later - earlier for later, earlier in itertools.pairwise(ends))
    return workers * now / (len(turns) + 1) > _DRAINING_RATIO * latest

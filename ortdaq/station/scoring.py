"""Takes a piece of the stream to logged results: windows, scores, verdicts, and what may be learnt from."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ortdaq.analysis.soundness import CLIPPED, FLAT
from ortdaq.analysis.verdicts import PASS, UNDECIDED
from ortdaq.station.judge import Judgement
from ortdaq.station.learner import Offer
from ortdaq.station.parts import Parts
from ortdaq.station.recorder import Recorder
from ortdaq.station.reservoir import Examples
from ortdaq.station.results import BAD_DATA, CALIBRATION, HELD_OUT, ORDINARY, TRAINING, Results, Tally
from ortdaq.station.sides import Sides
from ortdaq.station.standing import Standing
from ortdaq.station.timeline import Labels
from ortdaq.station.versions import Versions
from ortdaq.wires.arrays import Array
from ortdaq.wires.waveform import Waveform


class Scored(NamedTuple):
    results: Results
    examples: Examples
    judgement: Judgement
    offer: Offer | None


class Scoring:
    """`tally` sums up the held-out windows, or all if the station only scores; `later_tally` those after trust."""

    def __init__(self, parts: Parts, recorder: Recorder, versions: Versions, sides: Sides, labels: Labels) -> None:
        self._parts, self._recorder, self._versions = parts, recorder, versions
        self._sides, self._labels = sides, labels
        self.tally, self.later_tally = Tally(parts.job), Tally(parts.job)

    def score(self, block: Waveform, trusted_to: float, training_from: float) -> Scored:
        parts, sorter = self._parts, self._parts.sorter
        labels = partial(self._labels.of_windows, size=sorter.span)
        observed = sorter.observe(block, labels, partial(self._sides.values, block))
        examples, count = observed.examples, len(observed.examples)
        standing, scorer, baseline = self._versions.in_force
        state, scores = scorer.score(examples)
        baseline_score = np.full(count, np.nan, np.float32)
        if baseline:
            baseline_score = (scores if standing.version == standing.baseline else baseline.score(examples)[1]).score
        judgement = parts.judge.judge(observed, state, scores, baseline_score, standing)

        is_trusted = (examples.sample + sorter.span <= trusted_to) & (standing.baseline < 0)
        is_open = examples.sample >= max(training_from, self._versions.latest.standing.trusted_from)
        role = sorter.roles(examples, is_open & self._may_be_learnt(judgement, standing, is_trusted))
        if count and self._versions.wants_calibration(standing):
            normal = np.flatnonzero(is_open & (judgement.verdict == UNDECIDED) & np.isfinite(scores.score))
            role[normal[: self._versions.calibrate(scores.score[normal])]] = CALIBRATION
        results = Results(
            *(examples.sample, observed.time, np.full(count, standing.version, np.int64), state, role, examples.labels),
            **vars(scores),
            verdict=judgement.verdict,
            limit=np.full(count, judgement.limit, np.float32),
            baseline_score=baseline_score,
            conditions=examples.conditions,
        )
        if not count:
            return Scored(results, examples, judgement, None)

        under = np.full(count, standing.number)
        self._recorder.add_results(
            results, examples, cause=judgement.cause, standing=under, side_samples=observed.side_samples
        )
        self._recorder.counts.update(windows=count, bad_windows=int((state == BAD_DATA).sum()))
        (self.later_tally if parts.learner else self.tally).add(scores, examples.labels, ~is_trusted)
        used = (role == TRAINING) | (role == HELD_OUT)
        return Scored(
            results, examples, judgement, Offer(examples[used], role[used] == HELD_OUT) if used.any() else None
        )

    def _may_be_learnt(self, judgement: Judgement, standing: Standing, is_trusted: Array) -> Array:
        """Once a score has a limit, only what passes is learnt. What breaks an ordinary limit is never normal."""
        settings = self._parts.settings
        is_later = settings.keeps_learning and min(standing.baseline, self._versions.latest.standing.baseline) >= 0
        wanted = is_trusted | (is_later & ((judgement.verdict == PASS) | (not settings.alarm.limits_score)))
        unfit = (FLAT, CLIPPED, ORDINARY) if self._parts.job.task == "anomaly" else (FLAT, CLIPPED)
        return np.asarray(wanted & ~np.isin(judgement.cause, unfit))

    def judge_held_out(self) -> None:
        if self._parts.learner:
            for some in self._parts.learner.held_out.in_batches(8):
                self.tally.add(self._versions.in_force.scorer.score(some)[1], some.labels)

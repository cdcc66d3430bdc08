"""Words the results that differ, so that one cause gives one finding."""

from collections import Counter
from dataclasses import dataclass

from ortdaq.audit.findings import MOST_FINDINGS, Lines

_MOST_STREAKS = 100 * MOST_FINDINGS
_MOST_PLACES = 5  # a version whose outputs differ in more places is named in place of them


@dataclass
class _Streak:
    """Results in a row, of one version."""

    version: int
    rows: range
    samples: range
    columns: dict[str, None]
    first_text: str

    def __str__(self) -> str:
        if len(self.rows) == 1:
            return f"result {self.rows.start} (sample {self.samples.start}, version {self.version}): {self.first_text}"
        return (
            f"results {self.rows.start} to {self.rows[-1]} (samples {self.samples.start} to {self.samples.stop - 1}, "
            f"version {self.version}) differ in {', '.join(self.columns)}; in the first, {self.first_text}"
        )


class Streaks:
    """`scored` and `misscored` count each version's checked results, and those where the model gives other numbers."""

    def __init__(self, lines: Lines, span: int) -> None:
        self._lines, self._span = lines, span
        self._streaks: list[_Streak] = []
        self.scored: Counter[int] = Counter()
        self.misscored: Counter[int] = Counter()

    def add(self, row: int, sample: int, version: int, texts: dict[str, str]) -> None:
        """`texts` has what is wrong with each column."""
        last = self._streaks[-1] if self._streaks else None
        if last and last.version == version and last.rows.stop == row:
            last.rows, last.samples = range(last.rows.start, row + 1), range(last.samples.start, sample + self._span)
            last.columns |= dict.fromkeys(texts)
            return
        if len(self._streaks) >= _MOST_STREAKS:
            self.finish()
        places = range(row, row + 1), range(sample, sample + self._span)
        self._streaks.append(_Streak(version, *places, dict.fromkeys(texts), "; ".join(texts.values())))

    def finish(self) -> None:
        told, scattered = set(), Counter(one.version for one in self._streaks if "values" in one.columns)
        for streak in self._streaks:
            version, wrong, scored = streak.version, self.misscored[streak.version], self.scored[streak.version]
            is_wholesale = wrong > max(scored / 4, 1) or scattered[version] > _MOST_PLACES
            if not (is_wholesale and {"values", "score"} & set(streak.columns)):
                self._lines.add(str(streak))
            elif version not in told:
                told.add(version)
                self._lines.add(
                    f"the weights of version {version} do not give {wrong} of the {scored} scores checked, so they "
                    f"or the samples have changed: {streak}"
                )
        self._streaks = []

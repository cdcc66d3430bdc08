"""The verdicts on a window or a unit. Error is 0, so that an empty output in LabVIEW never reads as a pass."""

VERDICTS = ("error", "pass", "marginal", "fail", "outside the trained range", "undecided")
ERROR, PASS, MARGINAL, FAIL, OUTSIDE, UNDECIDED = range(len(VERDICTS))

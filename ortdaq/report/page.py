"""The frame of a report: one file, which runs no script and asks the network for nothing."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from importlib import resources

from ortdaq.report.markup import Html, badge, count, joined, note, pairs, percent, tag

OPENING = '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="ortdaq">'


def page(title: str, body: Iterable[str]) -> str:
    style = resources.files("ortdaq.report").joinpath("style.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    head = [
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Html(style)),
    ]
    return f"{OPENING}{joined(head)}</head>\n{tag('body', *body)}</html>\n"


def header(kind: str, name: str, facts: Iterable[tuple[str, str]]) -> Html:
    return tag("header", tag("p", kind, css="kind"), tag("h1", name), pairs(facts, "facts"))


def banner(verdict: str, headline: str, *sentences: str) -> Html:
    lines = (tag("p", sentence) for sentence in sentences if sentence)
    return tag("div", tag("strong", headline), tag("div", *lines), css=f"banner {verdict.split()[0]}", id="outcome")


def tiles(items: Iterable[tuple[str, str, str]]) -> Html:
    """Each has a name, a figure, and a few words on it."""
    each = (tag("div", tag("dt", name), tag("dd", value), note(words)) for name, value, words in items)
    return tag("div", *each, css="tiles")


def verdict_counts(counts: Mapping[str, int]) -> Html:
    total = sum(counts.values())
    each = (tag("span", badge(name), f" {count(n)} ({percent(n, total)})") for name, n in counts.items() if n)
    return tag("p", *each, css="counts", id="verdicts")

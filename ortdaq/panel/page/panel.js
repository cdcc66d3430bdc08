// Asks for a frame, shows it, and only then asks for the next. So a slow browser gets fewer frames, and no queue forms.

import { credentials, disableControls, showControls } from "./controls.js";
import { showPlots } from "./plots.js";
import { showLamp, showReadouts } from "./readouts.js";
import { $, count, duration, list, write } from "./texts.js";

const FRAME_MS = 125, RETRY_MS = 1000, PATIENCE_MS = 3000;
const wanted = {}; // the query: what the user has picked
let answered = null;

function showPickers({ station: { channels, units, spans, dt }, channel }) {
  const names = channels.map((name, index) => (units[index] ? `${name}, ${units[index]}` : name));
  list($("#channel"), names, (name, index) => new Option(name, index, false, index === channel));
  spans.forEach((span, index) => write($("#time-base").children[index], dt ? duration(span * dt) : count(span)));
}

$("#channel").onchange = (event) => (wanted.channel = event.target.value);
for (const [keys, name] of [[$("#time-base"), "time_base"], [$("#whole-run"), "whole_run"]]) {
  for (const key of keys.children) {
    key.onclick = () => {
      wanted[name] = key.value;
      for (const other of keys.children) other.setAttribute("aria-pressed", other === key);
    };
  }
}

function showLost() {
  const since = answered ? `since ${answered.toLocaleString()}` : "yet";
  showLamp({ colour: "off", word: "no link", reason: `the station has not answered ${since}` }, "no link");
  disableControls();
}

async function nextFrame() {
  const options = { headers: credentials(), signal: AbortSignal.timeout(PATIENCE_MS) };
  const reply = await fetch(`frame?${new URLSearchParams(wanted)}`, options);
  return reply.ok ? reply.json() : null;
}

async function refresh() {
  const frame = await nextFrame().catch(() => null);
  if (!frame) return false;
  if ((wanted.panel ??= frame.panel) !== frame.panel) location.reload();
  answered = new Date();
  for (const show of [showPickers, showControls, showReadouts]) show(frame);
  if (!document.hidden) showPlots(frame);
  return true;
}

async function keepRefreshing() {
  const started = performance.now();
  let isLinked = false;
  try {
    isLinked = await refresh();
  } finally {
    if (!isLinked) showLost();
    setTimeout(keepRefreshing, Math.max(20, (isLinked ? FRAME_MS : RETRY_MS) - (performance.now() - started)));
  }
}

// A browser puts a hidden tab to sleep, and its lamp may be old when it is shown again.
document.onvisibilitychange = () => new Date() - answered > PATIENCE_MS && showLost();
keepRefreshing();

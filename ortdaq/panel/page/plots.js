// The four plots. A trace is a band from each column's lowest value to its highest, so one sample is enough to show.

import { $, clock, count, duration, element, figure, list, prefixed, short, write } from "./texts.js";

const style = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const RIBBON_PIXELS = 7;

function unpacked(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Float64Array(bytes.buffer);
}

const band = (columns, row, colour) => ({ low: unpacked(columns.low[row]), high: unpacked(columns.high[row]), colour });
const level = (values, colour) => ({ low: values, high: values, colour, dashed: true });

function extent(traces) {
  const values = traces.flatMap(({ low, high }) => [...low, ...high]).filter(Number.isFinite);
  return values.length ? [Math.min(...values), Math.max(...values)] : null;
}

// A round range, which stays as it was while that fits, so that the axis does not jitter.
function steadyRange([low, high], before) {
  if (before && low >= before[0] && high <= before[1] && high - low > 0.35 * (before[1] - before[0])) return before;
  const margin = 0.08 * (high - low) || 0.1 * Math.abs(high) || 1;
  return [low - margin, high + margin];
}

// Ticks for an axis whose values are logarithms: decades, with 2 and 5 between them where there is room.
function decades(low, high) {
  const steps = high - low > 2.5 ? [1] : high - low > 1 ? [1, 2, 5] : [1, 1.5, 2, 3, 5, 7];
  const ticks = [];
  for (let decade = Math.floor(low); decade <= high; decade += Math.ceil((high - low) / 7)) {
    ticks.push(...steps.map((step) => decade + Math.log10(step)));
  }
  return ticks.filter((tick) => tick >= low && tick <= high);
}

function evenTicks(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.min(50, Math.floor(high / step) - first + 1) }, (_, i) => (first + i) * step);
}

const tick = (value) => (value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e9) ? Number(value.toPrecision(6)).toExponential() : short(value, 11));

class Plot {
  // `show` takes: traces; x0, dx and xRange; xText and yText; and optionally yRange, isLog, ribbon and xSteps.
  constructor(id) {
    [this.screen, this.readout, this.legend] = [".screen", "output", ".legend"].map((part) => $(`#${id} ${part}`));
    this.view = { traces: [], xRange: [0, 1], yRange: [0, 1], xText: tick };
    const lines = { stroke: style("grid"), width: 1 };
    const axis = { stroke: style("faint"), font: `11px ${style("digits")}`, grid: lines, ticks: { ...lines, size: 4 } };
    const options = {
      width: 100, height: 100, padding: [12, 26, 0, 0], legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      scales: { x: { time: false, range: () => this.view.xRange }, y: { range: () => this.view.yRange } },
      series: [{}, { paths: () => null, points: { show: false } }],
      axes: [
        { ...axis, size: 28, space: 76, values: (_, ticks) => ticks.map(this.view.xText),
          splits: (plot, _, low, high, step) => evenTicks(low, high, this.view.xSteps?.find((one) => one >= step) ?? step) },
        { ...axis, size: (_, texts) => 16 + 7 * Math.max(5, ...(texts ?? []).map((text) => text.length)),
          splits: (plot, _, low, high, step) => (this.view.isLog ? decades(low, high) : evenTicks(low, high, step)),
          values: (_, ticks) => ticks.map((value) => tick(this.view.isLog ? 10 ** value : value)) },
      ],
      hooks: { draw: [(plot) => this.draw(plot)], setCursor: [(plot) => this.read(plot)] },
    };
    this.plot = new uPlot(options, [[0, 1], [0, 1]], this.screen);
    const resize = () => this.plot.setSize({ width: this.screen.clientWidth, height: this.screen.clientHeight });
    new ResizeObserver(resize).observe(this.screen);
  }

  show(view, noteIfEmpty) {
    let found = extent(view.traces);
    if (found || view.ribbon?.length) delete this.screen.dataset.note;
    else this.screen.dataset.note = noteIfEmpty;
    view.isLog &&= found?.[0] > 0 && found[1] > 3 * found[0];
    if (view.isLog) found = found.map(Math.log10);
    view.yRange ??= found ? steadyRange(found, view.isLog === this.view.isLog && this.view.yRange) : [0, 1];
    this.view = view;
    this.plot.setData([view.xRange, view.yRange]);
  }

  draw(plot) {
    const { ctx, bbox } = plot, { traces, x0, dx, isLog, ribbon } = this.view, ratio = devicePixelRatio;
    const x = (column) => plot.valToPos(x0 + column * dx, "x", true);
    const y = (value) => plot.valToPos(isLog ? Math.log10(value) : value, "y", true);
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left - ratio, bbox.top, bbox.width + 2 * ratio, bbox.height);
    ctx.clip();
    ctx.lineJoin = ctx.lineCap = "round";
    ribbon?.forEach((colour, column) => {
      ctx.fillStyle = colour ?? "transparent";
      const [left, height] = [Math.floor(x(column)), RIBBON_PIXELS * ratio];
      ctx.fillRect(left, bbox.top + bbox.height - height, Math.ceil(x(column + 1)) - left, height);
    });
    for (const { low, high, colour, dashed } of traces) {
      ctx.strokeStyle = ctx.fillStyle = colour;
      ctx.lineWidth = (dashed ? 1.5 : 1.1) * ratio;
      ctx.setLineDash(dashed ? [6 * ratio, 5 * ratio] : []);
      ctx.beginPath();
      for (let first = 0, end; first < high.length; first = end + 1) {
        for (end = first; Number.isFinite(high[end]); end++);
        if (end === first) continue;
        ctx.moveTo(x(first) - 0.5, y(high[first]));
        for (let column = first; column < end; column++) ctx.lineTo(x(column), y(high[column]));
        if (low !== high) for (let column = end - 1; column >= first; column--) ctx.lineTo(x(column), y(low[column]));
      }
      ctx.stroke();
      ctx.globalAlpha = 0.4;
      if (low !== high) ctx.fill();
      ctx.globalAlpha = 1;
    }
    ctx.restore();
  }

  read(plot) {
    const { traces: [trace], x0, dx, xText, yText } = this.view;
    const column = plot.cursor.left < 0 ? NaN : Math.round((plot.posToVal(plot.cursor.left, "x") - x0) / dx);
    const [low, high] = [trace?.low[column], trace?.high[column]];
    const peak = Math.abs(low) > Math.abs(high) ? low : high;
    write(this.readout, Number.isFinite(peak) ? `${xText(x0 + column * dx)}  ${yText(peak)}` : "");
  }
}

const [waveform, spectrum, score, loss] = ["waveform", "spectrum", "score", "loss"].map((id) => new Plot(id));

function showWaveform({ station: { dt, spans, units }, waveform: columns, channel, time_base }) {
  const step = dt ?? 1;
  waveform.show({
    traces: [band(columns, 0, style("waveform"))],
    x0: (columns.start + (columns.width + 1) / 2) * step, dx: columns.width * step, xRange: [-spans[time_base] * step, 0],
    xText: dt ? duration : count, yText: (value) => `${figure(value)} ${units[channel]}`,
  }, "No samples to show");
}

function showSpectrum({ station: { dt, units }, spectrum: { size, decibels }, channel }) {
  const values = unpacked(dt ? decibels : ""), dx = 1 / (size * dt);
  write(spectrum.legend, dt && size ? `dB re 1 ${units[channel]} peak, ${prefixed(dx, "Hz")} bins` : "");
  spectrum.show({
    traces: [{ low: values, high: values, colour: style("spectrum") }],
    x0: 0, dx, xRange: [0, 0.5 / (dt ?? 1)], xText: (value) => prefixed(value, "Hz"), yText: (value) => `${value.toFixed(1)} dB`,
  }, dt ? "Too few sound samples in a row" : "A spectrum needs a sample rate");
}

function showScore({ station: { dt, task, judges, verdicts }, scores, bound }) {
  const [own, baseline] = [band(scores, 0, style("score")), band(scores, 1, style("baseline"))];
  const limit = level(unpacked(scores.high[2]), style("fail"));
  const others = { limit: [limit, "fail"], "baseline's score": [baseline] };
  if (bound !== null) others["its bound"] = [level(own.high.map(() => bound), style("baseline"))];
  const shown = Object.entries(others).filter(([, [trace]]) => extent([trace]));
  const meaning = { classify: "probability of the likeliest class", anomaly: "reconstruction error", regress: "RMS error" };
  list(score.legend, [meaning[task], ...shown.map(([name]) => name)], (name, index) => {
    const made = element(index ? "i" : "span", index ? `${others[name][0].dashed ? "╌" : "─"} ${name}` : name);
    if (others[name]?.[1]) made.dataset.colour = others[name][1];
    return made;
  });
  const colours = verdicts.map(style), [x0, dx] = [scores.start * (dt ?? 1), scores.width * (dt ?? 1)];
  const span = Math.max(own.high.length, 100) * dx;
  score.show({
    traces: [own, ...shown.map(([, [trace]]) => trace)], x0, dx, xRange: [x0, x0 + span],
    ribbon: judges ? Array.from(unpacked(scores.high[3]), (gravity) => colours[gravity]) : null,
    isLog: task !== "classify", yRange: task === "classify" ? [0, 1.02] : null,
    xSteps: dt && span > 120 ? [30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 172800, 864000] : null,
    xText: !dt ? count : x0 + span > 120 && span > 10 ? clock : (seconds) => `${short(seconds, 7)} s`, yText: figure,
  }, "No window has been scored yet");
}

function showLoss({ station, losses }) {
  const trace = band(losses, 0, style("loss")), { start, width } = losses;
  loss.show({
    traces: [trace], x0: start, dx: width, xRange: [start, start + Math.max(trace.high.length, 20) * width],
    isLog: true, xText: count, yText: figure,
  }, station.trains ? "No training step yet" : "This station only scores");
}

export function showPlots(frame) {
  for (const show of [showWaveform, showSpectrum, showScore, showLoss]) show(frame);
}

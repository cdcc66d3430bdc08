// One plot, with uPlot's axes. A trace is a band from each column's lowest value to its highest, so one sample is enough to show.

import { $, short, write } from "./texts.js";

const styles = {};
export const style = (name) => (styles[name] ??= getComputedStyle(document.documentElement).getPropertyValue(`--${name}`));
const RIBBON_PIXELS = 7;

export function extent(traces) {
  let [least, most] = [Infinity, -Infinity];
  for (const values of traces.flatMap(({ low, high }) => [low, high])) {
    for (const value of values) if (Number.isFinite(value)) [least, most] = [Math.min(least, value), Math.max(most, value)];
  }
  return least <= most ? [least, most] : null;
}

// A round range, which stays as it was while that fits, so that the axis does not jitter.
function steadyRange([low, high], before) {
  if (before && low >= before[0] && high <= before[1] && high - low > 0.35 * (before[1] - before[0])) return before;
  const margin = 0.08 * (high - low) || 0.1 * Math.abs(high) || 1;
  return [low - margin, high + margin];
}

// Ticks for an axis whose values are logarithms: decades, with 2 and 5 between them where there is room.
function decades(low, high, pixels) {
  const each = pixels / (high - low), steps = each < 70 ? [1] : each < 160 ? [1, 2, 5] : [1, 1.5, 2, 3, 5, 7];
  const ticks = [];
  for (let decade = Math.floor(low); decade <= high; decade += Math.ceil(22 / each)) {
    ticks.push(...steps.map((step) => decade + Math.log10(step)));
  }
  return ticks.filter((tick) => tick >= low && tick <= high);
}

function evenTicks(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.min(50, Math.floor(high / step) - first + 1) }, (_, i) => (first + i) * step);
}

const tick = (value) => (value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e9) ? Number(value.toPrecision(6)).toExponential() : short(value, 11));

function drawOutline(ctx, { low, high, dashed }, x, y, ratio) {
  ctx.lineWidth = 1.4 * ratio;
  ctx.setLineDash(dashed ? [6 * ratio, 5 * ratio] : []);
  ctx.beginPath();
  for (let first = 0, end; first < high.length; first = end + 1) {
    for (end = first; Number.isFinite(high[end]); end++);
    if (end === first) continue;
    ctx.moveTo(x(first) - 0.5, y(high[first])); // so that a lone column is a dot
    for (let column = first; column < end; column++) ctx.lineTo(x(column), y(high[column]));
    if (low !== high) for (let column = end - 1; column >= first; column--) ctx.lineTo(x(column), y(low[column]));
  }
  ctx.stroke();
  if (low !== high) ctx.fill();
}

// Where columns are about a pixel wide, bars cost a PC with no graphics card far less than a jagged outline.
function drawBars(ctx, { low, high }, x, y, ratio) {
  const width = Math.max(Math.round(ratio), Math.ceil(x(1) - x(0)));
  for (let column = 0; column < high.length; column++) {
    if (!Number.isFinite(high[column] - low[column])) continue;
    const before = Number.isFinite(high[column - 1] - low[column - 1]) ? column - 1 : column; // it reaches to that one
    const top = Math.floor(y(Math.max(high[column], low[before])));
    const bottom = Math.ceil(y(Math.min(low[column], high[before])));
    ctx.fillRect(Math.floor(x(column)), top, width, Math.max(bottom - top, ratio));
  }
}

// The gravest colour goes on last, for columns may share a pixel.
function drawRibbon(ctx, { gravities, colours }, x, bottom, height) {
  colours.forEach((colour, gravity) => {
    ctx.fillStyle = colour;
    gravities.forEach((found, column) => {
      if (found !== gravity) return;
      const left = Math.floor(x(column));
      ctx.fillRect(left, bottom - height, Math.ceil(x(column + 1)) - left, height);
    });
  });
}

export class Plot {
  // `show` takes: traces; x0, dx and xRange; xText and yText; and optionally yRange, isLog, ribbon, xSteps and subject.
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
          splits: (plot, _, low, high, step) => (this.view.isLog ? decades(low, high, Math.max(plot.height - 40, 40)) : evenTicks(low, high, step)),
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
    if (found || view.ribbon?.gravities.length) delete this.screen.dataset.note;
    else this.screen.dataset.note = noteIfEmpty;
    view.isLog &&= found?.[0] > 0 && found[1] > 3 * found[0];
    if (view.isLog) found = found.map(Math.log10);
    const isSame = view.isLog === this.view.isLog && view.subject === this.view.subject;
    view.yRange ??= found ? steadyRange(found, isSame && this.view.yRange) : [0, 1];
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
    if (ribbon) drawRibbon(ctx, ribbon, x, bbox.top + bbox.height, RIBBON_PIXELS * ratio);
    for (const trace of traces) { // the last lies on top
      ctx.strokeStyle = ctx.fillStyle = trace.colour;
      (trace.dashed || x(1) - x(0) > 1.25 * ratio ? drawOutline : drawBars)(ctx, trace, x, y, ratio);
    }
    ctx.restore();
  }

  read(plot) {
    const { traces, x0, dx, xText, yText } = this.view, trace = traces.filter(({ dashed }) => !dashed).at(-1);
    const column = plot.cursor.left < 0 ? NaN : Math.round((plot.posToVal(plot.cursor.left, "x") - x0) / dx);
    const [low, high] = [trace?.low[column], trace?.high[column]];
    const peak = Math.abs(low) > Math.abs(high) ? low : high;
    write(this.readout, Number.isFinite(peak) ? `${xText(x0 + column * dx)}  ${yText(peak)}` : "");
  }
}

// Charts over time, drawn by Plotly.

import { selectFocusArm, sumValues } from "./answer.js";
import { getElement, html } from "./dom.js";
import { SECONDS_PER_UNIT } from "./format.js";
import { assignColours, getOwnValue, renderArmName } from "./results.js";
import { describeChange } from "./settings.js";

const MAX_CHART_ARMS = 10;
const MAX_OUTCOME_POINTS = 16; // periods are merged, since short ones are noisy
const OTHER_ARMS = { name: "other arms", colour: "#98a1ae" };
const CONFIG = { displayModeBar: false, responsive: true };

let plotlyLoaded;

/** The library is large, so it loads only when a chart is first needed. */
function loadPlotly() {
  plotlyLoaded ??= new Promise((resolve, reject) => {
    document.head.append(html.script({ src: "plotly.min.js", onload: resolve, onerror: reject }));
  });
  return plotlyLoaded;
}

/** Plotly reads a subset of HTML in labels. */
const escapeLabel = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const toDate = (seconds) => new Date(1000 * seconds);

/** The series to draw: the most played arms, and one for all others together. */
function listSeries(summary) {
  const colours = assignColours(summary);
  const keyArms = [summary.baseline_arm, summary.winner].filter((arm) => arm !== null).map(String);
  const mostPlayed = summary.estimates
    .toSorted((a, b) => b.plays - a.plays)
    .map(({ arm }) => `${arm}`);
  const shown = new Set([...new Set([...keyArms, ...mostPlayed])].slice(0, MAX_CHART_ARMS));
  const series = [...colours]
    .filter(([name]) => shown.has(name))
    .map(([name, colour]) => ({
      name,
      colour,
      isArm: true,
      select: (values) => getOwnValue(values, name) ?? 0,
    }));
  const sumOthers = (values) =>
    sumValues(Object.entries(values).map(([name, value]) => (shown.has(name) ? 0 : value)));
  return colours.size > shown.size ? [...series, { ...OTHER_ARMS, select: sumOthers }] : series;
}

function createTrace({ name, colour }, x, y, options) {
  return {
    x,
    y,
    name: escapeLabel(name),
    mode: x.length > 1 ? "lines" : "markers",
    line: { color: colour, width: 2 },
    ...options,
  };
}

function buildLiftChart(summary, series) {
  const timeline = summary.timeline.filter(({ control }) => control === summary.baseline_arm);
  const x = timeline.map(({ time }) => toDate(time));
  const focusArm = selectFocusArm(summary);
  const isRelative = Object.values(summary.lifts).some(({ relative }) => Number.isFinite(relative));
  const [valueField, intervalField] = isRelative
    ? ["relative", "relative_interval"]
    : ["difference", "interval"];
  const traces = series
    .filter(({ name, isArm }) => isArm && getOwnValue(summary.lifts, name))
    .flatMap((entry) => {
      const lifts = timeline.map((point) => getOwnValue(point.lifts, entry.name));
      const line = createTrace(
        entry,
        x,
        lifts.map((lift) => lift?.[valueField] ?? null),
      );
      if (entry.name !== `${focusArm}`) return [line];
      const points = x
        .map((date, index) => [date, lifts[index]?.[intervalField]])
        .filter(([, ends]) => ends?.every(Number.isFinite));
      const outline = [
        ...points.map(([date, [low]]) => [date, low]),
        ...points.toReversed().map(([date, [, high]]) => [date, high]),
      ];
      const style = {
        fill: "toself",
        fillcolor: entry.colour,
        opacity: 0.2,
        mode: "none",
        hoverinfo: "skip",
      };
      return [
        { x: outline.map(([date]) => date), y: outline.map(([, end]) => end), ...style },
        line,
      ];
    });
  // Early intervals are very wide, so the axis fits the last two thirds of the time.
  const from = x[Math.floor(x.length / 3)];
  const values = traces.flatMap((trace) =>
    trace.y.filter((value, index) => value !== null && trace.x[index] >= from),
  );
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const margin = 0.15 * (high - low) || 1;
  const tickformat = isRelative || summary.binary ? "+.3~%" : "+,.4~r";
  return { traces, yaxis: { tickformat, range: [low - margin, high + margin], zerolinewidth: 2 } };
}

function buildOutcomeChart({ outcomes: { start, period, counts, totals }, binary }, series) {
  const step = Math.ceil(counts.length / MAX_OUTCOME_POINTS);
  const firstIndices = [...counts.keys()].filter((index) => index % step === 0);
  const x = firstIndices.map((first) =>
    toDate(start + ((first + Math.min(first + step, counts.length)) / 2) * period),
  );
  const traces = series.map((entry) => {
    const sumPeriods = (periods, first) =>
      sumValues(periods.slice(first, first + step).map(entry.select));
    const y = firstIndices.map((first) =>
      sumPeriods(counts, first) ? sumPeriods(totals, first) / sumPeriods(counts, first) : null,
    );
    return createTrace(entry, x, y, { mode: "lines+markers", marker: { size: 4 } });
  });
  return { traces, yaxis: { tickformat: binary ? ".3~%" : ",.6~r" } };
}

/** Stacked steps. `getHeight(count, total, seconds)` gives a series' value in one period. */
function buildStackedTraces(
  { traffic: { start, period, counts }, time, status },
  series,
  getHeight,
) {
  const edges = [...counts, {}].map((_, index) => Math.min(start + index * period, time));
  // A live experiment is drawn up to the present, so that a stop in traffic shows.
  const isLive = ["running", "paused"].includes(status);
  const end = isLive ? time : edges.at(-1);
  return series.map((entry) => {
    const heights = counts.map((values, index) => {
      const seconds = Math.max(edges[index + 1] - edges[index], period / 4);
      return getHeight(entry.select(values), sumValues(values), seconds);
    });
    const hasStopped = end > edges.at(-1);
    const x = [...edges, ...(hasStopped ? [end] : [])].map(toDate);
    const y = [...heights, ...(hasStopped ? [0, 0] : heights.slice(-1))];
    return createTrace(entry, x, y, {
      stackgroup: "arms",
      fillcolor: entry.colour,
      line: { width: 0, shape: "hv", color: entry.colour },
    });
  });
}

function selectVolumeUnit({ traffic: { period, counts } }) {
  const peakRate = Math.max(0, ...counts.map(sumValues)) / period;
  return Object.entries(SECONDS_PER_UNIT).find(
    ([unit, length]) => peakRate * length >= 10 || unit === "day",
  );
}

function buildVolumeChart(summary, series) {
  const [, unitSeconds] = selectVolumeUnit(summary);
  const traces = buildStackedTraces(
    summary,
    series,
    (count, _, seconds) => (unitSeconds * count) / seconds,
  );
  return { traces, yaxis: { tickformat: ",.3~r", rangemode: "tozero" } };
}

function buildAllocationChart(summary, series) {
  const traces = buildStackedTraces(summary, series, (count, total) => count / (total || 1));
  return { traces, yaxis: { tickformat: ".0%", range: [0, 1] } };
}

function listCharts(summary) {
  const hasLifts = summary.timeline.some(({ lifts }) => Object.keys(lifts).length);
  return [
    hasLifts && ["lift", "Lift over the control, with the leading arm's interval", buildLiftChart],
    summary.settled > 0 && [
      "outcome",
      `${summary.binary ? "Rate" : "Mean outcome"} in each period`,
      buildOutcomeChart,
    ],
    ["volume", `Decisions per ${selectVolumeUnit(summary)[0]}`, buildVolumeChart],
    ["allocation", "Share of traffic", buildAllocationChart],
  ].filter(Boolean);
}

export function renderCharts(summary) {
  const renderFigure = ([id, title]) =>
    html.figure(
      { "data-key": id },
      html.figcaption({ id: `${id}-caption` }, title),
      html.div({
        id: `${id}-chart`,
        class: "chart",
        role: "img",
        "aria-labelledby": `${id}-caption`,
        "data-static": true,
      }),
    );
  return [
    html.p(
      { class: "legend" },
      listSeries(summary).map(({ name, colour }) => renderArmName(name, colour)),
    ),
    html.div({ class: "columns" }, listCharts(summary).map(renderFigure)),
  ];
}

/** Draw into the elements of `renderCharts`. */
export async function drawCharts(summary) {
  try {
    await loadPlotly();
  } catch {
    plotlyLoaded = undefined; // the next refresh retries
    return;
  }
  const series = listSeries(summary);
  const changes = summary.history.filter(
    ({ action }) => !["created", "keys_deleted"].includes(action),
  );
  for (const [id, , buildChart] of listCharts(summary)) {
    const element = getElement(`${id}-chart`);
    if (!element) return;
    const { color, borderColor, outlineColor } = getComputedStyle(element);
    const { traces, yaxis } = buildChart(summary, series);
    const axis = {
      gridcolor: borderColor,
      zerolinecolor: color,
      automargin: true,
      fixedrange: true,
    };
    const markerLine = { color, width: 1, dash: "dot" };
    const layout = {
      xaxis: { ...axis, type: "date", showgrid: false, nticks: 6, tickangle: 0 },
      yaxis: { ...axis, ...yaxis },
      shapes: changes.map(({ time }) => ({
        type: "line",
        x0: toDate(time),
        x1: toDate(time),
        yref: "paper",
        y0: 0,
        y1: 1,
        line: markerLine,
      })),
      annotations: changes.map((change) => ({
        x: toDate(change.time),
        yref: "paper",
        y: 1,
        yanchor: "bottom",
        showarrow: false,
        text: "▾",
        hovertext: escapeLabel(describeChange(change)),
      })),
      margin: { l: 8, r: 16, t: 18, b: 8 },
      font: { color, family: "system-ui, sans-serif", size: 12 },
      hovermode: "x unified",
      hoverlabel: { bgcolor: outlineColor, namelength: 30 },
      showlegend: false,
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
    };
    await Plotly.react(element, traces, layout, CONFIG);
  }
}

// Tables of each arm's mean and lift, for the main metric, other metrics and segments.

import { renderBadge, renderTable } from "./components.js";
import { html } from "./dom.js";
import {
  MISSING,
  createMetricFormat,
  formatCount,
  formatInterval,
  formatPercent,
  formatRelativeLift,
} from "./format.js";

const PALETTE = [
  "#3d7fd1",
  "#e08a00",
  "#14a37f",
  "#c765a4",
  "#8a6fe0",
  "#d5541c",
  "#3fb1d6",
  "#9a9a22",
  "#a06a58",
  "#e0607e",
];
const GOLDEN_ANGLE = 137.508;

/** Map each arm to a colour by the order of creation, which adding and removing arms keeps. */
export function assignColours({ all_arms: arms }) {
  const getColour = (index) =>
    PALETTE[index] ?? `hsl(${Math.round(index * GOLDEN_ANGLE) % 360}, 50%, 52%)`;
  return new Map(arms.map((arm, index) => [arm, getColour(index)]));
}

export function renderArmName(arm, colour) {
  return html.span(
    { class: "arm" },
    html.span({ class: "swatch", style: { background: colour } }),
    html.bdi(null, `${arm}`),
  );
}

export const getOwnValue = (values, name) =>
  name !== null && Object.hasOwn(values, name) ? values[name] : undefined;

/** A lift as {value, interval, format}: relative if `isRelative`, and otherwise the difference. */
export function selectLiftScale(lift, metricFormat, isRelative = Number.isFinite(lift.relative)) {
  return isRelative
    ? { value: lift.relative, interval: lift.relative_interval, format: formatRelativeLift }
    : { value: lift.difference, interval: lift.interval, format: metricFormat.formatDifference };
}

function renderEstimate(text, intervalText, tone) {
  return [
    html.span({ class: `value ${tone ?? ""}` }, text),
    html.span({ class: "note interval" }, intervalText),
  ];
}

/** The interval of a difference on an axis from -limit to limit, with a line at zero. */
function renderIntervalBar({ difference, interval }, limit, tone) {
  if (!Number.isFinite(difference)) return null;
  const toOffset = (value) => 50 + 50 * Math.max(-1, Math.min(1, value / limit));
  const [low, high] = [interval?.[0] ?? -Infinity, interval?.[1] ?? Infinity].map(toOffset);
  return html.div(
    { class: `bar ${tone ?? ""}`, "aria-hidden": "true" },
    html.span({ class: "range", style: { left: `${low}%`, right: `${100 - high}%` } }),
    html.span({ class: "point", style: { left: `${toOffset(difference)}%` } }),
  );
}

/**
 * `result` has `estimates`, `lifts` and optionally `winner`, `harmed_arms`, `guardrail` and
 * `probabilities`. `summary` supplies the control and the removed arms.
 */
export function renderResultTable(label, result, summary, isRate) {
  const metricFormat = createMetricFormat(result.estimates, isRate);
  const colours = assignColours(summary);
  const matchesArm = (arm, other) =>
    other !== null && other !== undefined && `${arm}` === `${other}`;
  const getLift = ({ arm }) => getOwnValue(result.lifts, arm);
  const lifts = result.estimates.map(getLift).filter(Boolean);
  const extents = lifts
    .flatMap(({ interval }) => interval ?? [])
    .filter(Number.isFinite)
    .map(Math.abs);
  const barLimit = Math.max(...extents, 0) || 1;
  const getTone = (lift) => ({ better: "good", worse: "bad" })[lift.status];
  const hasDirection = result.guardrail !== null;

  const renderArm = ({ arm }) => [
    renderArmName(arm, colours.get(`${arm}`)),
    matchesArm(arm, result.winner) && renderBadge("winner", "good"),
    matchesArm(arm, summary.baseline_arm) && renderBadge("control"),
    matchesArm(arm, result.rolled_out_arm) && renderBadge("rolled out", "accent"),
    summary.removed_arms.some((other) => matchesArm(arm, other)) && renderBadge("removed"),
    result.harmed_arms?.some((other) => matchesArm(arm, other)) &&
      renderBadge("harms guardrail", "bad"),
  ];
  const renderLift = (row) => {
    const lift = getLift(row);
    if (!lift) return MISSING;
    const { value, interval, format } = selectLiftScale(lift, metricFormat);
    return renderEstimate(
      format(value),
      formatInterval(interval, format),
      hasDirection ? getTone(lift) : null,
    );
  };
  const getProbability = ({ arm }) => getOwnValue(result.probabilities, arm) ?? 0;
  const columns = [
    { title: "Arm", getValue: ({ arm }) => `${arm}`, render: renderArm },
    result.probabilities && {
      title: "Traffic now",
      getValue: getProbability,
      render: (row) => formatPercent(getProbability(row)),
    },
    {
      title: "Visitors",
      getValue: ({ plays }) => plays,
      render: ({ plays }) => formatCount(plays),
    },
    {
      title: isRate ? "Rate" : "Mean",
      getValue: ({ mean }) => mean,
      render: ({ mean, interval }) =>
        renderEstimate(
          metricFormat.formatMean(mean),
          mean !== null && formatInterval(interval, metricFormat.formatMean),
        ),
    },
    lifts.length && {
      title: "Lift",
      getValue: (row) => getLift(row)?.difference,
      render: renderLift,
    },
    lifts.length && {
      title: "Lower | higher than control",
      className: "bar-column",
      render: (row) =>
        getLift(row) &&
        renderIntervalBar(getLift(row), barLimit, hasDirection ? getTone(getLift(row)) : null),
    },
  ];
  const getRank = ({ arm }) =>
    matchesArm(arm, summary.baseline_arm) ? 0 : matchesArm(arm, result.winner) ? 1 : 2;
  const rows = result.estimates.toSorted((a, b) => getRank(a) - getRank(b));
  return renderTable(label, columns.filter(Boolean), rows, ({ arm }) => arm);
}

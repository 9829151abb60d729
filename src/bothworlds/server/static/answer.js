// The top of an experiment's page: winner, lift, guardrails, data checks and time to a verdict.

import { openRollOutDialog } from "./actions.js";
import { renderButton } from "./components.js";
import { html } from "./dom.js";
import { createMetricFormat, formatCount, formatDuration, formatInterval } from "./format.js";
import { getOwnValue, selectLiftScale } from "./results.js";

const RECENT_PERIOD_COUNT = 8;

export const sumValues = (values) => Object.values(values).reduce((sum, value) => sum + value, 0);

/** Decisions per second over the latest periods. */
function estimateDecisionRate({ traffic: { start, period, counts }, time }) {
  const first = Math.max(0, counts.length - RECENT_PERIOD_COUNT);
  return (
    sumValues(counts.slice(first).map(sumValues)) / Math.max(time - start - first * period, period)
  );
}

function describeHeadline({ winner, rolled_out_arm: rolledOutArm, decisions, settled }) {
  if (rolledOutArm !== null)
    return [html.bdi(null, `${rolledOutArm}`), " is rolled out to everyone"];
  if (winner !== null) return [html.bdi(null, `${winner}`), " is the winner"];
  if (!decisions) return "Waiting for the first visitor";
  return settled ? "No winner yet" : "Waiting for the first results";
}

/** The lift of the arm that matters most: the rolled-out one, the winner or the best challenger. */
export function selectFocusArm({ lifts, rolled_out_arm: rolledOutArm, winner }) {
  const ranked = Object.keys(lifts).sort(
    (a, b) => (lifts[b].difference ?? -Infinity) - (lifts[a].difference ?? -Infinity),
  );
  return [rolledOutArm, winner, ranked[0]].find((arm) =>
    Number.isFinite(getOwnValue(lifts, arm)?.difference),
  );
}

export function renderLiftStatement(lift, metricFormat, level, ...subject) {
  const { value, interval, format } = selectLiftScale(lift, metricFormat);
  const intervalText = formatInterval(interval, format);
  return html.p(
    { class: "lift" },
    html.strong(null, format(value)),
    html.span(
      null,
      subject,
      Number.isFinite(lift.relative) && ` (${metricFormat.formatDifference(lift.difference)})`,
      html.span(
        { class: "note interval" },
        intervalText
          ? `${100 * level}% interval: ${intervalText}`
          : "Too few events for an interval",
      ),
    ),
  );
}

function describeOutlook(summary) {
  const { remaining_decisions: remaining, status, settled, decisions } = summary;
  if (summary.winner !== null || !["running", "paused"].includes(status)) return null;
  if (!decisions) return "Connect your application with the code below.";
  if (!settled)
    return `A decision counts once its attribution window of ${formatDuration(summary.window)} has closed.`;
  const rate = status === "running" ? estimateDecisionRate(summary) : 0;
  const duration =
    remaining &&
    rate &&
    ` At the present traffic, that takes about ${formatDuration(remaining / rate)}.`;
  return (
    (summary.advice ??
      (remaining ? `About ${formatCount(remaining)} more visitors are needed.` : "")) +
    (duration || "")
  );
}

function renderChecks({ metrics, checks, settled }) {
  const guardrails = Object.entries(metrics)
    .filter(([, metric]) => metric.guardrail)
    .map(([name, { harmed_arms: arms }]) => ({
      passed: !arms.length,
      text: `Guardrail ${name}: ${arms.length ? `harmed by ${arms.join(", ")}` : "no significant harm"}.`,
    }));
  const renderCheck = ({ passed, text }) =>
    html.li(
      { class: passed ? "passed" : "failed" },
      html.strong(null, passed ? "OK" : "Problem"),
      html.bdi(null, text),
    );
  return (
    settled > 0 &&
    html.ul(
      { id: "checks", "aria-label": "Guardrails and data checks" },
      [...guardrails, ...checks].map(renderCheck),
    )
  );
}

export function renderAnswer(summary) {
  const { winner, status, baseline_arm: control } = summary;
  const arm = selectFocusArm(summary);
  const metricFormat = createMetricFormat(summary.estimates, summary.binary);
  const outlook = describeOutlook(summary);
  return html.section(
    { id: "answer", class: winner !== null && "decided", "aria-labelledby": "headline" },
    html.div(
      null,
      html.h2({ id: "headline" }, describeHeadline(summary)),
      arm !== undefined &&
        renderLiftStatement(
          summary.lifts[arm],
          metricFormat,
          summary.level,
          html.bdi(null, `${arm}`),
          " against ",
          html.bdi(null, `${control}`),
        ),
      summary.settled > 0 && html.p({ id: "verdict" }, summary.verdict),
      outlook && html.p({ id: "outlook" }, outlook),
      winner !== null &&
        ["running", "paused"].includes(status) &&
        renderButton("Roll out the winner", () => openRollOutDialog(summary), "primary"),
    ),
    renderChecks(summary),
  );
}

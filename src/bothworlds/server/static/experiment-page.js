// One experiment's results and controls.

import { renderArmActions, renderIrreversibleActions, renderMainActions } from "./actions.js";
import { renderAnswer, renderLiftStatement } from "./answer.js";
import { buildExperimentPath, sendRequest } from "./api.js";
import { drawCharts, renderCharts } from "./charts.js";
import { renderSection, renderStatus } from "./components.js";
import { html } from "./dom.js";
import { createMetricFormat, formatCount, formatPercent } from "./format.js";
import { renderResultTable } from "./results.js";
import { renderHistory, renderSettingsList } from "./settings.js";
import { renderSnippets } from "./snippets.js";

const COUNTS = {
  decisions: ["Decisions", "visitors assigned an arm"],
  pending: ["Pending", "window still open"],
  rewarded: ["Rewarded", "had an outcome"],
  defaulted: ["Defaulted", "had none in the window"],
  late: ["Late", "came after the window"],
  conflicts: ["Conflicts", "second rewards, dropped"],
};

function renderCounts(summary) {
  const renderCount = ([id, [label, description]]) =>
    html.div(
      null,
      html.dt(null, label),
      html.dd({ id }, formatCount(summary[id])),
      html.dd({ class: "note" }, description),
    );
  return html.dl({ id: "counts" }, Object.entries(COUNTS).map(renderCount));
}

function describeAllocation({ allocation, goal, policy }) {
  if (allocation) return "Traffic follows a fixed split.";
  if (policy.startsWith("contextual")) {
    return "Each visitor's arm depends on their context; Traffic now is for a visitor with none.";
  }
  return goal === "winner"
    ? "Traffic goes mostly to the arms that could still win, so uneven counts are expected."
    : "Traffic moves to the arms that earn more, so uneven counts are expected.";
}

function renderArms(summary) {
  const description =
    `${describeAllocation(summary)} Each mean estimates the outcome had all visitors got that arm. ` +
    `Ranges are ${100 * summary.level}% intervals that stay valid however often you look.`;
  const harmedArms = Object.values(summary.metrics).flatMap((metric) => metric.harmed_arms);
  const result = { ...summary, harmed_arms: harmedArms };
  const table = renderResultTable("Arms", result, summary, summary.binary);
  return renderSection("arms", "Arms", description, table, renderArmActions(summary));
}

function renderMetrics(summary) {
  const rules = {
    minimize: " (guardrail: must not rise)",
    maximize: " (guardrail: must not fall)",
  };
  const tables = Object.entries(summary.metrics).map(([name, metric]) =>
    html.div(
      { "data-key": name },
      html.h3(null, html.bdi(null, name), rules[metric.guardrail]),
      renderResultTable(`Metric ${name}`, metric, summary, metric.binary),
    ),
  );
  const description = "An arm that significantly harms a guardrail cannot win.";
  return tables.length > 0 && renderSection("metrics", "Other metrics", description, tables);
}

function renderSegments(summary) {
  const renderLevel = (feature, [level, segment]) =>
    html.div(
      { "data-key": level },
      html.h3(null, html.bdi(null, `${feature} = ${level}`)),
      renderResultTable(`Segment ${feature} = ${level}`, segment, summary, summary.binary),
    );
  const groups = Object.entries(summary.segments).map(([feature, levels]) =>
    html.details(
      { "data-key": feature },
      html.summary(null, "By ", html.bdi(null, feature)),
      Object.entries(levels).map((entry) => renderLevel(feature, entry)),
    ),
  );
  const description =
    "Results by the visitor's context. Intervals are widened for the number of segments.";
  return groups.length > 0 && renderSection("segments", "Segments", description, groups);
}

function renderHoldout({ holdout_result: result, holdout, binary, level }) {
  if (!Number.isFinite(result?.lift?.difference)) return null;
  const baseline = result.baseline === "control" ? "the control" : "an even split";
  return renderSection(
    "holdout",
    "What the policy earned",
    `A holdout of ${formatPercent(holdout)} of visitors gets ${baseline} in place of the policy.`,
    renderLiftStatement(
      result.lift,
      createMetricFormat(result.estimates, binary),
      level,
      `the policy against ${baseline}`,
    ),
  );
}

function render(summary, server) {
  const hasTraffic = summary.decisions > 0;
  const snippets = renderSnippets(
    summary.name,
    summary.fallback ?? summary.control ?? summary.arms[0],
    server,
  );
  return [
    html.div(
      { class: "title" },
      html.h1(null, html.bdi({ id: "name" }, summary.name), " ", renderStatus(summary.status)),
      renderMainActions(summary, server),
    ),
    renderAnswer(summary),
    !hasTraffic && renderSection("connect", "Connect your application", null, snippets),
    renderArms(summary),
    renderCounts(summary),
    hasTraffic &&
      renderSection(
        "charts",
        "Over time",
        "Dotted lines mark changes, which the history lists.",
        renderCharts(summary),
      ),
    renderHoldout(summary),
    renderMetrics(summary),
    renderSegments(summary),
    html.div(
      { class: "columns" },
      renderSection(
        "settings",
        "Settings",
        null,
        renderSettingsList(summary),
        hasTraffic && html.details(null, html.summary(null, "Code for your application"), snippets),
      ),
      renderSection("history", "History", null, renderHistory(summary)),
    ),
    renderSection("irreversible", "Irreversible actions", null, renderIrreversibleActions(summary)),
  ];
}

export function createExperimentPage(name) {
  return {
    title: name,
    load: () => sendRequest("GET", buildExperimentPath(name)),
    render,
    afterRender: (summary) => summary.decisions > 0 && drawCharts(summary),
  };
}

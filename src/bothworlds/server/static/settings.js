// An experiment's settings: their description, and the form that changes them.

import { html } from "./dom.js";
import {
  SECONDS_PER_UNIT,
  formatDuration,
  formatIdentifier,
  formatPercent,
  formatTime,
} from "./format.js";
import {
  parseOptionalNumber,
  renderField,
  renderNumberInput,
  renderSelect,
  splitItems,
} from "./forms.js";

const GOALS = {
  winner: [
    "Find the winner",
    "Keeps testing the close contenders, to reach a verdict with the fewest visitors.",
  ],
  reward: [
    "Earn the most reward",
    "Moves traffic to the best arm as it learns, and follows change. A verdict takes longer.",
  ],
};
const DIRECTIONS = [
  ["", "Not a guardrail"],
  ["minimize", "Must not rise"],
  ["maximize", "Must not fall"],
];

export function renderGoalFields(selected) {
  const fields = Object.entries(GOALS).map(([value, [label, hint]]) =>
    renderField(
      label,
      html.input({ type: "radio", name: "goal", value, checked: value === selected }),
      hint,
    ),
  );
  return html.fieldset(null, html.legend(null, "Aim"), fields);
}

/** A select whose values are JSON, which keeps the arm 1 apart from the arm "1". */
export function renderArmSelect(name, arms, selected, emptyLabel) {
  const options = arms.map((arm) => [JSON.stringify(arm), `${arm}`]);
  const selectedValue = options.find(
    ([, label]) => selected !== null && label === `${selected}`,
  )?.[0];
  return renderSelect(
    name,
    emptyLabel ? [["null", emptyLabel], ...options] : options,
    selectedValue,
  );
}

const listMetrics = (summary) => [
  ...new Set([...Object.keys(summary.metrics), ...Object.keys(summary.guardrails ?? {})]),
];
const toPercent = (fraction) =>
  fraction === null ? null : Number((100 * fraction).toPrecision(12));

export function renderSettingsFields(summary, server) {
  const { arms, allocation, guardrails, retention } = summary;
  const [weights, directions] = [allocation, guardrails].map(
    (values) => new Map(Object.entries(values ?? {})),
  );
  const policies = [...new Set([summary.policy, ...server.policies])].map((name) => [name, name]);
  const baselines = [
    ["uniform", "An even split"],
    ["control", "The control"],
  ];
  const renderGroup = (title, ...fields) => html.details(null, html.summary(null, title), fields);
  const renderRow = (...fields) => html.div({ class: "fields" }, fields);
  return [
    renderGoalFields(summary.goal),
    renderRow(
      renderField("Control", renderArmSelect("control", arms, summary.control, "None")),
      renderField(
        "Fallback arm",
        renderArmSelect("fallback", arms, summary.fallback, "None"),
        "Served while paused.",
      ),
      renderField(
        "Floor (%)",
        renderNumberInput("floor", toPercent(summary.floor), { max: 100 }),
        "The least traffic of each arm.",
      ),
    ),
    renderGroup(
      "Guardrails",
      renderRow(
        listMetrics(summary).map((metric, index) =>
          renderField(
            metric,
            renderSelect(`guardrail_${index}`, DIRECTIONS, directions.get(metric)),
          ),
        ),
      ),
      renderRow(
        renderField("New guardrail metric", html.input({ name: "new_metric" })),
        renderField("Its direction", renderSelect("new_direction", DIRECTIONS.slice(1))),
      ),
      renderField(
        "Disable an arm that harms a guardrail",
        html.input({ type: "checkbox", name: "auto_disable", checked: summary.auto_disable }),
      ),
    ),
    renderGroup(
      "Fixed split",
      html.p(
        { class: "note" },
        "Weights replace the policy's allocation. Leave all empty to let the policy decide.",
      ),
      renderRow(
        arms.map((arm, index) =>
          renderField(
            `Weight of ${arm}`,
            renderNumberInput(`weight_${index}`, weights.get(`${arm}`)),
          ),
        ),
      ),
    ),
    renderGroup(
      "Holdout, policy, segments and retention",
      renderRow(
        renderField(
          "Holdout (%)",
          renderNumberInput("holdout", toPercent(summary.holdout), { max: 100 }),
          "Traffic kept from the policy, to measure its gain.",
        ),
        renderField(
          "The holdout gets",
          renderSelect("holdout_baseline", baselines, summary.holdout_baseline),
        ),
        renderField("Policy", renderSelect("policy", policies, summary.policy)),
        renderField(
          "Segment by",
          html.input({ name: "segment_by", value: summary.segment_by?.join(", ") }),
          "Context features, with commas. Empty: automatic.",
        ),
        renderField(
          "Retention (days)",
          renderNumberInput("retention", retention && retention / SECONDS_PER_UNIT.day),
          "Older decisions are deleted for good. Empty: never.",
        ),
      ),
    ),
  ];
}

/** The settings that the values of `renderSettingsFields` stand for. */
export function parseSettings(values, summary) {
  const weights = summary.arms.map((arm, index) => [
    arm,
    parseOptionalNumber(values[`weight_${index}`]),
  ]);
  const guardrails = listMetrics(summary).map((metric, index) => [
    metric,
    values[`guardrail_${index}`],
  ]);
  guardrails.push([values.new_metric.trim(), values.new_direction]);
  const features = splitItems(values.segment_by, ",");
  return {
    goal: values.goal,
    policy: values.policy,
    control: JSON.parse(values.control),
    fallback: JSON.parse(values.fallback),
    floor: values.floor === "" ? null : values.floor / 100,
    allocation: weights.some(([, weight]) => weight !== null)
      ? Object.fromEntries(weights.map(([arm, weight]) => [arm, weight ?? 0]))
      : null,
    guardrails: Object.fromEntries(guardrails.filter(([metric, direction]) => metric && direction)),
    auto_disable: "auto_disable" in values,
    holdout: values.holdout / 100,
    holdout_baseline: values.holdout_baseline,
    segment_by: features.length ? features : null,
    retention: parseOptionalNumber(values.retention, SECONDS_PER_UNIT.day),
  };
}

function formatSetting(name, value) {
  if (value === null || value === undefined) return "none";
  if (["floor", "holdout"].includes(name)) return formatPercent(value);
  if (["window", "retention"].includes(name)) return formatDuration(value);
  if (name === "goal") return GOALS[value][0].toLowerCase();
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.join(name === "bounds" ? " to " : ", ");
  if (typeof value === "object")
    return (
      Object.entries(value)
        .map((pair) => pair.join(": "))
        .join(", ") || "none"
    );
  return `${value}`;
}

export function renderSettingsList(summary) {
  const labels = {
    goal: "Aim",
    policy: "Policy",
    control: "Control",
    floor: "Floor",
    allocation: "Fixed split",
    holdout: "Holdout",
    guardrails: "Guardrails",
    fallback: "Fallback arm",
    window: "Attribution window",
    bounds: "Outcome bounds",
    default_reward: "Outcome with no event",
    retention: "Retention",
  };
  const renderEntry = ([name, label]) =>
    html.div(
      null,
      html.dt(null, label),
      html.dd(null, html.bdi(null, formatSetting(name, summary[name]))),
    );
  const isInUse = ([name]) => summary[name] !== null && !(name === "policy" && summary.allocation);
  return html.dl({ class: "settings" }, Object.entries(labels).filter(isInUse).map(renderEntry));
}

export function describeChange({ action, details }) {
  const describeSetting = ([name, values]) =>
    `${formatIdentifier(name)} from ${values.map((value) => formatSetting(name, value)).join(" to ")}`;
  switch (action) {
    case "created":
      return "Created";
    case "settings_updated":
      return `Changed ${Object.entries(details).map(describeSetting).join("; ")}`;
    case "arm_added":
      return `Added arm ${details.arm}`;
    case "arm_removed":
      return `Removed arm ${details.arm}`;
    case "arm_disabled":
      return `Disabled arm ${details.arm}, which harms ${details.metric}`;
    case "status_changed":
      return `Status set to ${formatIdentifier(details.status)}`;
    case "rolled_out":
      return `Rolled out ${details.arm}`;
    case "keys_deleted":
      return `Deleted visitors' data (${details.count})`;
    default:
      return formatIdentifier(action);
  }
}

export function renderHistory({ history }) {
  const renderEntry = (change) =>
    html.li(
      { "data-key": change.time },
      html.time({ class: "note" }, formatTime(change.time)),
      html.bdi(null, describeChange(change)),
    );
  return html.ol(
    { class: "history", tabindex: 0, "aria-label": "Changes" },
    history.toReversed().map(renderEntry),
  );
}

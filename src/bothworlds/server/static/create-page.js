// The form that creates an experiment.

import { sendRequest } from "./api.js";
import { renderSection } from "./components.js";
import { getElement, html, updateChildren } from "./dom.js";
import { SECONDS_PER_UNIT } from "./format.js";
import { renderField, renderForm, renderNumberInput, renderSelect, splitItems } from "./forms.js";
import { renderGoalFields } from "./settings.js";
import { renderSnippets } from "./snippets.js";

async function createExperiment(values) {
  const [name, arms] = [values.name.trim(), splitItems(values.arms, "\n")];
  await sendRequest("POST", "experiments", {
    name,
    arms,
    goal: values.goal,
    policy: values.policy || null,
    control: values.has_control ? arms[0] : null,
    window: values.window * SECONDS_PER_UNIT[values.window_unit],
    default_reward: 0,
    bounds: [0, Number(values.max_outcome)],
  });
  location.hash = encodeURIComponent(name);
}

function renderFields({ policies }) {
  const units = Object.keys(SECONDS_PER_UNIT).map((unit) => [unit, `${unit}s`]);
  return [
    renderField("Name", html.input({ name: "name", required: true, placeholder: "checkout" })),
    renderField(
      "Arms",
      html.textarea({ name: "arms", required: true, rows: 3, placeholder: "old\nnew" }),
      "The variants to compare, one on each line.",
    ),
    renderField(
      "The first arm is the control",
      html.input({ name: "has_control", type: "checkbox", checked: true }),
      "Lifts are measured against the control.",
    ),
    renderGoalFields("winner"),
    renderField(
      "Largest usual outcome of a visitor",
      renderNumberInput("max_outcome", 1, { required: true }),
      "1 for clicks or conversions; for revenue, a large order. Larger events still count in full in the results.",
    ),
    html.div(
      { class: "fields" },
      renderField(
        "Attribution window",
        renderNumberInput("window", 1, { required: true }),
        "A visitor's events count for this long after their decision. Results appear when it closes.",
      ),
      renderField("Unit", renderSelect("window_unit", units, "hour")),
    ),
    renderField(
      "Policy",
      renderSelect("policy", [["", "Best for the aim"], ...policies.map((name) => [name, name])]),
      "Choose contextual to give each visitor the best arm for their context.",
    ),
  ];
}

export function renderCreation(heading, server) {
  const renderCode = (name, arms) =>
    renderSnippets(name.trim() || "checkout", splitItems(arms, "\n")[0] ?? "old", server);
  const form = renderForm({
    fields: renderFields(server),
    submitLabel: "Create experiment",
    submit: createExperiment,
  });
  form.addEventListener("input", () => {
    const values = new FormData(form);
    updateChildren(getElement("snippets"), renderCode(values.get("name"), values.get("arms")));
  });
  return [
    html.h1(null, heading),
    html.div(
      { class: "columns", "data-static": true },
      renderSection("create", "1. Describe it", null, form),
      renderSection(
        "connect",
        "2. Connect your application",
        null,
        html.div({ id: "snippets" }, renderCode("", "")),
      ),
    ),
  ];
}

export function createNewExperimentPage() {
  return {
    title: "New experiment",
    render: (_, server) => renderCreation("New experiment", server),
  };
}

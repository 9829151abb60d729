// Uploading a file for `evaluate`'s report and plot.

import { sendRequest } from "./api.js";
import { renderSection } from "./components.js";
import { getElement, html, updateChildren } from "./dom.js";
import { formatCount } from "./format.js";
import { renderField, renderForm } from "./forms.js";

const COLUMN_OPTIONS = [
  ["arm", "Arm column"],
  ["reward", "Outcome column"],
  ["trials", "Trials column"],
  ["successes", "Successes column"],
  ["unit", "Visitor id column"],
  ["by", "Segment column"],
  ["covariate", "Pre-experiment covariate column"],
  ["allocation", "Planned split, as a=0.9,b=0.1"],
];

export function createEvaluatePage() {
  function render(_, server) {
    const maxSize = `${formatCount(server.max_upload_bytes / 2 ** 20)} MiB`;

    async function evaluateFile({ file, ...options }) {
      if (file.size > server.max_upload_bytes) {
        throw new Error(
          `The file is larger than ${maxSize}. Run "bothworlds evaluate" on it instead.`,
        );
      }
      const query = new URLSearchParams({ filename: file.name });
      for (const [name, value] of Object.entries(options)) if (value) query.set(name, value);
      const output = getElement("evaluation");
      updateChildren(output, html.p(null, "Evaluating…"));
      const { report, plot } = await sendRequest("POST", `evaluate?${query}`, file).finally(() =>
        output.replaceChildren(),
      );
      const image =
        plot && html.img({ src: plot, alt: "Plot of the estimates and intervals in the report" });
      const text = html.pre({ tabindex: 0, role: "group", "aria-label": "Report text" }, report);
      updateChildren(output, renderSection("report", html.bdi(null, file.name), null, text, image));
    }

    const fields = [
      renderField(
        "File",
        html.input({ name: "file", type: "file", required: true }),
        `A row per visitor or event, counts per arm, or a bandit's log: CSV, xlsx, Parquet or JSON Lines, up to ${maxSize}.`,
      ),
      renderField(
        "Control",
        html.input({ name: "control" }),
        "Optional. Names such as control are recognised.",
      ),
      html.details(
        null,
        html.summary(null, "Name the columns, if they are not recognised"),
        html.div(
          { class: "fields" },
          COLUMN_OPTIONS.map(([name, label]) => renderField(label, html.input({ name }))),
        ),
      ),
    ];
    return [
      html.h1(null, "Evaluate a file"),
      html.section(null, renderForm({ fields, submitLabel: "Evaluate", submit: evaluateFile })),
      html.div({ id: "evaluation", "aria-live": "polite", "data-static": true }),
    ];
  }

  return { title: "Evaluate a file", render };
}

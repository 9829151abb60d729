// The list of experiments. An empty server shows the creation form in its place.

import { sendRequest } from "./api.js";
import { renderBadge, renderStatus, renderTable, requestRender } from "./components.js";
import { renderCreation } from "./create-page.js";
import { html } from "./dom.js";
import { MISSING, formatCount } from "./format.js";
import { renderField, renderSelect } from "./forms.js";

const STATUS_FILTERS = [
  ["active", "All but archived"],
  ["running", "Running"],
  ["paused", "Paused"],
  ["rolled_out", "Rolled out"],
  ["archived", "Archived"],
  ["all", "All"],
];

const createCountColumn = (title, field) => ({
  title,
  getValue: (row) => row[field],
  render: (row) => formatCount(row[field]),
});

const COLUMNS = [
  {
    title: "Experiment",
    getValue: ({ name }) => name,
    render: ({ name }) => html.a({ href: `#${encodeURIComponent(name)}` }, html.bdi(null, name)),
  },
  {
    title: "Status",
    getValue: ({ status }) => status,
    render: ({ status }) => renderStatus(status),
  },
  {
    title: "Winner",
    getValue: ({ winner }) => winner?.toString(),
    render: ({ winner }) =>
      winner === null ? MISSING : renderBadge(html.bdi(null, `${winner}`), "good"),
  },
  createCountColumn("Decisions", "decisions"),
  createCountColumn("Pending", "pending"),
];

export function createListPage() {
  const filter = { search: "", status: "active" };
  const updateFilter = ({ target }) => {
    filter[target.name] = target.value;
    requestRender();
  };
  const matchesFilter = ({ name, status }) =>
    name.toLowerCase().includes(filter.search.trim().toLowerCase()) &&
    (filter.status === "active" ? status !== "archived" : ["all", status].includes(filter.status));

  function render({ experiments }, server) {
    if (!experiments.length) return renderCreation("Create your first experiment", server);
    const rows = experiments.filter(matchesFilter);
    return [
      html.h1(null, "Experiments"),
      html.section(
        { id: "experiments" },
        html.search(
          { class: "fields", "data-static": true, oninput: updateFilter },
          renderField("Search", html.input({ name: "search", type: "search" })),
          renderField("Status", renderSelect("status", STATUS_FILTERS)),
        ),
        rows.length > 0 && renderTable("Experiments", COLUMNS, rows, ({ name }) => name),
        html.p(
          { class: "note" },
          `Showing ${formatCount(rows.length)} of ${formatCount(experiments.length)}.`,
        ),
      ),
    ];
  }

  return {
    title: "Experiments",
    load: () => sendRequest("GET", "experiments?archived=true"),
    render,
  };
}

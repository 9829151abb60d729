// Elements that several pages share.

import { html, showMessage } from "./dom.js";
import { formatIdentifier } from "./format.js";

/** Ask the router to draw the present page again. With `reload`, it fetches the data first. */
export function requestRender({ reload = false } = {}) {
  dispatchEvent(new CustomEvent("render", { detail: { reload } }));
}

export const renderBadge = (text, tone = "") => html.span({ class: `badge ${tone}` }, text);

export function renderStatus(status) {
  const tones = { running: "good", paused: "warning", rolled_out: "accent" };
  return renderBadge(formatIdentifier(status), `status ${tones[status] ?? ""}`);
}

export function renderSection(id, title, description, ...children) {
  return html.section(
    { id, "aria-labelledby": `${id}-title` },
    html.h2({ id: `${id}-title` }, title),
    description && html.p({ class: "note" }, description),
    children,
  );
}

export function renderButton(label, onclick, tone) {
  return html.button({ type: "button", class: tone, "data-key": label, onclick }, label);
}

export function renderCodeBlock(title, code) {
  const copyCode = async (event) => {
    const block = event.currentTarget.closest(".code").querySelector("pre");
    getSelection().selectAllChildren(block);
    // The clipboard API is absent on plain HTTP; there the selection is left for the user to copy.
    await navigator.clipboard?.writeText(block.textContent);
  };
  return html.div(
    { class: "code" },
    html.div(null, html.h3(null, title), renderButton(`Copy ${title}`, copyCode)),
    html.pre(null, code),
  );
}

const MAX_UNSCROLLED_ROWS = 50;
const sortOrders = new Map();

function compareValues(a, b) {
  return typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b;
}

function sortRows(rows, column, direction) {
  const hasValue = (row) => (column.getValue(row) ?? null) !== null;
  const compareRows = (a, b) => direction * compareValues(column.getValue(a), column.getValue(b));
  return [...rows.filter(hasValue).sort(compareRows), ...rows.filter((row) => !hasValue(row))];
}

/**
 * A table with a fixed header, whose rows become cards on a narrow screen. A column is
 * `{title, render(row), getValue(row)?, className?}`; `getValue` makes it sortable.
 */
export function renderTable(label, columns, rows, getRowKey) {
  const tableKey = `${location.hash} ${label}`;
  const isScrollable = rows.length > MAX_UNSCROLLED_ROWS;
  const order = sortOrders.get(tableKey);
  const sortedColumn = columns.find(({ title }) => title === order?.title);
  const renderHeader = (column, index) => {
    const { title, getValue, className } = column;
    const isSorted = column === sortedColumn;
    const toggleOrder = () => {
      sortOrders.set(tableKey, { title, direction: isSorted ? -order.direction : index ? -1 : 1 });
      requestRender();
    };
    const sort = isSorted && (order.direction > 0 ? "ascending" : "descending");
    const content = getValue ? renderButton(title, toggleOrder) : html.span(null, title);
    return html.th({ scope: "col", class: className, "aria-sort": sort }, content);
  };
  const renderRow = (row) =>
    html.tr(
      { "data-key": getRowKey(row) },
      columns.map(({ title, render, className }, index) =>
        index
          ? html.td({ class: className, "data-label": title }, html.div(null, render(row)))
          : html.th({ scope: "row" }, render(row)),
      ),
    );
  return html.div(
    {
      class: isScrollable ? "table scrollable" : "table",
      tabindex: isScrollable && 0,
      role: "group",
      "aria-label": label,
      "data-key": label,
    },
    html.table(
      null,
      html.thead(null, html.tr(null, columns.map(renderHeader))),
      html.tbody(
        null,
        (sortedColumn ? sortRows(rows, sortedColumn, order.direction) : rows).map(renderRow),
      ),
    ),
  );
}

export function showNotice(text) {
  showMessage("notice", text);
}

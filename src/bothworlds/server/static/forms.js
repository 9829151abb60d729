// Form fields, submission and modal dialogs.

import { renderButton } from "./components.js";
import { html } from "./dom.js";

let fieldCount = 0;

/** A labelled control. `hint` is announced as its description. */
export function renderField(label, control, hint) {
  control.id = `field-${++fieldCount}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  const isChoice = ["checkbox", "radio"].includes(control.type);
  const parts = [html.label({ for: control.id }, html.bdi(null, label)), control];
  return html.div(
    { class: isChoice ? "field choice" : "field" },
    isChoice ? parts.toReversed() : parts,
    hint && html.p({ id: `${control.id}-hint`, class: "note" }, hint),
  );
}

/** `options` are [value, label] pairs. */
export function renderSelect(name, options, selected) {
  return html.select(
    { name },
    options.map(([value, label]) => html.option({ value, selected: value === selected }, label)),
  );
}

export function renderNumberInput(name, value, attributes) {
  return html.input({ name, type: "number", step: "any", min: 0, value, ...attributes });
}

export const parseOptionalNumber = (text, scale = 1) => (text === "" ? null : Number(text) * scale);

export function splitItems(text, separator) {
  return text
    .split(separator)
    .map((item) => item.trim())
    .filter(Boolean);
}

/** A form that calls `submit(values, form)` once at a time, and shows the error that it throws. */
export function renderForm({ fields, submitLabel, submit, tone = "primary", extraButtons }) {
  const error = html.p({ class: "banner warning", role: "alert", hidden: true });
  const button = html.button({ class: tone }, submitLabel);
  const handleSubmit = async (event) => {
    event.preventDefault();
    if (button.ariaDisabled) return;
    [button.ariaDisabled, error.hidden] = ["true", true];
    try {
      await submit(Object.fromEntries(new FormData(event.target)), event.target);
    } catch (failure) {
      [error.textContent, error.hidden] = [failure.message, false];
      error.scrollIntoView({ block: "nearest" });
    } finally {
      button.ariaDisabled = null;
    }
  };
  const buttons = html.div({ class: "buttons" }, button, extraButtons);
  return html.form({ onsubmit: handleSubmit, "data-static": true }, fields, error, buttons);
}

/** Show a form in a modal dialog, which closes when `submit` succeeds, and return the form. */
export function openDialog({ title, description, submit, ...formOptions }) {
  const cancelButton = renderButton("Cancel", () => dialog.close());
  // Enter must not confirm an irreversible action by accident.
  cancelButton.autofocus = !formOptions.fields;
  const dialog = html.dialog(
    { "aria-labelledby": "dialog-title", onclose: () => dialog.remove() },
    html.h2({ id: "dialog-title" }, title),
    description && html.p(null, description),
    renderForm({
      ...formOptions,
      extraButtons: cancelButton,
      submit: async (...parameters) => {
        await submit(...parameters);
        dialog.close();
      },
    }),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog.querySelector("form");
}

// The management actions of an experiment. Those that change what visitors see, or lose data, ask first.

import { buildExperimentPath, fetchFile, sendRequest } from "./api.js";
import { renderButton, requestRender, showNotice } from "./components.js";
import { html } from "./dom.js";
import { formatCount } from "./format.js";
import { openDialog, renderField } from "./forms.js";
import { parseSettings, renderArmSelect, renderSettingsFields } from "./settings.js";

const DOWNLOAD_URL_LIFETIME_MS = 60_000;

async function sendChange({ name }, method, segments, body) {
  const response = await sendRequest(method, buildExperimentPath(name, ...segments), body);
  showNotice("");
  requestRender({ reload: true });
  return response;
}

const setStatus = (summary, status) => sendChange(summary, "PATCH", [], { status });
const showError = (error) => showNotice(`Failed: ${error.message}`);

async function downloadLog({ name }) {
  const url = URL.createObjectURL(await fetchFile(buildExperimentPath(name, "log.csv")));
  html.a({ href: url, download: `${name}.csv` }).click();
  setTimeout(URL.revokeObjectURL, DOWNLOAD_URL_LIFETIME_MS, url);
}

export function openRollOutDialog(summary) {
  const caution = summary.winner === null ? "No winner is established yet. " : "";
  openDialog({
    title: "Roll out an arm",
    description: `${caution}Every visitor will get this arm, returning ones too. The results stay readable, and Resume undoes it.`,
    fields: renderField(
      "Arm",
      renderArmSelect("arm", summary.arms, summary.winner ?? summary.leader),
    ),
    submitLabel: "Roll out",
    submit: ({ arm }) => sendChange(summary, "POST", ["rollout"], { arm: JSON.parse(arm) }),
  });
}

function openPauseDialog(summary) {
  const effect =
    summary.fallback === null
      ? "Requests for new decisions will be refused"
      : `New visitors will get ${summary.fallback}`;
  openDialog({
    title: "Pause this experiment?",
    description: `${effect} until you resume. Events are still recorded.`,
    submitLabel: "Pause",
    submit: () => setStatus(summary, "paused"),
  });
}

function openSettingsDialog(summary, server) {
  const fields = renderSettingsFields(summary, server);
  const submit = (values) => {
    const isChanged = ([name, value]) => JSON.stringify(value) !== JSON.stringify(initial[name]);
    const changes = Object.fromEntries(
      Object.entries(parseSettings(values, summary)).filter(isChanged),
    );
    if (
      changes.retention &&
      !confirm("Decisions older than the retention period will be deleted for good.")
    ) {
      throw new Error("Nothing was changed.");
    }
    return sendChange(summary, "PATCH", [], changes);
  };
  const form = openDialog({ title: "Settings", fields, submitLabel: "Save", submit });
  // Only edited fields are sent, so that another user's concurrent change is kept.
  const initial = parseSettings(Object.fromEntries(new FormData(form)), summary);
}

function openAddArmDialog(summary) {
  const hasNumericArms = summary.arms.every(Number.isInteger);
  const parseArm = (text) => (hasNumericArms && /^-?\d+$/.test(text) ? Number(text) : text);
  openDialog({
    title: "Add an arm",
    description: "It gets traffic at once, so your application must be ready to show it.",
    fields: renderField("Name", html.input({ name: "arm", required: true })),
    submitLabel: "Add arm",
    submit: ({ arm }) => sendChange(summary, "POST", ["arms"], { arm: parseArm(arm.trim()) }),
  });
}

function openRemoveArmDialog(summary) {
  openDialog({
    title: "Remove an arm",
    description:
      "Its visitors are assigned again, and the policy forgets it. Its results stay on this page.",
    fields: renderField("Arm", renderArmSelect("arm", summary.arms, null)),
    submitLabel: "Remove arm",
    tone: "danger",
    submit: ({ arm }) => sendChange(summary, "DELETE", ["arms", JSON.parse(arm)]),
  });
}

function openDeleteKeyDialog(summary) {
  openDialog({
    title: "Delete a visitor's data",
    description:
      "Their key, decisions, context and events are erased from the store. This cannot be undone.",
    fields: renderField("Visitor key", html.input({ name: "key", required: true })),
    submitLabel: "Delete visitor",
    tone: "danger",
    submit: async ({ key }) => {
      const { deleted } = await sendChange(summary, "POST", ["keys", "delete"], { keys: [key] });
      if (!deleted) throw new Error("No visitor has this key.");
      showNotice(`The visitor's data was deleted (decisions: ${formatCount(deleted)}).`);
    },
  });
}

function openArchiveDialog(summary) {
  openDialog({
    title: "Archive this experiment?",
    description: "It makes no further decisions and cannot be resumed. Its results and log stay.",
    submitLabel: "Archive",
    tone: "danger",
    submit: () => setStatus(summary, "archived"),
  });
}

function openDeleteDialog({ name }) {
  openDialog({
    title: "Delete this experiment?",
    description: "Its results, log and visitors' assignments are erased. This cannot be undone.",
    fields: renderField(
      `Type its name, ${name}`,
      html.input({ name: "name", required: true, autocomplete: "off" }),
    ),
    submitLabel: "Delete experiment",
    tone: "danger",
    submit: async (values) => {
      if (values.name.trim() !== name.trim()) throw new Error("The name does not match.");
      await sendRequest("DELETE", buildExperimentPath(name));
      location.hash = "";
    },
  });
}

export function renderMainActions(summary, server) {
  const { status } = summary;
  const isActive = status !== "archived";
  // One button in both states, so that it keeps the keyboard focus.
  const toggle =
    status === "running"
      ? renderButton("Pause", () => openPauseDialog(summary))
      : renderButton("Resume", () => setStatus(summary, "running").catch(showError));
  toggle.dataset.key = "status";
  return html.div(
    { class: "buttons" },
    isActive && [
      toggle,
      renderButton("Roll out", () => openRollOutDialog(summary)),
      renderButton("Settings", () => openSettingsDialog(summary, server)),
    ],
    renderButton("Download log", () => downloadLog(summary).catch(showError)),
  );
}

export function renderArmActions(summary) {
  return (
    summary.status !== "archived" &&
    html.div(
      { class: "buttons" },
      renderButton("Add arm", () => openAddArmDialog(summary)),
      renderButton("Remove arm", () => openRemoveArmDialog(summary)),
    )
  );
}

export function renderIrreversibleActions(summary) {
  return html.div(
    { class: "buttons" },
    renderButton("Delete visitor", () => openDeleteKeyDialog(summary), "caution"),
    summary.status !== "archived" &&
      renderButton("Archive", () => openArchiveDialog(summary), "caution"),
    renderButton("Delete experiment", () => openDeleteDialog(summary), "caution"),
  );
}

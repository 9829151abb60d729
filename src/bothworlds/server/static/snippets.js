// Code that connects an application to an experiment.

import { buildExperimentPath } from "./api.js";
import { renderCodeBlock } from "./components.js";

const quoteForShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function renderSnippets(name, fallbackArm, server) {
  const baseUrl = new URL(".", location.href).href;
  const [nameLiteral, armLiteral, urlLiteral] = [name, fallbackArm, baseUrl].map((value) =>
    JSON.stringify(value),
  );
  const python = [
    ...(server.token_required ? ["import os"] : []),
    "import bothworlds as bw",
    "",
    `client = bw.Client(${urlLiteral}${server.token_required ? ', token=os.environ["BOTHWORLDS_TOKEN"]' : ""})`,
    "# Where the arm is shown. A returning visitor keeps their arm.",
    `arm = client.decide(${nameLiteral}, key="user-42", fallback=${armLiteral}).arm`,
    "# When the visitor converts: 1, or the amount.",
    `client.track_event(${nameLiteral}, 1, key="user-42", event_id="order-1")`,
  ];
  const authorization = server.token_required
    ? ' -H "Authorization: Bearer $BOTHWORLDS_TOKEN"'
    : "";
  const formatCommand = (route, body) =>
    `curl ${quoteForShell(baseUrl + buildExperimentPath(name, route))}${authorization} --json '${body}'`;
  const shell = [
    formatCommand("decisions", '{"key": "user-42"}'),
    formatCommand("events", '{"key": "user-42", "value": 1, "event_id": "order-1"}'),
  ];
  return [renderCodeBlock("Python", python.join("\n")), renderCodeBlock("curl", shell.join("\n"))];
}

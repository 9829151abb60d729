// Requests to the server. URLs are relative, so that the page works under any path prefix.

export const READ_TIMEOUT_MS = 8000;
const SLOW_TIMEOUT_MS = 3_600_000;

export class RequestError extends Error {
  /** `status` is the HTTP status code, or 0 if there was no response. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const getToken = () => sessionStorage.getItem("token");
export const setToken = (token) => sessionStorage.setItem("token", token.trim());
export const clearToken = () => sessionStorage.removeItem("token");

export function buildExperimentPath(name, ...segments) {
  return ["experiments", ...[name, ...segments].map(encodeURIComponent)].join("/");
}

/** Send `body`, which is a File or a JSON value, and return the body of a successful response. */
async function fetchContent(method, path, body, timeoutMs) {
  const isFile = body instanceof File;
  // This header marks a same-origin request where the browser sends no Sec-Fetch-Site.
  const headers = { "X-Requested-With": "fetch" };
  if (body !== undefined)
    headers["Content-Type"] = isFile ? "application/octet-stream" : "application/json";
  if (getToken()) headers.Authorization = `Bearer ${getToken()}`;
  const options = {
    method,
    headers,
    body: isFile ? body : JSON.stringify(body),
    signal: AbortSignal.timeout(timeoutMs),
  };
  let response;
  let content;
  try {
    response = await fetch(path, options);
    content = await response.blob();
  } catch {
    throw new RequestError("The server does not respond.", 0);
  }
  if (response.ok && !content.type.includes("html")) return content;
  const detail = content.type.includes("json") && JSON.parse(await content.text()).detail;
  if (detail) throw new RequestError(detail, response.status);
  throw new RequestError(`A proxy answered in place of the server (HTTP ${response.status}).`, 0);
}

/** Return the response's JSON, or null if it has no body. */
export async function sendRequest(method, path, body) {
  const content = await fetchContent(
    method,
    path,
    body,
    method === "GET" ? READ_TIMEOUT_MS : SLOW_TIMEOUT_MS,
  );
  return content.size ? JSON.parse(await content.text()) : null;
}

export const fetchFile = (path) => fetchContent("GET", path, undefined, SLOW_TIMEOUT_MS);

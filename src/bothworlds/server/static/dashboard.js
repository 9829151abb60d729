// The entry point: routing, sign-in, polling and the stale state.

import {
  READ_TIMEOUT_MS,
  RequestError,
  clearToken,
  getToken,
  sendRequest,
  setToken,
} from "./api.js";
import { showNotice } from "./components.js";
import { createNewExperimentPage } from "./create-page.js";
import { getElement, html, showMessage, updateChildren } from "./dom.js";
import { createEvaluatePage } from "./evaluate-page.js";
import { createExperimentPage } from "./experiment-page.js";
import { formatDuration } from "./format.js";
import { renderField, renderForm } from "./forms.js";
import { createListPage } from "./list-page.js";

const POLL_INTERVAL_MS = 3000;

// A page is {title, load()?, render(data, server), afterRender(data)?}.
let page;
let pageData;
let loadedAt; // undefined until the present page has data
let server; // the response of GET /server; undefined until signed in
let isSigningIn = false;
let latestRequest = 0;
let pollTimer;

function createNotFoundPage(message) {
  const link = html.a({ href: "#" }, "See all experiments");
  return {
    title: "Not found",
    render: () => [html.h1(null, "Not found"), html.p(null, message), link],
  };
}

function resolvePage(address) {
  const pages = {
    "": createListPage,
    "/new": createNewExperimentPage,
    "/evaluate": createEvaluatePage,
  };
  if (Object.hasOwn(pages, address)) return pages[address]();
  try {
    const name = decodeURIComponent(address);
    if (!address.startsWith("/") && ![".", ".."].includes(name)) return createExperimentPage(name);
  } catch (error) {
    if (!(error instanceof URIError)) throw error;
  }
  return createNotFoundPage("This address names no page and no experiment.");
}

function showPage(nextPage) {
  [page, pageData, loadedAt] = [nextPage, undefined, undefined];
  document.title = `${page.title} · bothworlds`;
  getElement("page").replaceChildren();
}

function renderPage() {
  if (loadedAt === undefined) return;
  updateChildren(getElement("page"), page.render(pageData, server));
  page.afterRender?.(pageData);
}

function showSignIn() {
  [isSigningIn, server] = [true, undefined];
  clearToken();
  const input = html.input({
    name: "token",
    type: "password",
    autocomplete: "off",
    required: true,
  });
  const signIn = async ({ token }) => {
    if (!/^[!-~]+$/.test(token.trim())) throw new Error("That token is wrong.");
    setToken(token);
    try {
      server = await sendRequest("GET", "server");
    } catch (error) {
      clearToken();
      throw error.status === 401 ? new Error("That token is wrong.") : error;
    }
    isSigningIn = false;
    navigate();
  };
  const field = renderField(
    "Token",
    input,
    "The server's management token, from BOTHWORLDS_TOKEN.",
  );
  const form = renderForm({ fields: field, submitLabel: "Sign in", submit: signIn });
  showPage({ title: "Sign in" });
  showProblem(null);
  showNotice("");
  getElement("navigation").hidden = true;
  getElement("page").append(html.h1(null, "Sign in"), html.section({ class: "narrow" }, form));
  input.focus();
}

/** Show `message` and mark the figures on the page as stale, or clear both if it is null. */
function showProblem(message) {
  showMessage("problem", message);
  getElement("page").classList.toggle("stale", message !== null && pageData !== undefined);
}

function describeFailure(error) {
  if (pageData === undefined) return `${error.message} Retrying.`;
  const age = formatDuration((Date.now() - loadedAt) / 1000);
  return `${error.message} The figures below are stale: they were loaded ${age} ago. Retrying.`;
}

async function checkStoreHealth() {
  try {
    await sendRequest("GET", "health");
    return null;
  } catch {
    return "The store is not accepting writes, so decisions and events fail, and these figures are stale.";
  }
}

async function reloadPage() {
  clearTimeout(pollTimer);
  if (isSigningIn) return;
  const request = ++latestRequest;
  const isCurrent = () => request === latestRequest && !isSigningIn;
  try {
    server ??= await sendRequest("GET", "server");
    getElement("navigation").hidden = false;
    getElement("sign-out").hidden = !getToken();
    getElement("demo").hidden = !server.demo;
    const health = page.load ? checkStoreHealth() : null;
    const data = await page.load?.();
    if (!isCurrent()) return;
    [pageData, loadedAt] = [data, Date.now()];
    renderPage();
    const problem = await health;
    if (isCurrent()) showProblem(problem);
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    if (!isCurrent()) return;
    if (error.status === 401) return showSignIn();
    if (error.status === 404 || error.status === 422) {
      showPage(createNotFoundPage(error.message));
      return reloadPage();
    }
    showProblem(describeFailure(error));
  } finally {
    const needsPolling = page.load || loadedAt === undefined;
    if (isCurrent() && needsPolling && !document.hidden)
      pollTimer = setTimeout(reloadPage, POLL_INTERVAL_MS);
  }
}

async function navigate() {
  if (isSigningIn) return;
  showPage(resolvePage(location.hash.slice(1)));
  showProblem(null);
  for (const link of getElement("navigation").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === location.hash ? "page" : null;
  }
  await reloadPage();
}

addEventListener("hashchange", async () => {
  showNotice("");
  await navigate();
  const heading = getElement("page").querySelector("h1");
  if (heading && !getElement("page").contains(document.activeElement)) {
    heading.tabIndex = -1;
    heading.focus();
  }
});
addEventListener("render", ({ detail }) => (detail.reload ? reloadPage() : renderPage()));
document.addEventListener("visibilitychange", () => {
  if (document.hidden || !page.load) return;
  if (Date.now() - loadedAt > POLL_INTERVAL_MS + READ_TIMEOUT_MS)
    getElement("page").classList.add("stale");
  reloadPage();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener(
  "change",
  () => page.load && renderPage(),
);
getElement("sign-out").addEventListener("click", showSignIn);
navigate();

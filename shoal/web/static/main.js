// Entry point: polls the server's status, and renders the current route when either changes.
// The page's text and URLs call a cluster a "topic"; the code calls it a cluster.

import { getJson } from "./api.js";
import { patchContent } from "./dom.js";
import { renderFallback } from "./fallback.js";
import { Pane } from "./pane.js";
import { handleKeyDown } from "./shortcuts.js";
import { buildHref, getRoute, navigate, state } from "./state.js";
import { renderHierarchyView } from "./views/hierarchy.js";
import { renderPasteView } from "./views/paste.js";
import { renderSearchView } from "./views/search.js";
import { renderTopicPanel } from "./views/topic.js";
import { renderTopicsView } from "./views/topics.js";
import { renderMessage } from "./widgets.js";

const POLL_INTERVAL_MS = 2000;
const RESIZE_DEBOUNCE_MS = 150;
const RENDERER_BY_VIEW = new Map([
  ["topics", renderTopicsView],
  ["hierarchy", renderHierarchyView],
  ["search", renderSearchView],
  ["paste", renderPasteView],
]);

const getElement = (selector) => document.querySelector(selector);
const viewPane = new Pane(getElement("#view"));
const topicPane = new Pane(getElement("#topic"));
let renderedRevision = null;
let focusReturnTarget = null;
let resizeTimer;

/** Fetch the status, and render if the store's revision has changed or `force` is true. */
async function refreshPage({ force }) {
  try {
    state.status = await getJson("status");
  } catch (error) {
    renderedRevision = null;
    return showConnectionStatus(error);
  }
  showConnectionStatus(null);
  if (force || renderedRevision !== state.status.revision) await renderRoute();
}

/** Show `error`, or clear it if null. During an outage, the last rendered content stays below a banner. */
function showConnectionStatus(error) {
  const needsFallback = Boolean(error && (!state.status || ["token", "no_model"].includes(error.code)));
  patchContent(getElement("#fallback"), needsFallback && renderFallback(error));
  patchContent(
    getElement("#outage"),
    error && !needsFallback && [renderMessage(error.message), " The figures below may be old."],
  );
  getElement("#outage").hidden = !error || needsFallback;
  getElement("#panes").hidden = needsFallback;
  getElement("#connection-status").textContent = error ? "Waiting" : "Live";
  getElement("#connection-status").classList.toggle("live", !error);
}

async function renderRoute() {
  const route = getRoute();
  renderedRevision = state.status.revision;
  topicPane.element.hidden = !route.topic;
  for (const link of document.querySelectorAll("[data-view]")) {
    link.href = buildHref({ view: link.dataset.view, q: null, topic: null });
    link.ariaCurrent = link.dataset.view === route.view ? "page" : null;
  }
  const renderView = RENDERER_BY_VIEW.get(route.view) ?? renderTopicsView;
  await Promise.all([
    viewPane.showView(`${route.view} ${route.q}`, () => renderView(route, viewPane.width)),
    route.topic && topicPane.showView(route.topic, () => renderTopicPanel(route)),
  ]);
}

/** Render the new route. Focus moves to the panel when it opens, and is restored when it closes. */
async function handleHashChange({ oldURL }) {
  const previousParameters = new URLSearchParams(new URL(oldURL).hash.slice(1));
  const route = getRoute();
  if (viewPane.element.contains(document.activeElement)) focusReturnTarget = document.activeElement;
  getElement("#search input").value = route.q ?? "";
  await refreshPage({ force: true });
  if (route.topic && route.topic !== previousParameters.get("topic")) {
    topicPane.element.focus({ preventScroll: true });
  } else if (!route.topic && previousParameters.get("topic")) {
    (focusReturnTarget?.isConnected ? focusReturnTarget : viewPane.element).focus();
  } else if (route.page !== (previousParameters.get("page") ?? undefined)) {
    getElement(".controls")?.scrollIntoView({ block: "nearest" });
  }
}

async function pollStatus() {
  if (!document.hidden) await refreshPage({ force: false });
  setTimeout(pollStatus, POLL_INTERVAL_MS);
}

getElement("#search").onsubmit = (event) => {
  event.preventDefault();
  navigate({ view: "search", q: event.target.q.value.trim(), topic: null });
};
addEventListener("hashchange", handleHashChange);
addEventListener("refresh", () => refreshPage({ force: true }));
addEventListener("keydown", handleKeyDown);
addEventListener("resize", () => {
  clearTimeout(resizeTimer);
  resizeTimer = setTimeout(() => renderedRevision && renderRoute(), RESIZE_DEBOUNCE_MS);
});
getElement("#search input").value = getRoute().q ?? "";
pollStatus();

// The default view: totals, new and rising clusters, the treemap and the paginated cluster list.

import { getJson } from "../api.js";
import { h } from "../dom.js";
import { formatCount, formatNumber, formatPercent, formatWindow } from "../format.js";
import { buildHref, navigate, state } from "../state.js";
import { renderTreemap } from "../treemap.js";
import {
  renderBadges,
  renderClusterLink,
  renderHeading,
  renderLabel,
  renderNotice,
  renderSparkline,
} from "../widgets.js";

const PAGE_SIZE = 50;
const MAX_TREND_CARDS = 4;
// Square pixels per treemap tile, on average. A smaller value shows more clusters, but fewer labels fit.
const MEAN_TILE_AREA = 11_000;
const MIN_TILES = 12;
const LABEL_BY_ORDER = { size: "Largest", trend: "Rising", newest: "Newest", label: "By name" };
const LABEL_BY_STATE = { active: "Active", provisional: "Provisional", archived: "Archived" };

/**
 * Fetch the clusters and return the view's content. The `state`, `order` and zero-based `page` of `route`
 * select the rows of the list. `width` is the pane's width in pixels, which sizes the treemap.
 */
export async function renderTopicsView(route, width) {
  const { order = "size", state: selectedState = "active" } = route;
  const offset = PAGE_SIZE * Math.max(0, parseInt(route.page) || 0);
  const height = Math.round(Math.min(Math.max(0.3 * width, 240), 340));
  const tileCount = Math.max(MIN_TILES, Math.round((width * height) / MEAN_TILE_AREA));
  const [largest, trending, listPage] = await Promise.all([
    getJson("clusters", { state: "active", limit: tileCount }),
    getJson("clusters", { state: "active", order: "trend", limit: MAX_TREND_CARDS }),
    getJson("clusters", { state: selectedState, order, offset, limit: PAGE_SIZE }),
  ]);
  return [
    renderTotals(state.status),
    state.status.collapsed && renderCollapseNotice(state.status.collapsed),
    renderTrends(trending.clusters.filter((cluster) => cluster.trend)),
    largest.size > 0 && renderTreemapFigure(largest, width, height),
    h(
      "section",
      { "data-key": "list", "aria-label": "All topics" },
      renderListControls(selectedState, order),
      renderClusterList(listPage, offset),
    ),
  ];
}

function renderTotals({ clusters: countByState, documents: documentCount, generation }) {
  const subtitle = `${formatCount(documentCount, "document")} · generation ${generation}`;
  return renderHeading(formatCount(countByState.active, "topic"), subtitle);
}

function renderCollapseNotice(clusterId) {
  const message =
    "One topic has taken most documents. Run `shoal bootstrap --from-store` to cluster them again, " +
    "or pin the topic if they are one subject.";
  return renderNotice("The model has collapsed", message, renderClusterLink(clusterId, {}, "Open the topic"));
}

function renderTrends(clusters) {
  const attributes = { class: "trends", "data-key": "trends", "aria-label": "New and rising" };
  return clusters.length > 0 && h("section", attributes, clusters.map(renderTrendCard));
}

function renderTrendCard(cluster) {
  const size = h("span", { class: "size" }, renderBadges(cluster), formatCount(cluster.size, "document"));
  return renderClusterLink(
    cluster.id,
    { class: "card", "data-key": cluster.id },
    h("span", { class: "card-text" }, renderLabel(cluster), size),
    renderSparkline(cluster),
  );
}

function renderTreemapFigure({ clusters, total: clusterCount, size: documentCount }, width, height) {
  const share = clusters.reduce((sum, cluster) => sum + cluster.size, 0) / documentCount;
  const caption = `The ${clusters.length} largest topics, with ${formatPercent(share)} of the documents.`;
  return h(
    "figure",
    null,
    renderTreemap(clusters, width, height),
    clusters.length < clusterCount && h("figcaption", null, caption),
  );
}

function renderListControls(selectedState, order) {
  const renderTab = ([name, label]) =>
    h(
      "a",
      { href: buildHref({ state: name, page: null }), "aria-current": name === selectedState && "true" },
      `${label} `,
      h("span", { class: "muted" }, formatNumber(state.status.clusters[name])),
    );
  const renderOption = ([value, label]) => h("option", { value, selected: value === order }, label);
  const onchange = (event) => navigate({ order: event.target.value, page: null });
  return h(
    "div",
    { class: "controls" },
    h("nav", { "aria-label": "States" }, Object.entries(LABEL_BY_STATE).map(renderTab)),
    h("select", { "aria-label": "Order", onchange }, Object.entries(LABEL_BY_ORDER).map(renderOption)),
  );
}

function renderClusterList({ clusters, total, window: activityWindow }, offset) {
  const pager = total > PAGE_SIZE || offset > 0 ? renderPager(total, offset) : null;
  if (!clusters.length) {
    const message =
      "A topic starts as provisional, is active once it has enough documents, and is archived after a long silence.";
    return [renderNotice("None here", message), pager];
  }
  const legend = `Each line shows a topic's share of ${formatWindow(activityWindow)}.`;
  return [
    h("ul", { class: "rows" }, clusters.map(renderClusterRow)),
    pager,
    h("p", { class: "legend" }, legend),
  ];
}

function renderClusterRow(cluster) {
  const link = renderClusterLink(
    cluster.id,
    { class: "row" },
    renderLabel(cluster),
    renderBadges(cluster),
    renderSparkline(cluster),
    h("span", { class: "size" }, formatNumber(cluster.size)),
  );
  return h("li", { "data-key": cluster.id }, link);
}

function renderPager(total, offset) {
  const renderPageLink = (text, targetOffset) =>
    h("a", { href: buildHref({ page: targetOffset / PAGE_SIZE }), "data-key": text }, text);
  const firstRow = formatNumber(Math.min(offset + 1, total));
  const lastRow = formatNumber(Math.min(offset + PAGE_SIZE, total));
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages", "data-key": "pager" },
    offset > 0 && renderPageLink("Previous", offset - PAGE_SIZE),
    h("span", { class: "muted" }, `${firstRow}–${lastRow} of ${formatNumber(total)}`),
    offset + PAGE_SIZE < total && renderPageLink("Next", offset + PAGE_SIZE),
  );
}

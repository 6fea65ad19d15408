// The side panel with the details of one cluster.

import { getJson } from "../api.js";
import { renderCorrectionButtons } from "../corrections.js";
import { renderDocumentList } from "../documents.js";
import { h } from "../dom.js";
import { formatCount, formatNumber, formatTime, formatWindow } from "../format.js";
import { buildHref } from "../state.js";
import {
  renderBadges,
  renderClusterLink,
  renderLabel,
  renderMeter,
  renderNotice,
  renderSparkline,
} from "../widgets.js";

const MAX_ABSORBED_IDS = 12;
const LABEL_BY_CORRECTION_KIND = {
  renamed: "Renamed",
  pinned: "Pinned",
  unpinned: "Unpinned",
  merged: "Took in another topic",
  split: "Split",
  parted: "Kept apart from another topic",
  moved: "A document was moved in",
};

/** Fetch the cluster whose id is the route's `topic`, or its successor, and return the panel's content. */
export async function renderTopicPanel({ topic: clusterId }) {
  const closeLink = h(
    "a",
    { class: "close", href: buildHref({ topic: null }), "aria-keyshortcuts": "Escape" },
    "Close",
  );
  const content = await getJson(`clusters/${encodeURIComponent(clusterId)}`).then(
    (cluster) => renderDetails(cluster, clusterId),
    (error) => renderNotice("No topic to show", error.message),
  );
  return [closeLink, content];
}

function renderDetails(cluster, requestedId) {
  const renderPhrase = (phrase) => h("li", { dir: "auto" }, phrase);
  const renderDocuments = (documents) => renderDocumentList(documents, cluster);
  const size = formatCount(cluster.size, "document");
  const caption = h("figcaption", null, `Its share of ${formatWindow(cluster.window)}`);
  return [
    h("h2", { class: "name" }, renderLabel(cluster)),
    h("p", { class: "cluster-summary" }, renderBadges(cluster), size, h("code", null, cluster.id)),
    requestedId !== cluster.id && h("p", { class: "muted" }, `${requestedId} was merged into this topic.`),
    renderCorrectionButtons(cluster),
    h("figure", null, renderSparkline(cluster), caption),
    renderSection("Phrases", cluster.phrases, (phrases) =>
      h("ul", { class: "chips" }, phrases.map(renderPhrase)),
    ),
    renderSection("Neighbours", cluster.neighbours, (neighbours) =>
      h("ul", null, neighbours.map(renderNeighbour)),
    ),
    renderSection("Typical samples", cluster.samples, renderDocuments),
    renderSection("Latest documents", cluster.latest, renderDocuments),
    renderSection(
      "Lineage",
      renderLineageItems(cluster.lineage),
      (items) => h("ul", { class: "lineage" }, items),
      "Never merged or split.",
    ),
  ];
}

function renderSection(title, items, renderItems, emptyMessage = "None yet.") {
  const content = items.length ? renderItems(items) : h("p", { class: "muted" }, emptyMessage);
  return h("section", { "aria-label": title }, h("h3", null, title), content);
}

function renderNeighbour(neighbour) {
  const similarity = h("span", { class: "size", title: "Similarity" }, neighbour.similarity.toFixed(2));
  const meter = renderMeter(neighbour.similarity);
  const link = renderClusterLink(neighbour.id, { class: "row" }, renderLabel(neighbour), meter, similarity);
  return h("li", { "data-key": neighbour.id }, link);
}

function renderLineageItems({ origin, parts, absorbed, apart, corrections }) {
  const renderRelation = (prefix, cluster) => [
    prefix,
    renderClusterLink(cluster.id, null, renderLabel(cluster)),
  ];
  const absorbedIds = absorbed.slice(0, MAX_ABSORBED_IDS).map((id) => [" ", h("code", null, id)]);
  const hiddenCount = absorbed.length - MAX_ABSORBED_IDS;
  const lines = [
    origin && renderRelation("Split from ", origin),
    ...parts.map((cluster) => renderRelation("Split off ", cluster)),
    ...apart.map((cluster) => renderRelation("Kept apart from ", cluster)),
    absorbed.length > 0 && [
      "Absorbed",
      absorbedIds,
      hiddenCount > 0 && ` and ${formatNumber(hiddenCount)} more`,
    ],
    ...corrections.map(renderCorrection),
  ];
  return lines.filter(Boolean).map((line) => h("li", null, line));
}

function renderCorrection({ kind, time }) {
  return [
    LABEL_BY_CORRECTION_KIND[kind] ?? kind,
    h("span", { class: "muted" }, ` by hand, ${formatTime(time)}`),
  ];
}

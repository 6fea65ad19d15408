// The search view: matching clusters, each with its matching documents.

import { getJson } from "../api.js";
import { renderDocumentList } from "../documents.js";
import { h } from "../dom.js";
import { formatCount } from "../format.js";
import { renderBadges, renderClusterLink, renderHeading, renderLabel, renderNotice } from "../widgets.js";

const MAX_DOCUMENTS = 30;
const MAX_DOCUMENTS_PER_CLUSTER = 5;
const MAX_NAME_MATCHES = 5;

/** Search cluster names, cluster ids and documents for the route's `q`, and return the view's content. */
export async function renderSearchView({ q: query = "" }) {
  const [nameSearch, textSearch] = await Promise.allSettled([
    getJson("clusters", { match: query, limit: MAX_NAME_MATCHES }),
    getJson("search", { q: query, limit: MAX_DOCUMENTS }),
  ]);
  // The text search fails on a query with no searchable word, but that query can still match a name or an id.
  const nameMatches = nameSearch.value?.clusters ?? [];
  if (textSearch.reason && !nameMatches.length) throw textSearch.reason;
  const matches = [...nameMatches, ...(textSearch.value ?? [])];
  const clustersById = new Map(matches.map((cluster) => [cluster.id, cluster]));
  const heading = renderHeading(["Results for “", h("bdi", null, query), "”"]);
  const emptyNotice = renderNotice(
    "Nothing matches",
    "Try another word. A broad one also finds narrower ones.",
  );
  return [heading, clustersById.size ? [...clustersById.values()].map(renderResult) : emptyNotice];
}

function renderResult(cluster) {
  const size = h("span", { class: "size" }, formatCount(cluster.size, "document"));
  return h(
    "section",
    { class: "result", "data-key": cluster.id },
    h("h2", null, renderClusterLink(cluster.id, null, renderLabel(cluster)), renderBadges(cluster), size),
    renderDocumentList(cluster.documents?.slice(0, MAX_DOCUMENTS_PER_CLUSTER) ?? [], cluster),
  );
}

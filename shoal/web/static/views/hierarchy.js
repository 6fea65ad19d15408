// The Hierarchy view: a tree whose leaves are clusters. Only expanded branches are rendered.

import { getJson } from "../api.js";
import { h } from "../dom.js";
import { formatCount, formatNumber } from "../format.js";
import { requestRefresh, state } from "../state.js";
import {
  renderButton,
  renderClusterLink,
  renderHeading,
  renderLabel,
  renderMeter,
  renderNotice,
} from "../widgets.js";

const CHILDREN_PAGE_SIZE = 50;
const MAX_AUTO_EXPAND_CLUSTERS = 40; // with more clusters, branches start collapsed
// The tree is cached because a large one is expensive to build, and frequent changes make it hard to read.
const CACHE_TTL_MS = 30_000;

const childLimitByBranchKey = new Map(); // how many children are visible; 0 means collapsed
let cache = null;

/** Fetch the hierarchy, unless it is cached, and return the view's content. */
export async function renderHierarchyView() {
  const cacheKey = `${state.status.generation} ${state.correctionCount}`;
  const { revision } = state.status;
  const isStale = cache && cache.revision !== revision && Date.now() - cache.fetchedAt > CACHE_TTL_MS;
  if (cache?.key !== cacheKey || isStale) {
    cache = { key: cacheKey, revision, root: await getJson("hierarchy"), fetchedAt: Date.now() };
  }
  const { root } = cache;
  if (!root.children.length) {
    return renderNotice("No topics yet", "The hierarchy appears once there are active topics.");
  }
  const options = {
    maxSize: root.children[0].size || 1,
    autoExpand: countLeaves(root) <= MAX_AUTO_EXPAND_CLUSTERS,
  };
  const childLimit = childLimitByBranchKey.get("") ?? CHILDREN_PAGE_SIZE;
  return [
    renderHeading("Hierarchy", "Similar topics, grouped"),
    h("div", { class: "tree" }, renderChildren(root, "", childLimit, options)),
  ];
}

function renderChildren(branch, branchKey, childLimit, options) {
  const items = branch.children.slice(0, childLimit).map((child) => renderNode(child, branchKey, options));
  const hiddenCount = branch.children.length - childLimit;
  const showMoreButton = renderButton(
    `Show more (${formatNumber(hiddenCount)} left)`,
    () => setChildLimit(branchKey, childLimit + CHILDREN_PAGE_SIZE),
    { class: "borderless" },
  );
  return h("ul", null, items, hiddenCount > 0 && h("li", null, showMoreButton));
}

function renderNode(node, parentKey, options) {
  const size = [
    renderMeter(node.size / options.maxSize),
    h("span", { class: "size" }, formatNumber(node.size)),
  ];
  if (node.cluster) {
    const link = renderClusterLink(node.cluster, { class: "row" }, renderLabel(node), size);
    return h("li", { "data-key": node.cluster }, link);
  }
  const branchKey = `${parentKey}/${getLargestLeafId(node)}`;
  const childLimit = childLimitByBranchKey.get(branchKey) ?? (options.autoExpand ? CHILDREN_PAGE_SIZE : 0);
  const isExpanded = childLimit > 0;
  const toggleButton = renderButton(
    [renderLabel(node), h("span", { class: "muted" }, formatCount(countLeaves(node), "topic")), size],
    () => setChildLimit(branchKey, isExpanded ? 0 : CHILDREN_PAGE_SIZE),
    { class: "row", "aria-expanded": String(isExpanded) },
  );
  const children = isExpanded && renderChildren(node, branchKey, childLimit, options);
  return h("li", { "data-key": branchKey }, toggleButton, children);
}

function setChildLimit(branchKey, childLimit) {
  childLimitByBranchKey.set(branchKey, childLimit);
  requestRefresh();
}

function countLeaves(node) {
  return node.cluster ? 1 : node.children.reduce((total, child) => total + countLeaves(child), 0);
}

function getLargestLeafId(node) {
  return node.cluster ?? getLargestLeafId(node.children[0]);
}

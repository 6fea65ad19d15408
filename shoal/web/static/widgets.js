// Small components shared by the views.

import { h } from "./dom.js";
import { buildHref, getRoute } from "./state.js";

/** Return a link that opens the panel of `clusterId`. `attributes` and `children` are passed to `h`. */
export function renderClusterLink(clusterId, attributes, ...children) {
  const ariaCurrent = getRoute().topic === clusterId && "true";
  return h(
    "a",
    { href: buildHref({ topic: clusterId }), "aria-current": ariaCurrent, ...attributes },
    children,
  );
}

/** Return the label of `cluster`, isolated from the direction of the surrounding text. */
export function renderLabel(cluster) {
  return h("bdi", { class: "label" }, cluster.label);
}

/** Return a cluster's badges: its `trend` if any, its `state` unless active, and "pinned" if `pinned`. */
export function renderBadges({ trend, state, pinned = false }) {
  const kinds = [trend, state !== "active" && state, pinned && "pinned"].filter(Boolean);
  return kinds.map((kind) => h("span", { class: `badge ${kind}` }, kind));
}

/** Return a button that shows `content` and calls `onclick`. `attributes` are passed to `h`. */
export function renderButton(content, onclick, attributes) {
  return h("button", { type: "button", onclick, ...attributes }, content);
}

/** Return `message` as child nodes, with text between backticks in <code> elements. */
export function renderMessage(message) {
  return message.split("`").map((segment, index) => (index % 2 ? h("code", null, segment) : segment));
}

/** Return a centred block with the heading `title`, then `message` (see `renderMessage`), then `children`. */
export function renderNotice(title, message, ...children) {
  return h("div", { class: "notice" }, h("h2", null, title), h("p", null, renderMessage(message)), children);
}

/** Return a horizontal bar filled to `fraction` (0 to 1). */
export function renderMeter(fraction) {
  const bar = h("span", { style: `width: ${100 * fraction}%` });
  return h("span", { class: "meter", "aria-hidden": "true" }, bar);
}

/** Return an SVG chart of a cluster's `activity` (document counts per bucket), coloured by its `trend`. */
export function renderSparkline({ activity, trend }) {
  // Smooth with a 1-2-1 kernel, because the counts of a small cluster are noisy.
  const smoothed = activity.map(
    (count, index) => (activity[index - 1] ?? count) + 2 * count + (activity[index + 1] ?? count),
  );
  const maxValue = Math.max(...smoothed, 1);
  const maxX = activity.length - 1;
  const points = smoothed.map((value, index) => `${index},${(19 - (18 * value) / maxValue).toFixed(1)}`);
  const linePath = `M${points.join("L")}`;
  return h(
    "svg",
    {
      class: `sparkline ${trend ?? ""}`,
      viewBox: `0 0 ${maxX} 20`,
      preserveAspectRatio: "none",
      "aria-hidden": "true",
    },
    h("path", { class: "area", d: `${linePath}L${maxX},20L0,20Z` }),
    h("path", { class: "line", d: linePath }),
  );
}

/** Return a view's heading: `title`, followed by `subtitle` if there is one. Both are children for `h`. */
export function renderHeading(title, subtitle) {
  return h(
    "div",
    { class: "heading" },
    h("h1", null, title),
    subtitle && h("p", { class: "muted" }, subtitle),
  );
}

// The squarified treemap of Bruls, Huizing and van Wijk: rows of tiles with aspect ratios close to 1.

import { h } from "./dom.js";
import { formatCount, formatNumber } from "./format.js";
import { renderBadges, renderClusterLink, renderLabel } from "./widgets.js";

/**
 * Return a treemap of `width` by `height` pixels for `clusters`, which are sorted by descending size.
 * The tiles are not in the tab order, because the cluster list has the same links.
 */
export function renderTreemap(clusters, width, height) {
  const nonEmptyClusters = clusters.filter((cluster) => cluster.size > 0);
  const sizes = nonEmptyClusters.map((cluster) => cluster.size);
  const tiles = computeLayout(sizes, width, height).map((box, index) => {
    const cluster = nonEmptyClusters[index];
    const position = `left: ${(100 * box.x) / width}%; top: ${(100 * box.y) / height}%`;
    const dimensions = `width: ${(100 * box.width) / width}%; height: ${(100 * box.height) / height}%`;
    const attributes = {
      class: `tile ${cluster.trend ?? ""}`,
      style: `${position}; ${dimensions}; --relative-size: ${cluster.size / sizes[0]}`,
      title: `${cluster.label}: ${formatCount(cluster.size, "document")}`,
      tabindex: "-1",
      "data-key": cluster.id,
    };
    const trendBadge = renderBadges({ trend: cluster.trend, state: "active" });
    const size = h("span", { class: "size" }, formatNumber(cluster.size), trendBadge);
    return renderClusterLink(cluster.id, attributes, h("span", null, renderLabel(cluster), size));
  });
  return h("div", { class: "treemap", style: `height: ${height}px`, "aria-hidden": "true" }, tiles);
}

/** Return a box `{x, y, width, height}` per entry of `sizes` (descending). The boxes fill the area. */
function computeLayout(sizes, width, height) {
  const scale = (width * height) / computeSum(sizes);
  const areas = sizes.map((size) => size * scale);
  const freeBox = { x: 0, y: 0, width, height };
  const boxes = [];
  while (areas.length) {
    const rowLength = Math.min(freeBox.width, freeBox.height);
    const row = [areas.shift()];
    while (
      areas.length &&
      computeWorstAspectRatio([...row, areas[0]], rowLength) <= computeWorstAspectRatio(row, rowLength)
    ) {
      row.push(areas.shift());
    }
    const [mainAxis, crossAxis, mainDimension, crossDimension] =
      freeBox.width >= freeBox.height ? ["y", "x", "height", "width"] : ["x", "y", "width", "height"];
    const thickness = computeSum(row) / rowLength;
    let position = freeBox[mainAxis];
    for (const area of row) {
      boxes.push({
        [mainAxis]: position,
        [crossAxis]: freeBox[crossAxis],
        [mainDimension]: area / thickness,
        [crossDimension]: thickness,
      });
      position += area / thickness;
    }
    freeBox[crossAxis] += thickness;
    freeBox[crossDimension] -= thickness;
  }
  return boxes;
}

function computeWorstAspectRatio(rowAreas, rowLength) {
  const squaredThickness = (computeSum(rowAreas) / rowLength) ** 2;
  return Math.max(rowAreas[0] / squaredThickness, squaredThickness / rowAreas.at(-1));
}

function computeSum(values) {
  return values.reduce((total, value) => total + value, 0);
}

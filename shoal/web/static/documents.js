// The list of a cluster's documents.

import { renderMoveButton } from "./corrections.js";
import { h } from "./dom.js";
import { formatTime } from "./format.js";

const MAX_UNCOLLAPSED_LENGTH = 220; // characters; a longer text is collapsed until it is clicked
const MAX_TEXT_LENGTH = 5000; // characters; a longer text is truncated

/** Return a list element for `documents`, which are members of `cluster`. */
export function renderDocumentList(documents, cluster) {
  const items = documents.map((document) => renderDocument(document, cluster));
  return h("ul", { class: "documents" }, items);
}

function renderDocument(document, cluster) {
  const time =
    document.timestamp && h("time", { datetime: document.timestamp }, formatTime(document.timestamp));
  const id = h("bdi", { class: "id" }, document.id);
  return h(
    "li",
    { "data-key": document.id },
    renderText(document.text),
    h("div", { class: "meta" }, id, time, renderMoveButton(document, cluster)),
  );
}

function renderText(text) {
  if (text.length <= MAX_UNCOLLAPSED_LENGTH) return h("p", { dir: "auto" }, text);
  const displayedText = text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH)}…` : text;
  return h("details", null, h("summary", { dir: "auto" }, h("span", null, displayedText)));
}

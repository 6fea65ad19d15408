// The "Try a text" view: the cluster that a pasted text would be assigned to, and the terms behind its score.

import { postJson } from "../api.js";
import { h } from "../dom.js";
import { formatPercent } from "../format.js";
import { requestRefresh } from "../state.js";
import {
  renderBadges,
  renderClusterLink,
  renderHeading,
  renderLabel,
  renderMeter,
  renderNotice,
} from "../widgets.js";

const INPUT_DEBOUNCE_MS = 250;
const MAX_WORD_ROWS = 40;
const MIN_TERM_SHARE = 0.01; // terms with a smaller fraction of the score are not shown

let text = "";
let debounceTimer;

/** Request the explanation of the current text, if there is one, and return the view's content. */
export async function renderPasteView() {
  const explanation =
    text.trim() && (await postJson("explain", { text }).then(renderExplanation, renderError));
  const textareaAttributes = {
    rows: 5,
    dir: "auto",
    "aria-label": "Text",
    placeholder: "Paste a ticket, an article or a post",
    oninput: handleInput,
  };
  return [
    renderHeading("Try a text", "Nothing is stored or learnt"),
    h("textarea", textareaAttributes, text),
    explanation,
  ];
}

function handleInput(event) {
  text = event.target.value;
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(requestRefresh, INPUT_DEBOUNCE_MS);
}

function renderError(error) {
  return renderNotice("That could not be tried", error.message);
}

function renderExplanation({ outcome, cluster: clusterId, clusters: candidates, words }) {
  const assigned = candidates.find((candidate) => candidate.cluster === clusterId);
  const message = {
    assigned: [
      "It would join ",
      renderClusterLink(clusterId, null, assigned ? renderLabel(assigned) : clusterId),
      ".",
    ],
    spawned: "It fits no topic well, so it would open a new one.",
    empty: "It has no usable word, so it would get no topic.",
  }[outcome];
  return [
    h("p", { class: "outcome", role: "status" }, message),
    candidates.map(renderCandidate),
    words.length > 0 && renderWordSenses(words),
  ];
}

function renderCandidate(candidate) {
  const { cluster: clusterId, score } = candidate;
  const terms = [...candidate.terms, { term: "similar meaning", share: candidate.embedding_share }];
  const chips = terms.filter(({ share }) => share >= MIN_TERM_SHARE).map(renderTermChip);
  const link = renderClusterLink(clusterId, null, renderLabel(candidate));
  const scoreText = h("span", { class: "size" }, `score ${score.toFixed(2)}`);
  return h(
    "section",
    { class: "result", "data-key": clusterId },
    h("h2", null, link, renderBadges(candidate), renderMeter(score), scoreText),
    h("ul", { class: "chips", "aria-label": "What it has in common" }, chips),
  );
}

function renderTermChip({ term, share }) {
  return h("li", null, h("bdi", null, term), " ", h("span", { class: "muted" }, formatPercent(share)));
}

function renderWordSenses(words) {
  const renderWordRow = ({ word, sense, hypernyms }) =>
    renderTableRow("td", word, sense ?? "–", hypernyms.map(getLemma).join(" › "));
  const table = h(
    "table",
    null,
    renderTableRow("th", "Word", "WordNet sense", "A kind of"),
    words.slice(0, MAX_WORD_ROWS).map(renderWordRow),
  );
  return h("details", { class: "word-senses" }, h("summary", null, "How its words were read"), table);
}

function renderTableRow(cellTag, ...values) {
  const cells = values.map((value) => h(cellTag, null, value));
  return h("tr", null, cells);
}

/** Return the lemma of a WordNet synset name: "heavenly body" for "heavenly_body.n.01". */
function getLemma(synset) {
  return synset.replace(/\.[a-z]\.\d+$/, "").replaceAll("_", " ");
}

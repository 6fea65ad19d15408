// The modal form that confirms a correction, its cluster picker, and the toast that reports the result.

import { getJson } from "./api.js";
import { h, patchContent } from "./dom.js";
import { formatNumber } from "./format.js";
import { renderBadges, renderButton, renderLabel, renderMessage } from "./widgets.js";

const MAX_PICKER_OPTIONS = 8;
const TOAST_DURATION_MS = 6000;

const dialog = document.querySelector("dialog");
const toast = document.querySelector("#toast");
let toastTimer;

/** Show `message` for TOAST_DURATION_MS, replacing the previous toast. */
export function showToast(message) {
  toast.textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.textContent = ""), TOAST_DURATION_MS);
}

/**
 * Open a modal form.
 *
 * @param {object} options
 * @param {string} options.title The heading.
 * @param {string} options.description The text below the heading.
 * @param {Node | Node[]} [options.field] The form's inputs, if it has any.
 * @param {string} options.submitLabel The text of the submit button.
 * @param {(values: any) => Promise<void>} options.onSubmit Receives the form's values by input name. The
 *   dialog closes if it succeeds; otherwise the dialog stays open and shows the error.
 */
export function openFormDialog({ title, description, field, submitLabel, onSubmit }) {
  const errorMessage = h("p", { class: "error", role: "alert" });
  const submitButton = h("button", { class: "primary" }, submitLabel);
  async function handleSubmit(event) {
    event.preventDefault();
    submitButton.disabled = true;
    try {
      await onSubmit(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      patchContent(errorMessage, renderMessage(error.message));
    }
    submitButton.disabled = false;
  }
  const cancelButton = renderButton("Cancel", () => dialog.close());
  const form = h(
    "form",
    { onsubmit: handleSubmit },
    h("h2", { id: "dialog-title" }, title),
    h("p", { class: "muted" }, description),
    field,
    errorMessage,
    h("div", { class: "actions" }, cancelButton, submitButton),
  );
  dialog.replaceChildren(form);
  dialog.showModal();
  dialog.querySelector("input")?.select();
}

/**
 * Return a search box and a radio group, named `selectedId`, that selects any cluster except `excludedId`.
 * While the search box is empty, `suggestedClusters` are listed first.
 */
export function renderClusterPicker(excludedId, suggestedClusters = []) {
  const optionList = h("div", { class: "picker-options", role: "radiogroup", "aria-label": "Topics" });
  const searchInput = h("input", {
    type: "search",
    "aria-label": "Find a topic",
    placeholder: "Find a topic by name or id",
    oninput: updateOptions,
  });
  async function updateOptions() {
    const query = searchInput.value;
    try {
      const { clusters } = await getJson("clusters", { match: query, limit: MAX_PICKER_OPTIONS + 1 });
      if (query !== searchInput.value) return; // the response is stale
      const candidates = query ? clusters : [...suggestedClusters, ...clusters];
      const clustersById = new Map(candidates.map((cluster) => [cluster.id, cluster]));
      clustersById.delete(excludedId);
      const options = [...clustersById.values()].slice(0, MAX_PICKER_OPTIONS).map(renderPickerOption);
      const emptyMessage = h("p", { class: "muted" }, "No other topic has that in its name.");
      patchContent(optionList, options.length ? options : emptyMessage);
    } catch (error) {
      patchContent(optionList, h("p", { class: "error" }, renderMessage(error.message)));
    }
  }
  updateOptions();
  return [searchInput, optionList];
}

function renderPickerOption(cluster) {
  const radio = h("input", { type: "radio", name: "selectedId", value: cluster.id, required: true });
  const size = h("span", { class: "size" }, formatNumber(cluster.size));
  return h("label", { "data-key": cluster.id }, radio, renderLabel(cluster), renderBadges(cluster), size);
}

// Buttons and dialogs that apply user corrections to a cluster or a document.

import { postJson } from "./api.js";
import { openFormDialog, renderClusterPicker, showToast } from "./dialog.js";
import { h } from "./dom.js";
import { navigate, state } from "./state.js";
import { renderButton } from "./widgets.js";

/** Return the correction buttons for `cluster`, or null if the server is read-only. */
export function renderCorrectionButtons(cluster) {
  if (state.status.read_only) return null;
  const handlePinClick = () => togglePin(cluster).catch((error) => showToast(error.message));
  return h(
    "div",
    { class: "actions", role: "group", "aria-label": "Corrections" },
    renderButton("Rename", () => openRenameDialog(cluster)),
    renderButton(cluster.pinned ? "Unpin" : "Pin", handlePinClick),
    renderButton("Merge", () => openMergeDialog(cluster)),
    renderButton("Split", () => openSplitDialog(cluster)),
    renderButton("Keep apart", () => openCannotLinkDialog(cluster)),
  );
}

/** Return the button that moves `document` out of `cluster`, or null if the server is read-only. */
export function renderMoveButton(document, cluster) {
  if (state.status.read_only) return null;
  const attributes = { class: "borderless", "aria-label": `Move ${document.id}` };
  return renderButton("Move", () => openMoveDialog(document, cluster), attributes);
}

/** POST a correction, show `formatMessage(affectedClusters)` in a toast, and apply `routeChanges`. */
async function submitCorrection(kind, body, formatMessage, routeChanges = {}) {
  const affectedClusters = await postJson(`corrections/${kind}`, body);
  showToast(formatMessage(affectedClusters));
  state.correctionCount += 1;
  navigate(routeChanges);
}

function openRenameDialog(cluster) {
  const formatMessage = ([renamed]) => `Renamed to “${renamed.label}”.`;
  openFormDialog({
    title: "Rename this topic",
    description: "Shoal will keep your name, whatever the topic takes in.",
    field: h("input", {
      name: "name",
      value: cluster.label,
      "aria-label": "Name",
      required: true,
      autocomplete: "off",
    }),
    submitLabel: "Rename",
    onSubmit: ({ name }) => submitCorrection("rename", { cluster: cluster.id, name }, formatMessage),
  });
}

function togglePin(cluster) {
  const message = cluster.pinned
    ? "Unpinned."
    : "Pinned: Shoal will not merge, split, relabel or archive it.";
  return submitCorrection(cluster.pinned ? "unpin" : "pin", { cluster: cluster.id }, () => message);
}

function openMergeDialog(cluster) {
  const formatMessage = ([successor]) => `Merged into “${successor.label}”.`;
  openFormDialog({
    title: `Merge “${cluster.label}” into…`,
    description:
      "The topic you choose keeps its id, and this one's id leads to it. Names and pins carry over. There is no undo.",
    field: renderClusterPicker(cluster.id, cluster.neighbours),
    submitLabel: "Merge",
    onSubmit: ({ selectedId }) => {
      const body = { cluster: cluster.id, into: requireSelection(selectedId) };
      return submitCorrection("merge", body, formatMessage, { topic: selectedId });
    },
  });
}

function openSplitDialog(cluster) {
  const formatMessage = (clusters) => `Split off “${clusters.at(-1).label}”.`;
  openFormDialog({
    title: `Split “${cluster.label}”?`,
    description:
      "It is cut in two where its documents differ most. The larger part keeps the id, and the two stay apart.",
    submitLabel: "Split",
    onSubmit: () => submitCorrection("split", { cluster: cluster.id }, formatMessage),
  });
}

function openCannotLinkDialog(cluster) {
  const formatMessage = ([, other]) => `It stays apart from “${other.label}”.`;
  openFormDialog({
    title: `Keep “${cluster.label}” apart from…`,
    description: "Shoal will never merge the two. You still can.",
    field: renderClusterPicker(cluster.id, cluster.neighbours),
    submitLabel: "Keep apart",
    onSubmit: ({ selectedId }) => {
      const body = { cluster: cluster.id, other: requireSelection(selectedId) };
      return submitCorrection("apart", body, formatMessage);
    },
  });
}

function openMoveDialog(document, cluster) {
  const formatMessage = ([target]) => `Moved to “${target.label}”.`;
  openFormDialog({
    title: `Move ${document.id} to…`,
    description: "It stays there until its text changes.",
    field: renderClusterPicker(cluster.id, cluster.neighbours),
    submitLabel: "Move",
    onSubmit: ({ selectedId }) => {
      const body = { document: document.id, cluster: requireSelection(selectedId) };
      return submitCorrection("move", body, formatMessage);
    },
  });
}

function requireSelection(clusterId) {
  if (!clusterId) throw new Error("Choose a topic first.");
  return clusterId;
}

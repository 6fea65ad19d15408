// Keyboard shortcuts, in addition to the native ones of links, buttons and dialogs.

import { getRoute, navigate } from "./state.js";

const ROW_OFFSET_BY_KEY = { ArrowDown: 1, ArrowUp: -1 };

/** Handle a keydown `event`: "/" focuses the search, Escape closes the panel, arrows move between rows. */
export function handleKeyDown(event) {
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (hasModifier || event.target.closest("input, textarea, select, dialog")) return;
  if (event.key === "/") {
    event.preventDefault();
    document.querySelector("#search input").select();
  } else if (event.key === "Escape" && getRoute().topic) {
    navigate({ topic: null });
  } else if (event.key in ROW_OFFSET_BY_KEY && event.target.matches(".row")) {
    event.preventDefault();
    const rows = [...event.target.closest("main, aside").querySelectorAll(".row")];
    rows[rows.indexOf(event.target) + ROW_OFFSET_BY_KEY[event.key]]?.focus();
  }
}

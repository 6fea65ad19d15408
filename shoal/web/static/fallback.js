// Screens that replace the views if the token is not accepted, there is no model or the server is down.

import { hasToken, storeToken } from "./api.js";
import { h } from "./dom.js";
import { requestRefresh } from "./state.js";
import { renderNotice } from "./widgets.js";

/** Return the screen for `error`, the ApiError of a failed status request. */
export function renderFallback(error) {
  if (error.code === "token") return renderTokenForm();
  const retryHint = h("p", { class: "muted" }, "This page keeps trying, and fills in by itself.");
  if (error.code !== "no_model") return renderNotice("No connection", error.message, retryHint);
  return renderNotice(
    "No topics yet",
    error.message,
    h("pre", null, "shoal bootstrap tickets.csv"),
    retryHint,
  );
}

function renderTokenForm() {
  function handleSubmit(event) {
    event.preventDefault();
    storeToken(event.target.token.value.trim());
    requestRefresh();
  }
  const tokenInput = h("input", {
    name: "token",
    type: "password",
    autocomplete: "off",
    "aria-label": "Token",
    pattern: " *[!-~]+ *",
    required: true,
    autofocus: true,
  });
  return renderNotice(
    "This page needs its token",
    "It is the value of `SHOAL_TOKEN` where the server runs.",
    h("form", { onsubmit: handleSubmit }, tokenInput, h("button", { class: "primary" }, "Open")),
    hasToken() && h("p", { class: "error", role: "alert" }, "That is not the token."),
  );
}

// State shared by all views. The route is stored in the URL fragment, so links and the Back button work.

/** `status` is the last response of `api/status`; `correctionCount` counts this page's corrections. */
export const state = { status: null, correctionCount: 0 };

/** Return the URL fragment's fields: `view` and, if set, `topic`, `q`, `state`, `order` and `page`. */
export function getRoute() {
  return { view: "topics", ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

/** Return the current URL fragment with `routeChanges` applied. A falsy value removes a field. */
export function buildHref(routeChanges) {
  const parameters = Object.entries({ ...getRoute(), ...routeChanges }).filter(([, value]) => value);
  return `#${new URLSearchParams(parameters)}`;
}

/** Apply `routeChanges` to the URL, as in `buildHref`, and refresh even if the URL is unchanged. */
export function navigate(routeChanges) {
  const href = buildHref(routeChanges);
  if (location.hash === href) requestRefresh();
  else location.hash = href;
}

/** Make main.js fetch the status and render the current route again. */
export function requestRefresh() {
  dispatchEvent(new Event("refresh"));
}

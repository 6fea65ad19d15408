// HTTP API client. URLs are relative, so a reverse proxy can serve the page under any path.

const TOKEN_STORAGE_KEY = "shoal-token";
const REQUEST_TIMEOUT_MS = 60_000;

/** A failed request. `code` is the API's error code, or "unreachable" if the API sent none. */
export class ApiError extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** Store the bearer `token` until the tab closes. It is sent only in the Authorization header. */
export function storeToken(token) {
  sessionStorage.setItem(TOKEN_STORAGE_KEY, token);
}

/** Return whether a token, valid or not, is stored for this tab. */
export function hasToken() {
  return sessionStorage.getItem(TOKEN_STORAGE_KEY) !== null;
}

/** GET `api/<path>` with the `query` parameters. Resolve to the parsed body, or reject with an ApiError. */
export function getJson(path, query = {}) {
  return sendRequest(`${path}?${new URLSearchParams(query)}`, {});
}

/** POST `body` as JSON to `api/<path>`. Resolve to the parsed response, or reject with an ApiError. */
export function postJson(path, body) {
  return sendRequest(path, { method: "POST", body: JSON.stringify(body) });
}

async function sendRequest(path, options) {
  const headers = { "Content-Type": "application/json" };
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN_STORAGE_KEY)}`;
  const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
  let response;
  try {
    response = await fetch(`api/${path}`, { ...options, headers, signal });
  } catch {
    throw new ApiError("unreachable", "The server does not answer. Check that `shoal serve` is running.");
  }
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw new ApiError(body?.code ?? "unreachable", body?.error ?? `The server answered ${response.status}.`);
}

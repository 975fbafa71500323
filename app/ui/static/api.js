// Calls to the service. Addresses are relative, so the page also works behind a path prefix.

import { askForKey, currentKey, forgetKey } from "./key.js";

const RETRY_MILLISECONDS = 1000;
const GATEWAY_STATUSES = [502, 503, 504];
const banner = document.querySelector("#offline");

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

const problemOf = (message, code, option) => Object.assign(new Error(message), { code, option });

/**
 * The response, if it is a success; else an Error with the service's words, `code` and `option`.
 * A call that has a `signal` only reads, so it is repeated until the service answers.
 */
export async function call(path, options = {}) {
  const key = currentKey();
  const response = await answered(path, options, key);
  if (response.ok) return response;

  const problem = await response.json().catch(() => ({}));
  if (response.status === 401 || problem.code === "forbidden") {
    if (key === currentKey()) {
      forgetKey();
      const refusal = response.status === 401 ? "That key was not accepted." : problem.detail;
      await askForKey(key ? refusal : undefined);
    }
    if (currentKey()) return call(path, options);
    throw problemOf("This service needs a key.", "needs_key");
  }
  const message = problem.detail ?? `The service answered ${response.status}.`;
  throw problemOf(message, problem.code, problem.option);
}

export const ask = async (path, options) => (await call(path, options)).json();

async function answered(path, { method, json, form, file, accept, signal }, key) {
  const headers = { Accept: accept ?? "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  if (json) headers["Content-Type"] = "application/json";
  const body = json ? JSON.stringify(json) : form ? formData(form) : file;
  const request = { method: method ?? (body ? "POST" : "GET"), headers, body, signal };
  try {
    for (;;) {
      const response = await fetch(path, request).catch(() => null);
      signal?.throwIfAborted();
      if (response && !(signal && GATEWAY_STATUSES.includes(response.status))) return response;
      await requireUnchanged(form?.file ?? file);
      if (!signal) throw new Error("The service does not answer. Try again once it is running.");
      banner.hidden = false;
      await pause(RETRY_MILLISECONDS);
    }
  } finally {
    banner.hidden = true;
  }
}

/** A browser will not send a file that has changed since it was chosen, and does not say why. */
const requireUnchanged = (file) =>
  file
    ?.slice(0, 1)
    .arrayBuffer()
    .catch(() => {
      throw new Error(`"${file.name}" has changed or moved since you chose it. Choose it again.`);
    });

/** Empty values are left out. Lists and maps go as JSON, in which any name is safe. */
function formData(fields) {
  const data = new FormData();
  for (const [name, value] of Object.entries(fields)) {
    if (value == null || value === "") continue;
    if (typeof value !== "object" || value instanceof Blob) data.append(name, value);
    else if (Object.keys(value).length) data.append(name, JSON.stringify(value));
  }
  return data;
}

/** Server-sent events as {event, data}, until the stream ends or breaks. */
export async function* events(path, signal) {
  // An EventSource could not send the key.
  const response = await call(path, { accept: "text/event-stream", signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const next = () => reader.read().catch(() => ({ done: true }));
  let rest = "";
  for (let chunk = await next(); !chunk.done; chunk = await next()) {
    const messages = (rest + chunk.value).split("\n\n");
    rest = messages.pop();
    for (const message of messages) {
      const field = (name) => message.match(new RegExp(`^${name}: ?([^\\n]*)`, "m"))?.[1];
      if (field("data")) yield { event: field("event"), data: JSON.parse(field("data")) };
    }
  }
}

/** The warning of an answer that is a file, as a list of notices. */
export function headerWarnings(response) {
  const [, code, message] = response.headers.get("X-Warning")?.match(/^(\w+): (.*)/) ?? [];
  return code ? [{ code, message }] : [];
}

let lastAddress = null; // the browser holds a download until its address is revoked

export function save(blob, name) {
  URL.revokeObjectURL(lastAddress);
  lastAddress = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href: lastAddress, download: name }).click();
}

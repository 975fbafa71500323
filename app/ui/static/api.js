// Calls to the service. Addresses are relative, so the page also works behind a path prefix.

const dialog = document.querySelector("#key-dialog");
const forget = document.querySelector("#forget-key");
let asking = null;

export const hasKey = () => sessionStorage.getItem("apiKey") !== null;

forget.hidden = !hasKey();
forget.addEventListener("click", () => {
  sessionStorage.clear();
  location.reload();
});

/** Resolves to whether a key was given. Calls that are refused together share one dialog. */
function askForKey(reason) {
  asking ??= new Promise((resolve) => {
    const form = dialog.querySelector("form");
    dialog.querySelector("#key-reason").textContent = reason;
    dialog.returnValue = "";
    dialog.onclose = () => {
      const given = dialog.returnValue === "given";
      if (given) sessionStorage.setItem("apiKey", form.elements.key.value.trim());
      forget.hidden = !hasKey();
      form.reset();
      asking = null;
      resolve(given);
    };
    dialog.showModal();
  });
  return asking;
}

/** The response, if it is a success; else an Error with the service's own words. */
export async function call(path, { method, json, form, accept, signal } = {}) {
  const key = sessionStorage.getItem("apiKey");
  const headers = { Accept: accept ?? "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  if (json) headers["Content-Type"] = "application/json";
  const body = json ? JSON.stringify(json) : form && formData(form);
  const verb = method ?? (body ? "POST" : "GET");
  const response = await fetch(path, { method: verb, headers, body, signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("The service does not answer. Is it running?");
  });
  if (response.ok) return response;

  const problem = await response.json().catch(() => ({}));
  if (response.status === 401 || problem.code === "forbidden") {
    const refusal = response.status === 401 ? "That key was not accepted." : problem.detail;
    const reason = key ? refusal : "It is kept in this tab until you close it.";
    if (await askForKey(reason)) return call(path, { method, json, form, accept, signal });
  }
  throw new Error(problem.detail ?? `The service answered ${response.status}.`);
}

export const ask = async (path, options) => (await call(path, options)).json();

/** Empty values are left out, and a list repeats its key. */
function formData(fields) {
  const data = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) if (value !== "") data.append(name, value);
  }
  return data;
}

/** Server-sent events as {event, data}. An EventSource could not send the key. */
export async function* events(path, signal) {
  const response = await call(path, { accept: "text/event-stream", signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const messages = (rest + chunk.value).split("\n\n");
    rest = messages.pop();
    for (const message of messages) {
      const field = (name) => message.match(new RegExp(`^${name}: ?([^\\n]*)`, "m"))?.[1];
      if (field("data")) yield { event: field("event"), data: JSON.parse(field("data")) };
    }
  }
}

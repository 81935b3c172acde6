// Requests to the server, and showing what comes of them.

import { address, byId } from "../scripts/filters.js";

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** The server's reply. A `body` is a form, or else sent as JSON. */
export async function ask(path, { body, signal, method = body ? "POST" : "GET" } = {}) {
  const headers = {};
  const token = sessionStorage.getItem("token");
  if (token) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const reply = await fetch(path, { method, headers, body, signal, cache: "no-store" }).catch((error) => {
    // A browser fails in the same way if a file has changed on disk since it was chosen.
    const changed = body instanceof FormData ? " If a file has changed or moved, load it again." : "";
    throw signal?.aborted ? error : new Refusal(`The server does not answer. See that it runs.${changed}`);
  });
  if (reply.ok) return reply;
  const { detail } = await reply.json().catch(() => ({}));
  throw new Refusal(detail ?? `The server failed, with the status ${reply.status}.`, reply.status);
}

export function note(text) {
  return Object.assign(document.createElement("p"), { className: "note", textContent: text });
}

/** A part of the page that shows the answer to its latest question. An earlier one is dropped, on the server too. */
export class Slot {
  #latest = new AbortController();

  constructor(element) {
    this.element = element;
  }

  /** `work` takes a signal. While it runs, the slot shows `meanwhile`, or else what it had. */
  async run(work, meanwhile) {
    const { signal } = this.#restart();
    this.element.ariaBusy = "true";
    if (meanwhile) this.element.replaceChildren(Object.assign(note(meanwhile), { className: "waiting" }));
    try {
      await work(signal);
    } catch (error) {
      if (!signal.aborted) this.element.replaceChildren(Object.assign(note(error.message), { role: "alert" }));
    }
    if (!signal.aborted) this.element.ariaBusy = null;
  }

  /** Shows the HTML that the server drew, in which it has escaped every name and value. */
  fill(request, meanwhile) {
    return this.run(async (signal) => {
      this.element.innerHTML = await (await request(signal)).text();
    }, meanwhile);
  }

  clear() {
    this.#restart();
    this.element.replaceChildren();
    this.element.ariaBusy = null;
  }

  #restart() {
    this.#latest.abort();
    return (this.#latest = new AbortController());
  }
}

export function complain(message) {
  Object.assign(byId("problem"), { hidden: !message, textContent: message ?? "" });
  if (message) byId("problem").scrollIntoView({ block: "nearest" });
}

/** Each button of the group saves what `make(format, signal, say)` gives: a name without its ending, and parts. */
export function offerDownloads(id, make) {
  byId(id).addEventListener("click", async ({ target: { dataset: { format } } }) => {
    if (!format) return;
    const working = byId("working");
    const stop = new AbortController();
    const say = (text) => (working.firstElementChild.textContent = text);
    working.lastElementChild.onclick = () => stop.abort();
    complain(null);
    say("Preparing the download …");
    working.hidden = false;
    try {
      const [name, parts] = await make(format, stop.signal, say);
      const href = URL.createObjectURL(new Blob(parts));
      Object.assign(document.createElement("a"), { href, download: `${name}.${format}` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      if (!stop.signal.aborted) complain(error.message);
    }
    working.hidden = true;
  });
}

/** The wanted outcome, as the library takes it. The address keeps it. */
export const target = {
  get controls() {
    return [...byId("target").querySelectorAll("input, select")];
  },

  get value() {
    const values = this.controls.map(({ value }) => (value === "" ? null : byId("wanted") ? JSON.parse(value) : Number(value)));
    return byId("wanted") ? values[0] : values;
  },

  /** Whether the score must rise to get there. */
  get isHigh() {
    const wanted = byId("wanted");
    return wanted ? wanted.length === 3 && wanted.selectedIndex === 2 : this.value[1] === null;
  },

  watch(onChange) {
    for (const control of this.controls) {
      const kept = address.get(control.id);
      if (kept !== null && (!control.options || [...control.options].some(({ value }) => value === kept))) control.value = kept;
      control.addEventListener("change", () => {
        this.keep();
        onChange();
      });
    }
  },

  keep() {
    address.replace(Object.fromEntries(this.controls.map(({ id, value }) => [id, value === "null" ? null : value])));
  },
};

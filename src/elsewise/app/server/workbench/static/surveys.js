// The views of the model as a whole. Each shows the body of the report that it downloads.

import { byId, counted } from "../scripts/filters.js";
import { ask, complain, offerDownloads, Refusal, Slot, target } from "./api.js";

/** Each kind has a `request(format, signal)`, and the `inputs` that its answer depends on. */
class Survey {
  #drawnFor = null;

  constructor(id, meanwhile) {
    this.meanwhile = meanwhile;
    this.form = byId(id).querySelector("form");
    this.slot = new Slot(byId(id).querySelector(".report"));
    this.form?.addEventListener("change", () => this.show());
    offerDownloads(`download-${id}`, async (format, signal) => [
      format === "toml" ? "names" : id,
      [await (await this.request(format, signal)).blob()],
    ]);
  }

  async show() {
    const inputs = this.inputs();
    if (inputs.length === this.#drawnFor?.length && inputs.every((input, at) => input === this.#drawnFor[at])) return;
    await this.redraw(this.meanwhile);
  }

  redraw(meanwhile) {
    const inputs = this.inputs();
    this.#drawnFor = null;
    return this.slot.run(async (signal) => {
      const page = document.createElement("template");
      page.innerHTML = await (await this.request("html", signal)).text();
      this.slot.element.replaceChildren(...page.content.getElementById("report").childNodes);
      this.#drawnFor = inputs;
    }, meanwhile);
  }

  get options() {
    return Object.fromEntries([...new FormData(this.form)].filter(([, value]) => value));
  }
}

export class Rules extends Survey {
  /** `onRename` is called once a concept has its new name. */
  constructor(onRename) {
    super("rules", "Finding the rules. The first time, this can take a while …");
    this.onRename = onRename;
  }

  inputs() {
    return [JSON.stringify(this.options)];
  }

  request(format, signal) {
    return ask(format === "toml" ? "concepts?format=toml" : `rules?${new URLSearchParams({ ...this.options, format })}`, { signal });
  }

  async redraw(meanwhile) {
    await super.redraw(meanwhile);
    for (const card of this.slot.element.querySelectorAll(".concept:not(:has(.rename))")) {
      const id = card.querySelector(".id").textContent;
      const form = byId("rename").content.firstChild.cloneNode(true);
      const name = card.querySelector("h3").firstChild.textContent.trim();
      Object.assign(form.elements[0], { id: `name-${id}`, value: name, ariaLabel: `The name of concept ${id}` });
      form.addEventListener("submit", (event) => {
        event.preventDefault();
        this.#rename(id, form.elements[0].value).catch((error) => complain(error.message));
      });
      card.prepend(form);
    }
  }

  async #rename(id, name) {
    await ask("concepts", { method: "PATCH", body: { [id]: name } });
    this.onRename();
    await this.redraw();
    byId(`name-${id}`)?.focus({ preventScroll: true });
  }
}

export class Audit extends Survey {
  /** Counts the renamings, since a finding may name a concept. */
  names = 0;
  #columns = null;

  constructor(queue) {
    super("audit", "Auditing the model …");
    this.queue = queue;
  }

  inputs() {
    const { source, label, group } = this.form.elements;
    if (this.#columns !== this.queue.columns) {
      this.#columns = this.queue.columns;
      this.form.hidden = !this.#columns.length;
      source.value = this.form.hidden ? "" : "file";
      for (const select of [label, group]) {
        select.replaceChildren(new Option("no column", ""), ...this.#columns.map((name) => new Option(name, name)));
      }
    }
    label.disabled = group.disabled = !source.value;
    return [this.names, this.#columns, JSON.stringify([this.options, target.value])];
  }

  request(format, signal) {
    const { source, ...columns } = this.options;
    if (!source) return ask(`audit?format=${format}`, { signal });
    return this.queue.source.sendFile(`audit?format=${format}`, this.queue.files[0], { ...columns, target: target.value }, signal);
  }
}

export class Actions extends Survey {
  constructor(queue) {
    super("actions", "Looking for the changes that turn most of these cases …");
    this.queue = queue;
  }

  inputs() {
    return [JSON.stringify(target.value), ...this.queue.matching];
  }

  async request(format, signal) {
    const { source } = this.queue;
    const wanted = target.value === null ? undefined : byId("wanted")?.selectedOptions[0].text;
    const matching = this.queue.matching.filter(({ entry }) => !wanted || entry.outcome !== wanted);
    const scope = byId("actions").querySelector(".scope");
    scope.textContent = "";
    if (!matching.length) throw new Refusal("The queue shows no case that lacks the wanted outcome. Load some, or clear its filters.");
    if (target.value === null && new Set(matching.map(({ entry }) => entry.outcome ?? null)).size > 1) {
      throw new Refusal("These cases have different outcomes. Choose the wanted one, at the top of the page.");
    }
    const count = Math.min(matching.length, source.mostOf(matching));
    const cases = Array.from({ length: count }, (_, at) => matching[Math.floor((at * matching.length) / count)]);
    const sample = count < matching.length ? `an even sample of ${count.toLocaleString("en")} of ` : "";
    scope.textContent = `For ${sample}the ${counted(matching.length, "case")} that the queue shows${wanted ? " with another outcome" : ""}.`;
    return source.send(`actions?format=${format}`, cases, {}, signal);
  }
}

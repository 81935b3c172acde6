// The list of cases: loading, scoring, filtering and choosing one.

import { address, byId, counted, Filters } from "../scripts/filters.js";
import { complain, note, offerDownloads, Refusal, Slot, target } from "./api.js";

const PAGE = 100;
const sideBySide = matchMedia("(min-width: 48rem)");

export class Queue {
  files = [];
  columns = [];
  cases = [];
  matching = [];
  #shown = PAGE;
  #current = null;
  #ranked = false;
  #loading = new Slot(byId("remarks"));
  #scoring = new AbortController();
  #filters = new Filters(() => this.#refilter());

  /** `onOpen` gets the case to show, or null. */
  constructor(source, onOpen) {
    Object.assign(this, { source, onOpen });
    byId("entries").addEventListener("keydown", (event) => this.#step(event));
    byId("more").addEventListener("click", () => this.#focus(this.matching[this.#shown]));
    byId("back").addEventListener("click", () => {
      const left = this.#current;
      address.push({ case: null });
      this.draw();
      this.#focus(left);
    });
    offerDownloads("download-list", (format, signal, say) => this.#download(format, signal, say));
  }

  /** A file that is refused leaves the queue as it was. */
  load(files, { afresh }) {
    return this.#loading.run(async (signal) => {
      const { cases, columns, remarks } = await this.source.read(files, signal);
      for (const each of cases) Object.assign(each, { names: [each.name], own: each.text, score: null, facets: {} });
      Object.assign(this, { files, cases, columns });
      // The browser's history keeps the files themselves, so a reload brings the queue back.
      history.replaceState({ files }, "", afresh ? address.with({ case: null, q: null, outcome: null, reason: null }) : location.href);
      byId("remarks").replaceChildren(...remarks.map(note));
      byId("loaded").textContent = files.length > 1 ? counted(files.length, "file") : (files[0]?.name ?? "");
      byId("empty").hidden = true;
      byId("panes").hidden = false;
      this.#shown = PAGE;
      this.score();
    }, "Reading …");
  }

  async score() {
    this.#scoring.abort();
    const { signal } = (this.#scoring = new AbortController());
    complain(null);
    // Unless another order is chosen, the cases that are furthest from the wanted outcome come first.
    for (const option of byId("sort").options) option.defaultSelected = option.value === (target.isHigh ? "lowest" : "highest");
    this.#ranked = false;
    this.#open(null);
    for (const each of this.cases) this.#take(each, {});
    this.draw();
    try {
      for (const pass of this.source.passes) await this.#pass(pass, signal);
    } catch (error) {
      if (signal.aborted) return;
      complain(error.message);
    }
    byId("scoring").hidden = true;
  }

  draw() {
    this.matching = this.#filters.apply(this.cases);
    const named = this.cases.find(({ key }) => key === address.get("case"));
    document.body.classList.toggle("reading", Boolean(named));
    const kept = this.matching.includes(this.#current) ? this.#current : null;
    this.#open(named ?? (this.#ranked ? (kept ?? this.matching[0] ?? null) : null));
    const items = this.matching.slice(0, this.#shown).map((each) => this.#item(each));
    const list = byId("entries");
    if (items.length !== list.children.length || items.some((item, at) => item !== list.children[at])) {
      const focused = list.contains(document.activeElement) ? document.activeElement : null;
      list.replaceChildren(...items);
      focused?.focus({ preventScroll: true });
    }
    const stop = items.includes(this.#current?.item) ? this.#current.item : items[0];
    for (const item of items) {
      Object.assign(item.firstChild, { tabIndex: item === stop ? 0 : -1, ariaCurrent: String(item === this.#current?.item) });
    }
    byId("scroller").hidden = byId("download-list").hidden = !items.length;
    const outcomes = new Set(this.cases.map(({ entry }) => entry.outcome).filter(Boolean));
    byId("mixed").hidden = target.value !== null || outcomes.size < 2;
    byId("more").hidden = this.#shown >= this.matching.length;
  }

  /** Those at the top of the list go first. */
  async #pass({ title, size, options }, signal) {
    const order = [...new Set([...this.matching, ...this.cases])];
    const step = Math.min(size, this.source.mostOf(order));
    const [label, bar] = byId("scoring").children;
    for (let at = 0; at < order.length; at += step) {
      byId("scoring").hidden = false;
      label.textContent = `${title}: ${at.toLocaleString("en")} of ${order.length.toLocaleString("en")}`;
      bar.value = at / order.length;
      const some = order.slice(at, at + step);
      (await this.#entries(some, options, signal)).forEach((entry, place) => this.#take(some[place], entry));
      this.#ranked ||= at + step >= order.length;
      this.draw();
    }
  }

  async #entries(cases, options, signal) {
    try {
      return await (await this.source.send("entries", cases, options, signal)).json();
    } catch (error) {
      // One file that is too large fails alone.
      if (cases.length === 1 && error.status === 413) return [{ error: error.message }];
      throw error;
    }
  }

  #take(each, entry) {
    const { outcome = null, score = null, reasons = [], error } = entry;
    const facets = { outcome: error ? ["error"] : outcome === null ? [] : [outcome], reason: reasons };
    Object.assign(each, { entry, score, facets, text: [each.own, ...reasons].join(" ") });
    if (each.item) this.#label(each);
  }

  #item(each) {
    if (!each.item) {
      each.item = byId("entry").content.firstChild.cloneNode(true);
      each.item.firstChild.addEventListener("click", () => {
        if (each.key !== address.get("case")) address.push({ case: each.key });
        this.draw();
        if (!sideBySide.matches) byId("back").focus();
      });
      this.#label(each);
    }
    return each.item;
  }

  #label({ item, name, entry: { outcome, shade, figure = "", reasons = [], error, picture } }) {
    const part = (selector) => item.querySelector(selector);
    part("b").textContent = name;
    Object.assign(part(".outcome"), { textContent: outcome, hidden: !shade, style: `--shade: ${shade}` });
    part(".figure").textContent = figure;
    Object.assign(part("small"), { textContent: error ?? reasons.join(" · "), className: error ? "old" : "" });
    if (picture) Object.assign(part("img"), { src: picture, hidden: false });
  }

  #open(each) {
    if (each !== this.#current || !each) this.onOpen((this.#current = each));
  }

  /** Beside the list, the first case that matches is shown. */
  #refilter() {
    address.replace({ case: null });
    this.#shown = PAGE;
    this.draw();
    byId("scroller").scrollTop = 0;
  }

  #step(event) {
    const at = this.matching.findIndex(({ item }) => item?.contains(event.target));
    const next = this.matching[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: Math.min(this.#shown, this.matching.length) - 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    if (sideBySide.matches) address.replace({ case: next.key });
    this.#focus(next);
  }

  #focus(each) {
    while (this.matching.indexOf(each) >= this.#shown) this.#shown += PAGE;
    this.draw();
    each.item?.firstChild.focus();
  }

  /** A table is fetched in parts. A report or a JSON file is one whole, so it must fit in one request. */
  async #download(format, signal, say) {
    const cases = this.matching;
    const most = this.source.mostOf(cases);
    if (format !== "csv" && cases.length > most) {
      throw new Refusal(`One request holds ${counted(most, "case")} like these. Narrow the list, or download the CSV.`);
    }
    const step = format === "csv" ? Math.min(most, this.source.partSize) : most;
    const parts = [];
    for (let at = 0; at < cases.length; at += step) {
      say(`Explaining ${counted(cases.length, "case")}${at ? `: ${at.toLocaleString("en")} done` : ""} …`);
      const reply = await this.source.send(`download?format=${format}`, cases.slice(at, at + step), { header: !at }, signal);
      parts.push(await reply.blob());
    }
    return ["cases", parts];
  }
}

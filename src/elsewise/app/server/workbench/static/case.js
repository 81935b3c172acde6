// One case: its card, and the what-if beside it.

import { byId } from "../scripts/filters.js";
import { offerDownloads, Slot } from "./api.js";

// In milliseconds after the last key. The score follows at once, and a new search waits for a pause.
const SCORE_AFTER = 40;
const SEARCH_AFTER = 400;

const all = (selector) => [...byId("values").querySelectorAll(selector)];

/** What tables and images share. Each kind says what its `changes` and its `limits` on the advice are. */
class CaseView {
  current = null;
  slots = Object.fromEntries(["card", "edited", "result", "values"].map((id) => [id, new Slot(byId(id))]));
  #timers = new Map();

  constructor(source) {
    this.source = source;
    byId("what-if").addEventListener("submit", (event) => event.preventDefault());
    byId("reset").addEventListener("click", () => {
      this.undo();
      this.rescore();
      all(":enabled")[0]?.focus({ preventScroll: true });
    });
    offerDownloads("download-case", async (format, signal) => {
      const { name } = this.current;
      return [name, [await (await this.send(`download?format=${format}`, this.limits(), signal)).blob()]];
    });
  }

  open(each) {
    this.current = each;
    for (const timer of this.#timers.values()) clearTimeout(timer);
    for (const slot of Object.values(this.slots)) slot.clear();
    byId("others").replaceChildren();
    byId("case").hidden = byId("what-if").hidden = !each;
    this.undo();
    if (!each) return;
    this.slots.values.run(async (signal) => {
      const parts = document.createElement("template");
      parts.innerHTML = await (await this.send("case/values", {}, signal)).text();
      for (const part of [...parts.content.children]) byId(part.dataset.into).replaceChildren(...part.childNodes);
    });
    this.rescore();
    this.later("card", () => this.explain("Explaining …"), SCORE_AFTER);
  }

  send(path, options, signal) {
    return this.source.send(path, [this.current], options, signal);
  }

  explain(meanwhile) {
    return this.slots.card.fill((signal) => this.send("case/card", this.limits(), signal), meanwhile);
  }

  rescore() {
    byId("reset").hidden = !this.isChanged();
    // The result never shrinks, or the field that is being edited would move from under the pointer.
    byId("result").style.minHeight = `${byId("result").childElementCount ? byId("result").offsetHeight : 0}px`;
    this.slots.result.fill((signal) => this.send("case/what_if", this.changes(), signal));
  }

  later(name, work, delay) {
    clearTimeout(this.#timers.get(name));
    this.#timers.set(name, setTimeout(work, delay));
  }
}

export class RowView extends CaseView {
  constructor(source) {
    super(source);
    byId("values").addEventListener("input", ({ target }) => {
      if (target.type === "checkbox") this.#relock();
      else this.later("score", () => this.rescore(), SCORE_AFTER);
    });
    byId("case").addEventListener("click", ({ target }) => {
      if (target.dataset.try) this.#try(JSON.parse(target.dataset.try), byId("card").contains(target));
      if (target.dataset.lock === undefined) return;
      all("[type=checkbox]").find(({ value }) => value === target.dataset.lock).checked = true;
      byId("card").focus();
      this.#relock();
    });
  }

  open(each) {
    byId("locks").hidden = true;
    super.open(each);
  }

  limits() {
    return { freeze: all(":checked:enabled[type=checkbox]").map(({ value }) => value) };
  }

  /** A list's values are JSON already. An empty field is a missing value. */
  changes() {
    const asJson = ({ options, value }) => (options ? value : JSON.stringify(value === "" ? null : value));
    return { changes: Object.fromEntries(this.#edited().map((field) => [field.dataset.feature, asJson(field)])) };
  }

  isChanged() {
    return this.#edited().length > 0;
  }

  undo() {
    for (const field of all("[data-feature]")) field.value = field.dataset.own;
  }

  rescore() {
    const edited = this.#edited();
    for (const field of all("[data-feature]")) field.parentElement.classList.toggle("changed", edited.includes(field));
    this.slots.edited.clear();
    // Half a number reads as an empty field, which would be scored as a missing value.
    const unfinished = all("input").find(({ validity }) => validity.badInput);
    if (unfinished) {
      this.slots.result.run(() => Promise.reject(new Error(`${unfinished.labels[0].textContent} needs a number.`)));
    } else {
      super.rescore();
    }
    this.later("search", () => unfinished || this.#explainEdited(), SEARCH_AFTER);
  }

  #edited() {
    return all("[data-feature]").filter(({ value, dataset, validity }) => value !== dataset.own || validity.badInput);
  }

  #explainEdited() {
    if (!this.isChanged()) return;
    this.slots.edited.fill((signal) => this.send("case/card", { ...this.limits(), ...this.changes() }, signal));
  }

  #relock() {
    const locked = all(":checked:enabled[type=checkbox]").map(({ dataset }) => dataset.label);
    Object.assign(byId("locks"), { hidden: !locked.length, textContent: `You have locked: ${locked.join(", ")}.` });
    this.explain();
    this.#explainEdited();
  }

  /** Advice for the case as it is starts from its own values. */
  #try(changes, afresh) {
    if (afresh) this.undo();
    const fields = all("[data-feature]").filter(({ dataset }) => Object.hasOwn(changes, dataset.feature));
    for (const field of fields) {
      const value = changes[field.dataset.feature];
      if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(JSON.parse(value), value));
      field.value = field.options || /^-?\d/.test(value) ? value : (JSON.parse(value) ?? "");
    }
    fields[0].focus();
    this.rescore();
  }
}

export class ImageView extends CaseView {
  #boxes = [];

  constructor(source) {
    super(source);
    byId("values").addEventListener("input", () => this.rescore());
    byId("swap")?.addEventListener("input", () => this.explain());
    byId("result").addEventListener("pointerdown", (event) => event.target.closest("#canvas") && this.#drag(event));
  }

  limits() {
    return {};
  }

  changes() {
    return { concepts: all(":checked").map(({ value }) => value), boxes: this.#boxes };
  }

  isChanged() {
    return all(":checked").length + this.#boxes.length > 0;
  }

  undo() {
    this.#boxes = [];
    for (const box of all(":checked")) box.checked = false;
  }

  #drag(start) {
    const canvas = byId("canvas");
    const frame = canvas.getBoundingClientRect();
    const within = (share) => Math.min(Math.max(share, 0), 1);
    const boxTo = (end) => {
      const [across, down] = [
        [start, end].map(({ clientX }) => within((clientX - frame.left) / frame.width)).sort((a, b) => a - b),
        [start, end].map(({ clientY }) => within((clientY - frame.top) / frame.height)).sort((a, b) => a - b),
      ];
      return [across[0], down[0], across[1], down[1]];
    };
    canvas.setPointerCapture(start.pointerId);
    canvas.onpointermove = (event) => {
      const [left, top, right, bottom] = boxTo(event);
      const inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
      Object.assign(canvas.lastElementChild, { hidden: false, style: `inset: ${inset}` });
    };
    canvas.onpointerup = (event) => {
      canvas.onpointermove = canvas.onpointerup = null;
      const box = boxTo(event);
      if (box[0] < box[2] && box[1] < box[3]) this.#boxes.push(box);
      this.rescore();
    };
  }
}

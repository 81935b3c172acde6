// Search, filters and order for a list of cases, in the report and in the workbench.
// An entry has `names`, `text`, a `score` and `facets`: for each filter, the values that it has.

export const byId = (id) => document.getElementById(id);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** What the page shows is kept after the # of its address, so that links, Back and reload all work. */
export const address = {
  get: (name) => new URLSearchParams(location.hash.slice(1)).get(name),

  with(values) {
    const url = new URL(location.href);
    const state = new URLSearchParams(url.hash.slice(1));
    for (const [name, value] of Object.entries(values)) {
      if (value === null) state.delete(name);
      else state.set(name, value);
    }
    url.hash = state.toString();
    return url;
  },

  replace(values) {
    history.replaceState(history.state, "", this.with(values));
  },

  push(values) {
    history.pushState(history.state, "", this.with(values));
  },
};

export class Filters {
  #form = byId("filters");
  #facets = [...this.#form.querySelectorAll("[data-facet]")];

  constructor(onChange) {
    const changed = (controls) => {
      address.replace(Object.fromEntries(controls.map((each) => [each.name, each.value === usual(each) ? null : each.value])));
      onChange();
    };
    this.#form.addEventListener("input", (event) => changed([event.target]));
    this.#form.addEventListener("submit", (event) => event.preventDefault());
    byId("clear").addEventListener("click", () => {
      const cleared = [byId("search"), ...this.#facets];
      for (const control of cleared) control.value = "";
      changed(cleared);
      byId("search").focus();
    });
    this.#form.hidden = false;
  }

  /** The entries that match, in order. The controls and their counts are brought up to date. */
  apply(entries) {
    const [search, sort] = [byId("search"), byId("sort")].map((control) => {
      const value = address.get(control.name) ?? usual(control);
      if (control.value !== value) control.value = value;
      return value;
    });
    const query = search.trim().toLowerCase();
    const words = query.split(/\s+/).filter(Boolean);
    const found = entries.filter((entry) => !query || hasWords(entry, words));
    const chosen = this.#facets.map(({ name }) => [name, address.get(name)]).filter(([, value]) => value);
    const passing = (tests) => found.filter((entry) => tests.every(([name, value]) => entry.facets[name]?.includes(value)));
    for (const select of this.#facets) {
      offer(select, entries, passing(chosen.filter(([name]) => name !== select.name)));
    }
    const matching = passing(chosen);
    const narrowed = Boolean(query || chosen.length);
    byId("clear").hidden = !narrowed;
    byId("matches").textContent = tally(matching.length, entries.length, narrowed);
    return ordered(matching, query, { highest: -1, lowest: 1 }[sort]);
  }
}

function usual(control) {
  return control.querySelector("[selected]")?.value ?? "";
}

function hasWords(entry, words) {
  const text = [...entry.names, entry.text].join(" ").toLowerCase();
  return words.every((word) => text.includes(word));
}

function tally(matching, all, narrowed) {
  if (!narrowed) return counted(all, "case");
  if (!matching) return `No case matches, of ${all.toLocaleString("en")}.`;
  return `${matching.toLocaleString("en")} of ${counted(all, "case")} ${matching === 1 ? "matches" : "match"}.`;
}

function counts(entries, facet) {
  const tallies = new Map();
  for (const entry of entries) {
    for (const value of new Set(entry.facets[facet])) tallies.set(value, (tallies.get(value) ?? 0) + 1);
  }
  return tallies;
}

/** Each value, commonest first, with how many cases choosing it would leave. */
function offer(select, entries, left) {
  const [all, leaving] = [entries, left].map((some) => counts(some, select.name));
  const chosen = address.get(select.name) ?? "";
  if (chosen && !all.has(chosen)) all.set(chosen, 0);
  const values = [...all.keys()].sort((one, other) => all.get(other) - all.get(one));
  select.length = values.length + 1;
  values.forEach((value, at) => {
    Object.assign(select.options[at + 1], { value, text: `${value} (${(leaving.get(value) ?? 0).toLocaleString("en")})` });
  });
  select.value = chosen;
  select.hidden = !chosen && values.every((value) => all.get(value) === entries.length);
}

/** A case that is called exactly what was typed comes first, and then those whose name holds it. */
function ordered(entries, query, direction) {
  const nearness = ({ names }) => {
    const lower = names.map((name) => name.toLowerCase());
    const files = lower.map((name) => name.split("/").at(-1));
    const exact = [...lower, ...files, ...files.map((file) => file.replace(/\.[a-z]\w*$/, ""))];
    return exact.includes(query) ? 0 : lower.some((name) => name.includes(query)) ? 1 : 2;
  };
  const scoreOf = ({ score }) => (!direction ? 0 : score === null ? Number.MAX_VALUE : direction * score);
  return entries
    .map((entry) => ({ entry, near: query ? nearness(entry) : 0, score: scoreOf(entry) }))
    .sort((one, other) => one.near - other.near || one.score - other.score)
    .map(({ entry }) => entry);
}

// The report's list of cases. It follows filters.js in one script.

const bytes = Uint8Array.from(atob(byId("packed").textContent), (letter) => letter.charCodeAt(0));
const cases = await new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
const pageSize = Number(byId("packed").dataset.page);
const filters = new Filters(() => show(pageSize));
let matching = cases;
let shown = pageSize;
let printing = false;
const printLayout = matchMedia("print");

/** The case that the address names, or else so many of those that match. */
function show(count) {
  const alone = cases.find((entry) => entry.key === address.get("case"));
  matching = filters.apply(cases);
  shown = count;
  const whole = printing || printLayout.matches;
  const visible = alone ? [alone] : whole ? matching : matching.slice(0, shown);
  byId("cards").innerHTML = visible.map((entry) => entry.card).join("");
  byId("overview").hidden = Boolean(alone);
  byId("alone").hidden = !alone;
  if (alone) byId("cards").querySelector("details")?.setAttribute("open", "");
  countShown(alone || whole);
}

function countShown(whole) {
  byId("paging").hidden = whole || shown >= matching.length;
  byId("more").hidden = false;
  byId("shown").textContent = `Showing ${shown.toLocaleString("en")} of ${matching.length.toLocaleString("en")}.`;
}

/** A link's own address is left alone for copying. Followed here, it keeps the filters. */
function follow(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const left = address.get("case");
  const key = new URLSearchParams(link.hash.slice(1)).get("case");
  if (key === left) return;
  address.push({ case: key });
  show(shown);
  const back = byId("cards").children[matching.findIndex((entry) => entry.key === left)]?.querySelector("a");
  (key === null ? (back ?? byId("search")) : byId("all")).focus();
}

function setPrinting(now) {
  printing = now;
  show(shown);
}

byId("more").addEventListener("click", () => {
  const next = matching.slice(shown, shown + pageSize);
  byId("cards").insertAdjacentHTML("beforeend", next.map((entry) => entry.card).join(""));
  byId("cards").children[shown].querySelector("a").focus();
  shown += pageSize;
  countShown(false);
});
byId("print").addEventListener("click", () => window.print());
document.addEventListener("click", follow);
addEventListener("popstate", () => show(shown));
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
// Some converters to PDF only switch the layout. A browser that prints switches it to and fro.
printLayout.addEventListener("change", () => printing || show(shown));
show(pageSize);

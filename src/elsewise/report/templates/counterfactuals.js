(async () => {
  const byId = (id) => document.getElementById(id);
  const bytes = Uint8Array.from(atob(byId("packed").textContent), (letter) => letter.charCodeAt(0));
  const cases = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const page = Number(byId("packed").dataset.page);
  let matching = cases;
  let shown = Math.min(page, cases.length);

  function count() {
    byId("shown").textContent = `Showing ${shown.toLocaleString("en")} of ${matching.length.toLocaleString("en")}.`;
    byId("more").hidden = shown >= matching.length;
  }

  function showMore() {
    const next = matching.slice(shown, shown + page);
    byId("cards").insertAdjacentHTML("beforeend", next.map((entry) => entry.card).join(""));
    shown += next.length;
    count();
  }

  function filter() {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    const status = byId("status").value;
    const reason = byId("reason").value;
    matching = cases.filter(
      (entry) =>
        (!status || entry.status === status) &&
        (!reason || entry.features.includes(Number(reason))) &&
        words.every((word) => entry.text.includes(word)),
    );
    byId("cards").replaceChildren();
    shown = 0;
    showMore();
  }

  byId("filters").addEventListener("input", filter);
  byId("filters").addEventListener("submit", (event) => event.preventDefault());
  byId("more").addEventListener("click", showMore);
  byId("filters").hidden = false;
  count();
})();

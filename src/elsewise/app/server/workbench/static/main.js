// Asks for the token if the server has one, and then puts the workbench together.

import { address, byId } from "../scripts/filters.js";
import { ask, target } from "./api.js";
import { ImageView, RowView } from "./case.js";
import { Queue } from "./queue.js";
import { Images, Rows } from "./sources.js";
import { Actions, Audit, Rules } from "./surveys.js";

async function enter() {
  try {
    byId("desk").innerHTML = await (await ask("workbench")).text();
  } catch (error) {
    const locked = error.status === 401;
    byId("entrance").hidden = !locked;
    byId("refusal").hidden = locked && !sessionStorage.getItem("token");
    byId("refusal").textContent = locked ? "That is not the server’s token." : error.message;
    if (locked) byId("token").select();
    return;
  }
  byId("entrance").remove();
  byId("refusal").remove();
  start();
}

function start() {
  const ofImages = byId("top").dataset.kind === "images";
  const source = ofImages ? new Images() : new Rows();
  const view = ofImages ? new ImageView(source) : new RowView(source);
  const queue = new Queue(source, (each) => view.open(each));
  const audit = new Audit(queue);
  const rules = new Rules(() => {
    audit.names += 1;
    queue.score();
  });
  const surveys = { rules, audit, ...(ofImages ? {} : { actions: new Actions(queue) }) };

  function route() {
    const name = Object.hasOwn(surveys, address.get("view")) ? address.get("view") : "queue";
    for (const section of document.querySelectorAll(".view")) section.hidden = section.id !== name;
    for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#view=${name}` ? "page" : null;
    target.keep();
    queue.draw();
    surveys[name]?.show();
  }

  document.querySelector("nav").addEventListener("click", (event) => {
    if (!event.target.hash || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    address.push({ view: event.target.hash.split("=")[1] });
    route();
  });
  addEventListener("popstate", route);
  target.watch(() => {
    queue.score();
    route();
  });
  takeFiles(async (files, afresh) => {
    await queue.load(files, { afresh });
    route();
  });
  route();
}

/** From the buttons, from a drop anywhere on the page, and from the browser's history. */
function takeFiles(load) {
  let latest = history.state?.files;
  const take = (files) => {
    address.replace({ view: null });
    load((latest = files), true);
  };
  byId("load").addEventListener("submit", (event) => event.preventDefault());
  byId("load").addEventListener("change", ({ target: control }) => {
    if (!control.files) return latest && take(latest);
    if (control.files.length) take([...control.files]);
    // Or choosing the same file again, once it is corrected, would be no change.
    control.value = "";
  });
  byId("made-up")?.addEventListener("click", () => take([]));
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    take([...event.dataTransfer.files]);
  });
  if (latest) load(latest, false);
}

byId("entrance").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value);
  enter();
});
enter();

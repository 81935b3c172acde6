// The two kinds of queue. Each reads files into cases, and sends some of them along with a question.

import { byId } from "../scripts/filters.js";
import { ask, Refusal, target } from "./api.js";

const limit = (name) => Number(byId("top").dataset[name]);

/** A browser that is cut off while it sends cannot read the server's own refusal. */
function checkSize(what, bytes) {
  if (bytes <= limit("mostBytes")) return;
  const [size, most] = [bytes, limit("mostBytes")].map((each) => (each / 1e6).toLocaleString("en"));
  throw new Refusal(`${what} ${size} MB, and the limit is ${most} MB. Send less, or raise --max-megabytes.`, 413);
}

function form(files, options) {
  checkSize(files.length > 1 ? "These files have" : `${files[0].name} has`, files.reduce((sum, { size }) => sum + size, 0));
  const body = new FormData();
  for (const file of files) body.append("file", file);
  body.append("options", JSON.stringify(options));
  return body;
}

export class Rows {
  /** Scores come first, since they take a fraction of the time that reasons do. */
  passes = [
    { title: "Scoring", size: 1000, options: { why: false } },
    { title: "Finding reasons", size: 200, options: { why: true } },
  ];
  partSize = 200;

  /** Without a file, one made-up case. */
  async read(files, signal) {
    if (files.length > 1) throw new Refusal("Load one table at a time.");
    const reply = await (files.length ? this.sendFile("queue", files[0], {}, signal) : ask("workbench/queue", { signal }));
    return reply.json();
  }

  sendFile(path, file, options, signal) {
    const reading = Object.fromEntries([...new FormData(byId("load"))].filter(([, value]) => value));
    return ask(`workbench/${path}`, { body: form([file], { ...reading, ...options }), signal });
  }

  send(path, cases, options, signal) {
    const [rows, names] = [cases.map(({ record }) => record), cases.map(({ name }) => name)];
    checkSize("These cases have", JSON.stringify(rows).length);
    return ask(`workbench/${path}`, { body: { rows, names, target: target.value, ...options }, signal });
  }

  /** How many of these cases one request may hold. Half of the bytes leaves room for rows that differ. */
  mostOf(cases) {
    const longest = cases.reduce((most, { record }) => Math.max(most, record.length), 1);
    return Math.max(1, Math.min(limit("mostRows"), Math.floor(limit("mostBytes") / 2 / longest)));
  }
}

export class Images {
  passes = [{ title: "Scoring", size: 4, options: {} }];
  partSize = 2;

  async read(files) {
    const pictures = files.filter(({ name }) => !/^\.|^(Thumbs\.db|desktop\.ini)$/i.test(name));
    if (!pictures.length) throw new Refusal("There is no image among those files.");
    const seen = new Map();
    const cases = pictures.map((file) => {
      const name = (file.webkitRelativePath || file.name).split("/").slice(-2).join("/");
      const count = seen.set(name, (seen.get(name) ?? 0) + 1).get(name);
      return { key: count > 1 ? `${name}~${count}` : name, name, file, text: file.webkitRelativePath };
    });
    return { cases, columns: [], remarks: [] };
  }

  send(path, cases, options, signal) {
    const shared = { names: cases.map(({ name }) => name), target: target.value, swap: byId("swap")?.checked };
    return ask(`workbench/${path}`, { body: form(cases.map(({ file }) => file), { ...shared, ...options }), signal });
  }

  mostOf(cases) {
    const largest = cases.reduce((most, { file }) => Math.max(most, file.size + 1000), 1);
    return Math.max(1, Math.min(limit("mostRows"), Math.floor(limit("mostBytes") / largest)));
  }
}

// Draws the view that the address names, and again every second while the page can be seen.

import { narrow } from "./charts.js";
import { h, patch } from "./dom.js";
import { Refusal, route } from "./route.js";
import { runView } from "./run.js";
import { runsView } from "./runs.js";
import { schedulesView } from "./schedules.js";
import { workersView } from "./workers.js";

const views = new Map([
  ["runs", (at) => (at.id ? runView(at) : runsView(at))],
  ["schedules", schedulesView],
  ["workers", workersView],
]);
const main = document.querySelector("main");
const connection = document.querySelector("#connection");
let timer;
let latest = 0;
let shown = {};

async function draw(at) {
  try {
    return await (views.get(at.view) ?? runsView)(at);
  } catch (error) {
    if (error instanceof Refusal) return { title: "Cannot show this", content: h("section.card", h("p.problem", error.message)) };
    // The last view stays while the server is away.
    if (error.name === "TypeError" || error.name === "SyntaxError") return null;
    throw error;
  }
}

function show(at, { title, content }) {
  document.title = `${title} · jobflow`;
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#/${at.view}` ? "page" : null;
  if (at.path !== shown.path) {
    main.replaceChildren();
    scrollTo(0, 0);
  }
  const followed = [...main.querySelectorAll("pre.log")].filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight < 8);
  patch(main, h("main", content));
  const log = main.querySelector("pre.log");
  const opened = log && at.query.log !== shown.query?.log;
  if (opened || followed.includes(log)) log.scrollTop = log.scrollHeight;
  if (opened) log.scrollIntoView({ block: "nearest" });
  shown = at;
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const at = route();
  const began = performance.now();
  const view = await draw(at);
  if (turn !== latest) return;
  // A slow server is asked less often.
  if (!document.hidden) timer = setTimeout(refresh, Math.min(Math.max(1000, 4 * (performance.now() - began)), 10000));
  connection.textContent = view ? "live" : "reconnecting";
  connection.className = view ? "badge succeeded" : "badge failed";
  if (view) show(at, view);
}

addEventListener("hashchange", refresh);
narrow.addEventListener("change", refresh);
document.addEventListener("visibilitychange", refresh);
document.querySelector("dialog").addEventListener("close", refresh);
refresh();

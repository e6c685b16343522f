// The fleets' workers, and the runs that share them.

import { h } from "./dom.js";
import { count, number } from "./format.js";
import { card, empty, meter, runLink, table, when } from "./parts.js";
import { get } from "./route.js";

const workerColumns = [
  ["Worker", (worker) => h("span.mono", worker.id), "nowrap"],
  ["Running", (worker) => `${worker.running} of ${worker.slots}`, "amount"],
  ["Seen", (worker) => when(worker.seen), "nowrap.quiet"],
  ["Use", (worker) => meter(worker.running, worker.slots, "slots in use"), "rest.wide"],
];

function fleetCard(name, all) {
  const [workers, runs] = [all.workers, all.runs].map((list) => list.filter((entry) => entry.fleet === name));
  const slots = workers.reduce((sum, worker) => sum + worker.slots, 0);
  return card("fleet", `Fleet ${name}`, h("span.quiet", `${count(workers.length, "worker")}, ${count(slots, "slot")}`),
    workers.length ? table(workerColumns, workers) : empty("Runs are waiting for a worker."),
    runs.length > 0 && table([
      ["Run", (run) => runLink(run.id), "nowrap"],
      ["Weight", (run) => number(run.weight), "amount.wide"],
      ["Wanted", (run) => number(run.demand), "amount"],
      ["Share", (run) => number(run.share), "amount"],
      ["Of the fleet", (run) => meter(run.share, slots, "share of the slots"), "rest.wide"],
    ], runs));
}

export async function workersView() {
  const all = await get("workers");
  const fleets = [...new Set([...all.workers, ...all.runs].map((entry) => entry.fleet))].sort();
  const none = all.remote
    ? empty("No worker is alive. Start one with ", h("code", "jobflow worker"), ".")
    : empty("Under a local root each run does its own work, so there are no workers. Fleets need a root on S3.");
  return {
    title: "Workers",
    content: [h("div.title", h("h1", "Workers")), fleets.length ? fleets.map((name) => fleetCard(name, all)) : h("section.card", none)],
  };
}

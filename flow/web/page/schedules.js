// The served flows and their schedules.

import { h } from "./dom.js";
import { count, number, utc } from "./format.js";
import { ask, badge, card, empty, runLink, table, when } from "./parts.js";
import { get, link, post } from "./route.js";

export async function schedulesView() {
  const status = await get("schedules");
  return {
    title: "Schedules",
    content: [
      h("div.title", h("div", h("h1", "Schedules"),
        h("p.quiet", `${count(status.flows.length, "flow")} served · ${status.running} of at most ${status.max_runs} runs going here`))),
      h("div.cards", status.problems.map((problem) =>
        h("section.card.failure", h("div.head", h("h2", problem.file)),
          h("div.body", h("pre", problem.message),
            h("p", status.flows.some((flow) => flow.file === problem.file) ? "Its last good version is still served." : "It is not served."))))),
      status.flows.length ? status.flows.map(flowCard) : h("section.card", empty("No flows. A file that is saved in a served folder shows up here.")),
    ],
  };
}

function owed(schedule) {
  if (!schedule.owed) return h("span.quiet", "none");
  const amount = badge("abandoned", number(schedule.owed) + (schedule.owed >= 1000 ? "+" : ""));
  return h("span.stack", h("span", amount, ` from ${utc(schedule.oldest_owed)}`), h("span.quiet", `waiting for ${schedule.waiting ?? "room in a server"}`));
}

const columns = [
  ["Steps", (schedule) => schedule.steps.join(", ")],
  ["When", (schedule) => h("span.stack", h("span.mono", schedule.cron), h("span.quiet", schedule.timezone ?? "UTC")), "nowrap"],
  ["Next", (schedule) => h("span.stack", when(schedule.next), h("span.quiet.wide", utc(schedule.next))), "nowrap"],
  ["Owed", owed],
  ["Catch-up", (schedule) => schedule.catchup, "wide"],
  ["Overlap", (schedule) => schedule.overlap, "wide"],
  ["Latest run", (schedule) => (schedule.last_run ? runLink(schedule.last_run) : h("span.quiet", "none yet")), "wide"],
];

function flowCard(flow) {
  return card("flow",
    h("span.stack", h("a", { href: link("runs", { flow: flow.name }) }, flow.name), h("span.mono.quiet", flow.file)),
    h("button", { onclick: () => runNow(flow), "data-flow": flow.name }, "Run now"),
    flow.error && h("p.problem", flow.error),
    flow.schedules ? table(columns, flow.schedules) : h("p.body.quiet", "No schedule: it runs when asked."));
}

function runNow(flow) {
  ask({
    title: `Run ${flow.name} now`,
    verb: "Run",
    body: [
      h("p", "Every step runs once, with the present time as run.time."),
      Object.entries(flow.params ?? {}).map(([name, value]) => h("label", name, h("input", { name, value: value ?? "", required: value === null }))),
    ],
    act: async (form) => {
      const { id } = await post(`flows/${encodeURIComponent(flow.name)}/run`, { params: Object.fromEntries(form) });
      location.hash = link(`runs/${id}`);
    },
  });
}

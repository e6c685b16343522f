// One run: its graph, the chosen step, the timeline, attempts and a log.

import { graph, timeline } from "./charts.js";
import { h } from "./dom.js";
import { count, duration, elapsed, number, utc } from "./format.js";
import { ask, badge, card, empty, facts, meter, pager, runBadge, stateFilter, table, when } from "./parts.js";
import { get, here, link, post } from "./route.js";
import { stepCard, stepLink } from "./step.js";

const pageSize = 10;

export async function runView({ id, query }) {
  const base = `runs/${id}`;
  const run = await get(base);
  const path = query.step ?? mostTelling(run.steps).path;
  const [step, lanes, attempts, log] = await Promise.all([
    get(`${base}/step`, { path, state: query.istate, offset: query.ioffset, limit: pageSize }),
    get(`${base}/timeline`, { path: query.step }),
    get(`${base}/attempts`, { path: query.step, state: query.astate, offset: query.aoffset, limit: pageSize }),
    query.log && readLog(base, query.log),
  ]);
  const scope = query.step && h("span.quiet", `of ${query.step} · `, h("a", { href: stepLink("") }, "show all steps"));
  return {
    title: `${run.name} ${run.state}`,
    content: [
      heading(run),
      h("div.cards", run.failures.map(failureCard),
        run.failure_count > run.failures.length && h("p.quiet", `and ${count(run.failure_count - run.failures.length, "more failure")}`),
        (run.notes ?? []).map((note) => h("p.note", note))),
      card("steps", "Steps", null, graph(run.steps, path, stepLink)),
      stepCard(run, step, query),
      h("div.cards", run.pools && poolsCard(run.pools)),
      card("timeline", "Timeline", scope, lanes.attempts ? timeline(lanes, query.log) : empty("No task has started.")),
      attemptsCard(attempts, query, scope),
      query.log && logCard(query.log, log),
    ],
  };
}

function mostTelling(steps) {
  const first = (test) => steps.find(test);
  return first((step) => step.state === "failed") ?? first((step) => step.state === "running") ??
    first((step) => step.kind === "loop" && step.started) ?? steps.findLast((step) => step.started) ?? steps[0];
}

function heading(run) {
  const act = (action) => () => post(`runs/${run.id}/${action}`);
  const cancel = () => ask({
    title: `Cancel ${run.name}?`, verb: "Cancel the run", danger: true, act: act("cancel"),
    body: h("p", "Its tasks are stopped. What has finished is kept, and the run can be resumed."),
  });
  const resume = () => ask({
    title: `Resume ${run.name}?`, verb: "Resume", act: act("resume"),
    body: h("p", "It goes on in this server, with the flow as it was submitted, and repeats no finished task."),
  });
  const live = run.state === "running" || run.state === "pending";
  const origin = run.tick ? (run.tick.backfill ? "backfill" : "schedule") : run.user;
  const figure = (name, value) => value && h("div", h("dt", name), h("dd", value));
  return [
    h("div.title",
      h("div", h("h1", h("a", { href: link("runs", { flow: run.name }) }, run.name), runBadge(run)), h("p.quiet.mono", run.id)),
      h("div.actions",
        live && h("button.cancel", { onclick: cancel }, "Cancel"),
        (run.abandoned || !live) && run.state !== "succeeded" && !run.expired && h("button.primary.resume", { onclick: resume }, "Resume"))),
    h("dl.figures",
      figure("Started", when(run.started)), figure(live ? "Running for" : "Took", elapsed(run)), figure("run.time", utc(run.time)),
      figure("Started by", origin), figure("Engine", run.engine),
      Object.entries(run.params ?? {}).map(([name, value]) => figure(`params.${name}`, value))),
  ];
}

function failureCard(failure) {
  const subject = failure.step ? h("a", { href: stepLink(failure.step) }, failure.step) : "The run";
  return h("section.card.failure",
    h("div.head", h("h2", subject, " failed: ", failure.message)),
    h("div.body",
      facts([
        ["task", failure.task && failure.task + (failure.attempts > 1 ? `, after ${failure.attempts} attempts` : "")],
        ["input", failure.input], ["worker", failure.worker],
      ]),
      failure.stderr && h("pre", failure.stderr),
      failure.hint && h("p", h("b", "Hint: "), failure.hint),
      failure.replay && h("p", "Run this task again on your machine:", h("code.command", failure.replay))));
}

function poolsCard(pools) {
  const most = Math.max(...pools.flatMap((pool) => [pool.share, pool.running]));
  return card("pools", "Pools", null, table([
    ["Pool", (pool) => h("b", pool.name)],
    ["Share", (pool) => number(pool.share), "amount"],
    ["Running", (pool) => number(pool.running), "amount"],
    ["Wanted", (pool) => number(pool.demand), "amount"],
    ["Use", (pool) => meter(pool.running, most, "slots in use"), "rest.wide"],
  ], pools));
}

function attemptsCard(list, query, scope) {
  const columns = [
    ["Attempt", (attempt) => h("a.mono", { href: here({ log: attempt.id }), title: attempt.id }, attempt.id.split("_").slice(2).join("_")), "nowrap"],
    ["Step", (attempt) => attempt.step],
    ["State", (attempt) => badge(attempt.state)],
    ["Took", (attempt) => duration(attempt.seconds), "amount.wide"],
    ["Worker", (attempt) => attempt.worker, "nowrap.quiet.wide"],
    ["Error", (attempt) => h("span.clip", { title: attempt.error }, attempt.error), "rest.wide"],
  ];
  return card("attempts", ["Attempts and logs ", scope], stateFilter(list.states, query.astate, "astate", "aoffset"),
    list.attempts.length ? table(columns, list.attempts, (attempt) => attempt.id === query.log) : empty("No attempts."),
    pager(list, "aoffset"));
}

// The open log is asked only for what has been added to it.
let opened = {};

async function readLog(base, attempt) {
  const path = `${base}/logs/${encodeURIComponent(attempt)}`;
  const known = opened.path === path ? opened : { path, text: "", end: 0 };
  try {
    const more = await get(path, { from: known.end });
    opened = { path, text: (known.text + more.text).slice(-4e6), end: more.end };
    return opened.text;
  } catch (error) {
    if (error.status === 404) return "";
    throw error;
  }
}

function logCard(attempt, text) {
  return card("output", ["Log ", h("span.mono.quiet", attempt)], h("a", { href: here({ log: "" }) }, "Close"),
    h("pre.log", { tabindex: 0 }, text || h("span.quiet", "It has printed nothing.")));
}

// The chosen step of a run.

import { graph, plot } from "./charts.js";
import { h } from "./dom.js";
import { elapsed, number } from "./format.js";
import { badge, card, facts, pager, stateFilter, table } from "./parts.js";
import { link, route } from "./route.js";

export const stepLink = (step) => link(route().path, { step });

export function stepCard(run, step, query) {
  const summary = [step.kind, step.progress, elapsed(step)].filter(Boolean).join(" · ");
  const settings = facts([
    ["item", step.item], ["reason", step.reason], ...(step.settings ?? []), ["job", step.job],
    ["output", step.scratch && run.state === "succeeded" ? "not kept: the step names none" : step.output],
    ...Object.entries(step.values ?? {}).map(([key, value]) => [`values.${key}`, value]),
  ]);
  return card("step", [crumbs(step.path), badge(step.state)], h("span.quiet", summary),
    h("div.body",
      settings.hasChildNodes() && settings,
      step.plots && plots(step.plots),
      step.kind !== "loop" && counters(step.counters ?? {})),
    step.members && graph(step.members, step.path, stepLink),
    step.instances && instances(step, query));
}

// crumbs links each step, round and item around a path.
function crumbs(path) {
  const parts = path.match(/[/#[]?[^/#[]+/g);
  return h("span", parts.map((part, i) => (i === parts.length - 1 ? part : h("a", { href: stepLink(parts.slice(0, i + 1).join("")) }, part))));
}

const builtin = (content) => h("details", h("summary", "Built-in counters"), content);

function plots(all) {
  const grid = (some) => h("div.plots", some.map(plot));
  const rest = all.filter((figure) => figure.builtin);
  return [grid(all.filter((figure) => !figure.builtin)), rest.length > 0 && builtin(grid(rest))];
}

function counters({ jobflow, ...own }) {
  const tiles = (groups) => h("dl.counters", Object.entries(groups).map(([group, names]) =>
    Object.entries(names).map(([name, amount]) => h("div", h("dt", `${group}.${name}`), h("dd", number(amount))))));
  return [Object.keys(own).length > 0 && tiles(own), jobflow && builtin(tiles({ jobflow }))];
}

function instances({ kind, instances: list }, query) {
  const noun = kind === "loop" ? "Round" : "Item";
  const body = [
    h("div.head", stateFilter(list.states, query.istate, "istate", "ioffset")),
    table([
      [noun, (step) => h("a", { href: stepLink(step.path) }, step.name, " ", step.item)],
      ["State", (step) => badge(step.state)],
      ["Took", elapsed, "amount"],
      ["Detail", (step) => h("span.clip", step.error ?? step.reason ?? step.progress), "rest.quiet.wide"],
    ], list.steps),
    pager(list, "ioffset"),
  ];
  return kind === "loop" ? h("details.rounds", h("summary", "Rounds"), body) : h("div", body);
}

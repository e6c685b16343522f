// The graph of steps, the timeline of attempts and the plots of a loop.

import { h, svg } from "./dom.js";
import { count, duration, elapsed, number, short } from "./format.js";
import { here } from "./route.js";

export const narrow = matchMedia("(max-width: 719px)");

const box = { height: 62, margin: 14, get width() { return narrow.matches ? 160 : 198; } };
const mostBoxes = 500;

// place puts each step one rank after the last of its needs, near those that it needs.
function place(steps) {
  const byName = new Map(steps.map((step) => [step.name, { step }]));
  const ranks = [];
  const visit = (node) => {
    if (node.needs) return node;
    node.needs = (node.step.needs ?? []).filter((name) => byName.has(name)).map((name) => visit(byName.get(name)));
    node.rank = Math.max(-1, ...node.needs.map((need) => need.rank)) + 1;
    (ranks[node.rank] ??= []).push(node);
    return node;
  };
  byName.forEach(visit);
  const breadth = Math.max(...ranks.map((rank) => rank.length));
  const pull = (node) => node.needs.reduce((sum, need) => sum + need.across, 0) / (node.needs.length || 1);
  for (const rank of ranks) {
    rank.sort((a, b) => pull(a) - pull(b));
    rank.forEach((node, i) => (node.across = i + (breadth - rank.length) / 2));
  }
  return [...byName.values()];
}

// edge curves from one step to another, and round the ranks between them.
function edge(from, to, downward) {
  const bow = to.rank - from.rank > 1 ? -(downward ? box.width * 0.72 : box.height * 0.9) : 0;
  const [x1, y1, x2, y2] = downward
    ? [from.x + box.width / 2, from.y + box.height, to.x + box.width / 2, to.y - 6]
    : [from.x + box.width, from.y + box.height / 2, to.x - 6, to.y + box.height / 2];
  const reach = bow ? 20 : (downward ? y2 - y1 : x2 - x1) / 2;
  const bend = downward ? `${x1 + bow} ${y1 + reach} ${x2 + bow} ${y2 - reach}` : `${x1 + reach} ${y1 + bow} ${x2 - reach} ${y2 + bow}`;
  return [
    svg("path.edge", { d: `M${x1} ${y1}C${bend} ${x2} ${y2}` }),
    svg("path.arrow", { d: downward ? `M${x2 - 4} ${y2}h8l-4 6z` : `M${x2} ${y2 - 4}v8l6 -4z` }),
  ];
}

function stepBox({ step, x, y }, chosen, href) {
  const detail = step.state === "succeeded" || step.state === "running" ? step.progress ?? step.kind : step.state;
  return svg("foreignObject", { x, y, width: box.width, height: box.height },
    h(`a.node.${step.state}`, { href: href(step.path), title: `${step.name}: ${step.state}`, "aria-current": chosen === step.path || chosen.startsWith(`${step.path}/`) },
      h("span.line", h(`i.dot.${step.state}`), h("b.clip", step.name), h("span.quiet", elapsed(step))),
      h("span.clip.quiet", detail),
      step.state === "running" && step.total > 1 && h("progress", { value: step.done ?? 0, max: step.total })));
}

export function graph(steps, chosen, href) {
  const downward = narrow.matches;
  const nodes = place(steps.slice(0, mostBoxes));
  for (const node of nodes) {
    node.x = box.margin + (downward ? node.across * (box.width + 14) : node.rank * (box.width + 50));
    node.y = box.margin + (downward ? node.rank * (box.height + 36) : node.across * (box.height + 14));
  }
  const size = (axis, side) => Math.max(...nodes.map((node) => node[axis])) + side + box.margin;
  return [
    h("div.graph", svg("svg", { width: size("x", box.width), height: size("y", box.height) },
      nodes.map((node) => node.needs.map((need) => edge(need, node, downward))),
      nodes.map((node) => stepBox(node, chosen, href)))),
    steps.length > mostBoxes && h("p.empty", `The first ${mostBoxes} of ${number(steps.length)} steps.`),
  ];
}

const percent = (fraction) => `${(100 * fraction).toFixed(3)}%`;
const tone = (bar) => (bar.state === "succeeded" ? `stage-${bar.stage}` : bar.state);

function bars(lane, seconds, chosen) {
  const rows = Math.max(...lane.bars.map((bar) => bar.row)) + 1;
  const pitch = Math.max(3, Math.min(20, 200 / rows));
  return svg("svg", { height: rows * pitch }, lane.bars.map((bar) =>
    svg("a", { href: here({ log: bar.id }), tabindex: -1 },
      svg("title", `${bar.step}, ${bar.stage}: ${bar.state}, ${duration(bar.seconds)}\n${bar.id}`),
      svg(`rect.bar.${tone(bar)}`, {
        x: percent(bar.at / seconds), width: percent(Math.max(bar.seconds / seconds, 0.002)),
        y: bar.row * pitch, height: pitch * 0.85, rx: 2, "aria-current": bar.id === chosen,
      }))));
}

function load(lane, peak) {
  const height = 24;
  const steps = lane.busy.map((busy) => `V${height * (1 - busy / peak)}h1`).join("");
  return svg("svg", { height, viewBox: `0 0 ${lane.busy.length} ${height}`, preserveAspectRatio: "none" },
    svg("title", `${count(lane.attempts, "attempt")}, up to ${number(Math.max(...lane.busy))} at once`),
    svg("path.bar.stage-map", { d: `M0 ${height}${steps}V${height}z` }),
    lane.failed.map((failed, x) => failed > 0 && svg("rect.bar.failed", { x, width: 1, y: 0, height: 6 })));
}

export function timeline({ lanes, seconds, attempts }, chosen) {
  const peak = Math.max(0.01, ...lanes.flatMap((lane) => lane.busy ?? []));
  const tones = [...new Set(lanes.flatMap((lane) => (lane.bars ?? []).map(tone)))].sort();
  return h("div.body",
    h("div.lanes",
      lanes.map((lane) => [
        h("span.clip.quiet", { title: lane.worker }, lane.worker),
        h("div.lane", lane.bars ? bars(lane, seconds, chosen) : load(lane, peak)),
      ]),
      h("span"),
      h("div.axis.quarters", [0, 1, 2, 3, 4].map((quarter) => h("span", quarter ? duration((seconds * quarter) / 4) : "0")))),
    h("p.legend.quiet",
      tones.map((name) => h("span", h(`i.dot.${name}`), name.replace("stage-", ""))),
      h("span", count(attempts, "attempt"), tones.length === 0 && ", shown as how busy each worker was; failures are marked in red")));
}

export function plot({ name, points }) {
  const amounts = points.map(([, amount]) => amount);
  const [low, high] = [Math.min(0, ...amounts), Math.max(0, ...amounts)];
  const [first, last] = [points[0], points.at(-1)];
  const x = (round) => (last[0] === first[0] ? 50 : (100 * (round - first[0])) / (last[0] - first[0]));
  const y = (amount) => 100 - (100 * (amount - low)) / (high - low || 1);
  const line = points.map(([round, amount]) => `${x(round)},${y(amount)}`).join(" ");
  return h("figure",
    h("figcaption", h("span.clip", name), h("b", short(last[1]))),
    h("div.scale", h("span", short(high)), h("span", short(low))),
    svg("svg", { role: "img", "aria-label": `${name} by round` },
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        svg("path.grid", { d: "M0 0h100M0 50h100M0 100h100" }),
        svg("polygon.area", { points: `${x(first[0])},${y(0)} ${line} ${x(last[0])},${y(0)}` }),
        svg("polyline.curve", { points: line })),
      points.map(([round, amount]) =>
        svg(points.length > 40 ? "circle.point.unseen" : "circle.point", { cx: `${x(round)}%`, cy: `${y(amount)}%`, r: 3 },
          svg("title", `round ${round}: ${amount}`)))),
    h("div.axis", h("span", `round ${first[0]}`), h("span", last[0] !== first[0] && last[0])));
}

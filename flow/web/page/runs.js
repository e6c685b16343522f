// The list of runs.

import { h } from "./dom.js";
import { elapsed, utc } from "./format.js";
import { empty, pager, runBadge, stateFilter, table, when } from "./parts.js";
import { get, here, link } from "./route.js";

const columns = [
  ["Flow", (run) => h("a.stack", { href: link(`runs/${run.id}`) }, h("b", run.name), h("span.mono.quiet", run.id))],
  ["State", runBadge],
  ["Started", (run) => when(run.started), "nowrap"],
  ["Took", elapsed, "amount.wide"],
  ["run.time", (run) => run.time && utc(run.time), "nowrap.quiet.wide"],
  ["User", (run) => run.user, "quiet.wide"],
  ["Error", (run) => h("span.clip", { title: run.error }, run.error), "rest.wide"],
];

export async function runsView({ query }) {
  const list = await get("runs", { flow: query.flow, state: query.state, user: query.user, q: query.q, offset: query.offset, limit: query.limit });
  const filter = (key) => (event) => location.replace(here({ [key]: event.target.value, offset: 0 }));
  const filtered = query.q || query.flow || query.state || query.user;
  return {
    title: "Runs",
    content: [
      h("div.title", h("div", h("h1", "Runs"), h("p.quiet.mono", list.root))),
      h("section.card",
        h("div.head",
          stateFilter(list.states, query.state, "state", "offset"),
          h("div.actions",
            h("select", { onchange: filter("flow"), "aria-label": "Flow" },
              h("option", { value: "" }, "All flows"),
              list.flows.map((name) => h("option", { value: name, selected: name === query.flow }, name))),
            h("input", { type: "search", placeholder: "Search id, user or error", "aria-label": "Search", value: query.q ?? "", oninput: filter("q") }))),
        list.runs.length ? table(columns, list.runs)
          : filtered ? empty("No run matches.")
          : empty("No runs yet. Start one with ", h("code", "jobflow run flow.yaml"), ", or under ", h("a", { href: link("schedules") }, "Schedules"), "."),
        pager(list, "offset")),
    ],
  };
}

// The pieces that several views share.

import { h } from "./dom.js";
import { number, relative } from "./format.js";
import { here, link } from "./route.js";

export const badge = (state, text = state) => h(`span.badge.${state}`, text);

export const runBadge = (run) => (run.abandoned && run.state === "running" ? badge("abandoned", "no coordinator") : badge(run.state));

export const runLink = (id) => h("a.mono", { href: link(`runs/${id}`) }, id);

export const when = (time) => time && h("time", { datetime: time, title: new Date(time).toLocaleString() }, relative(time));

export const empty = (...parts) => h("p.empty", parts);

export const card = (name, title, aside, ...body) =>
  h(`section.card.${name}`, { "data-key": name }, h("div.head", h("h2", title), aside), body);

export const facts = (pairs) => h("dl.facts", pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]));

export const meter = (value, max, label) => h("progress", { value, max: Math.max(max, 1), "aria-label": label });

// table takes columns as [heading, cell of a row, classes]. Those of class "wide" are left out of a narrow window.
export function table(columns, rows, isCurrent = () => false) {
  const cell = (tag, classes, content) => h(classes ? `${tag}.${classes}` : tag, content);
  return h("div.scroll", h("table",
    h("thead", h("tr", columns.map(([heading, , classes]) => cell("th", classes, heading)))),
    h("tbody", rows.map((row) =>
      h("tr", { "aria-current": isCurrent(row) }, columns.map(([, content, classes]) => cell("td", classes, content(row))))))));
}

// pager moves through a list by the setting named key.
export function pager({ offset, limit, total }, key) {
  if (total <= limit && offset === 0) return null;
  const move = (text, to, possible) => (possible ? h("a.button", { href: here({ [key]: to }) }, text) : h("span.button.disabled", text));
  return h("div.pager",
    h("span.quiet", `${number(Math.min(offset + 1, total))}–${number(Math.min(offset + limit, total))} of ${number(total)}`),
    move("Previous", Math.max(0, offset - limit), offset > 0),
    move("Next", offset + limit, offset + limit < total));
}

// stateFilter offers each state that occurs, by the setting named key, and resets the one named offsetKey.
export function stateFilter(counts, chosen, key, offsetKey) {
  const choice = (state, amount) =>
    h("a", { href: here({ [key]: state, [offsetKey]: 0 }), "aria-current": (chosen ?? "") === state },
      state && h(`i.dot.${state}`), state || "all", h("b", number(amount)));
  const states = ["running", "pending", "failed", "succeeded", "cancelled", "skipped"].filter((state) => counts[state] || state === chosen);
  return h("div.choices", choice("", Object.values(counts).reduce((a, b) => a + b, 0)), states.map((state) => choice(state, counts[state] ?? 0)));
}

// ask shows a form, and stays open with the error if act fails. act is given the form's data.
export function ask({ title, body, verb, danger, act }) {
  const dialog = document.querySelector("dialog");
  const problem = h("p.problem", { role: "alert" });
  const confirm = h(danger ? "button.danger" : "button.primary", { type: "submit" }, verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await act(new FormData(event.target));
      dialog.close();
    } catch (error) {
      problem.textContent = error.message;
    }
    confirm.disabled = false;
  };
  dialog.replaceChildren(h("form", { onsubmit }, h("h2", title), body, problem,
    h("div.actions", h("button", { type: "button", onclick: () => dialog.close() }, "Close"), confirm)));
  dialog.showModal();
}

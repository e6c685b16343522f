// The address holds all that the page shows, so any view can be shared. Also the calls to the server.

export function route() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [view, id] = path.split("/");
  return { path, view: view || "runs", id, query: Object.fromEntries(new URLSearchParams(query)) };
}

function withQuery(path, query) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return text ? `${path}?${text}` : path;
}

export const link = (path, query = {}) => withQuery(`#/${path}`, query);

// here links to this view with some of its settings changed.
export function here(changes) {
  const { path, query } = route();
  return link(path, { ...query, ...changes });
}

// Refusal is an answer from the server, as opposed to none.
export class Refusal extends Error {}

async function call(path, options) {
  const response = await fetch(new URL(`api/${path}`, location.origin + location.pathname), options);
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Refusal(body.error), { status: response.status });
  return body;
}

export const get = (path, query = {}) => call(withQuery(path, query));

export const post = (path, body = {}) =>
  call(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

// Text reaches the page only as text nodes. Picks and the token live in memory, and nowhere else.
const SHOWN = 6, LISTED = 10, TYPING_MS = 120;
const $ = (id) => document.getElementById(id);
const nameOf = (entry) => entry.title || entry.item;
let token = null, model = null, picks = [], typing = null, entered = Promise.resolve();

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const problems = new Map();
function complain(topic, text) {
  problems.set(topic, text);
  $("problem").textContent = [...new Set(problems.values())].filter(Boolean).join(" ");
  $("problem").hidden = !$("problem").textContent;
}

// The answer; or null if it failed; or undefined if a later call on the same topic has overtaken it.
const latest = new Map();
async function call(path, body, topic = path) {
  const ticket = {};
  latest.set(topic, ticket);
  let response = null, answer = null;
  try {
    const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
    response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
    answer = await response.json();
  } catch {
    // With no answer, the lines below say so.
  }
  if (latest.get(topic) !== ticket) return undefined;
  if (response?.status === 401) {
    complain("privacy", token ? "That is not the token." : "");
    $("door").hidden = false;
    $("app").hidden = true;
    $("token").focus();
  } else {
    const failure = response ? `The service failed, with status ${response.status}.` : "The service does not answer. Is it still running?";
    complain(path, response?.ok && answer ? "" : answer?.error ?? failure);
  }
  return response?.ok ? answer : null;
}

// Asked again at each change, since the service may have taken up a new model.
async function describe() {
  const answer = await call("privacy");
  if (!answer) return false;
  model = answer;
  const promise = model.private ? `epsilon ${model.epsilon}, ${model.trust} trust` : "no privacy";
  $("about").textContent = `${model.model} · ${model.item_count.toLocaleString("en")} items · ${promise}`;
  $("not-private").hidden = model.private;
  $("query-label").textContent = model.has_titles ? "Search titles" : "Search ids (this model has no titles)";
  $("picks-title").textContent = model.reads_order ? "Your picks, oldest first" : "Your picks";
  $("clauses").replaceChildren(...model.clauses.flatMap(({ label, text }) => [element("dt", {}, label), element("dd", {}, text)]));
  return true;
}

async function search() {
  clearTimeout(typing);
  const query = $("query").value, answer = await call("search", { query, n: Math.min(SHOWN + picks.length, 1000) });
  if (answer === null) $("found").replaceChildren();
  if (!answer) return;
  const found = answer.items.filter((entry) => !isPicked(entry)).slice(0, SHOWN);
  const none = answer.items.length ? "You have picked all that match." : "Nothing matches.";
  $("found-status").textContent = !found.length ? none : query.trim() ? "Enter adds the first." : "Or start from these:";
  replace($("found"), found.map((entry) => {
    const button = element("button", { onclick: () => pick(entry) }, element("span", { className: "name" }, nameOf(entry)));
    button.ariaLabel = `Add ${nameOf(entry)}`;
    return element("li", {}, button);
  }));
}

async function recommend() {
  const history = picks.map(({ item, rating }) => (model.predicts_ratings ? { item, rating: rating ?? model.scale[1] } : { item }));
  const answer = await call("recommend", { history, n: LISTED, explain: true, titles: true });
  if (answer === null) for (const id of ["advice", "advice-status"]) $(id).replaceChildren();
  if (!answer) return;
  const from = picks.length ? `From your ${picks.length > 1 ? `${picks.length} picks` : "pick"}.` : "With no picks, these are the popular ones.";
  $("advice-status").textContent = answer.items.length ? [from, ...(answer.notes ?? [])].join(" ") : "No items are left to recommend.";
  replace($("advice"), answer.items.map((entry) => {
    const because = entry.because.flatMap((own, place) => [place ? "; " : "Because of ", element("bdi", {}, nameOf(own))]);
    const reason = because.length ? because : picks.length ? ["Liked by many"] : [];
    const add = element("button", { className: "plain", onclick: () => pick(entry) }, "Add");
    add.ariaLabel = `Add ${nameOf(entry)}`;
    const name = element("div", { className: "name" }, element("strong", {}, nameOf(entry)), element("small", {}, ...reason));
    return element("li", {}, name, add);
  }));
}

// Whoever is in a list by keyboard keeps their place in it.
function replace(list, rows) {
  const place = [...list.children].findIndex((row) => row.contains(document.activeElement));
  list.replaceChildren(...rows);
  if (place >= 0) (rows[Math.min(place, rows.length - 1)]?.querySelector("button") ?? $("query")).focus({ preventScroll: true });
}

function isPicked(entry) {
  return picks.some(({ item }) => item === entry.item);
}

function pick(entry) {
  if (!isPicked(entry)) change([...picks, { item: entry.item, title: entry.title }]);
}

// By that query's own answer, since the list on show may be that of an earlier one.
async function pickFirst(query) {
  const answer = await call("search", { query, n: Math.min(picks.length + 1, 1000) }, "enter");
  const first = answer?.items.find((entry) => !isPicked(entry));
  if (first) return pick(first);
  $("query").value ||= query;
  if (answer) search();
}

function ratingOf(entry) {
  const [low, high] = model.scale, span = high - low;
  const steps = Number.isInteger(span) && span <= 10 ? span : Number.isInteger(2 * span) && span <= 5 ? 2 * span : 10;
  const levels = Array.from({ length: steps + 1 }, (_, step) => (step < steps ? high - (span * step) / steps : low));
  const options = levels.map((level) => new Option(`★ ${+level.toPrecision(4)}`, level, false, level === entry.rating));
  const select = element("select", { onchange: () => { entry.rating = +select.value; recommend(); } }, ...options);
  select.ariaLabel = `Your rating of ${nameOf(entry)}`;
  return select;
}

async function change(next) {
  picks = next;
  if (!(await describe())) return;
  replace($("picks"), picks.map((entry) => {
    const remove = element("button", { className: "plain", onclick: () => change(picks.filter((other) => other !== entry)) }, "Remove");
    remove.ariaLabel = `Remove ${nameOf(entry)}`;
    return element("li", {}, element("span", { className: "name" }, nameOf(entry)), ...(model.predicts_ratings ? [ratingOf(entry)] : []), remove);
  }));
  $("picked").hidden = !picks.length;
  const wasShut = !$("door").hidden;
  $("door").hidden = true;
  $("app").hidden = false;
  if (wasShut) $("query").focus();
  search();
  recommend();
}

$("query").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_MS);
};
$("query").onkeydown = (event) => {
  if (event.key === "ArrowDown") {
    event.preventDefault();
    $("found").querySelector("button")?.focus();
  } else if (event.key === "Enter" && !event.isComposing && $("query").value.trim()) {
    entered = entered.then(pickFirst.bind(null, $("query").value));
    $("query").value = "";
  }
};
$("found").onkeydown = (event) => {
  const row = event.target.closest("li"), next = { ArrowDown: row.nextSibling ?? row, ArrowUp: row.previousSibling, Escape: null }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  (next?.querySelector("button") ?? $("query")).focus();
};
$("clear").onclick = () => {
  $("query").focus();
  change([]);
};
$("door").onsubmit = (event) => {
  event.preventDefault();
  token = $("token").value.trim().replace(/[^!-~]/g, "?"); // a header cannot hold the rest
  $("token").value = "";
  change(picks);
};
change([]);

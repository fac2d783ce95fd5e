// The policy in force. It is shown here, and changed only in its files.
import { get } from "./api.js";
import { badge, clock, empty, facts, fill, h, pager, redraw } from "./dom.js";
import { on, state } from "./live.js";

/** @typedef {{caller: string, role: string, may: Record<string, Guard[]>}} Column */

/** @param {string} title @param {Child[]} content */
const section = (title, ...content) => h("section", "card", h("h2", "", title), content);

/** @param {Child[]} headings @param {Child[][]} rows each begins with its own heading */
const table = (headings, rows) => h("div", { class: "scroll", tabindex: 0 }, h("table", "",
  h("thead", "", h("tr", "", headings.map((heading) => h("th", { scope: "col" }, heading)))),
  h("tbody", "", rows.map(([first, ...rest]) => h("tr", "", h("th", { scope: "row" }, first), rest.map((cell) => h("td", "", cell)))))));

/** @param {Guard[] | undefined} guards */
function grant(guards) {
  if (!guards) return h("span", { class: "quiet", role: "img", "aria-label": "not granted" }, "–");
  const may = h("span", "badge good", "may");
  if (guards.length === 0) return may;
  return h("details", "", h("summary", "", may, [...new Set(guards.map((guard) => guard.kind))].map((kind) => h("span", "chip", kind))),
    h("ul", "guards", guards.map((guard) => h("li", "", h("b", "", guard.kind), " ", guard.text, guard.shared && h("i", "", " (binds everyone)")))));
}

/** @param {Column[]} columns */
function grid(columns) {
  const targets = [...new Set(columns.flatMap((column) => Object.keys(column.may)))].sort();
  if (targets.length === 0) return empty("Nothing is granted here.");
  return table(["Action", ...columns.map((column) => [column.caller, h("small", "", column.role)])],
    targets.map((target) => [h("code", "", target), ...columns.map((column) => grant(column.may[target]))]));
}

/** @param {Problem[]} list @param {number} more how many the daemon left out */
const problems = (list, more = 0) => h("ul", "problems", list.slice(0, 50).map(({ file, line, column, message }) =>
  h("li", "", h("code", "", [file, line, column].filter(Boolean).join(":")), " ", message)), list.length + more > 50 && h("li", "", "thingward check lists the rest."));

/** @param {NonNullable<State["config"]>} config */
const configuration = ({ path, digest, since, things, advice, more_advice: more = 0, rejected }) => section("Configuration in force",
  facts([["File", h("code", "", path)], ["Digest", h("code", "", digest.slice(0, 19))], ["Since", clock(since)], ["Things", String(things)]]),
  rejected && h("div", "rejected", h("h3", "", "The edit of ", clock(rejected.at), " was rejected"), problems(rejected.problems)),
  advice && h("details", "", h("summary", "", `Advice (${advice.length + more})`), problems(advice, more)));

/** @param {Drop | undefined} drop */
const dropped = (drop) => (drop ? [clock(drop.at), " ", h("span", "chip", drop.reason), drop.detail] : "–");

/** @type {View} */
export function policy(root, signal) {
  const [config, grants, rules, stations] = [h("div"), h("div"), h("div"), h("div")];
  on(["config"], signal, () => fill(config, state.config && configuration(state.config)));
  on(["rules"], signal, () => {
    const rows = (state.rules ?? []).map(({ name, fired, last_fired, last_drop, last_miss }) => ({ name, fired, last_fired, drop: last_drop ?? last_miss }));
    redraw(rules, rows, () => rows.length > 0 && section("Rules", table(["Rule", "Fired", "Last firing", "Last drop"],
      rows.map((rule) => [rule.name, rule.fired, rule.last_fired ? clock(rule.last_fired) : "never", dropped(rule.drop)]))));
  });
  on(["approvals"], signal, () => {
    const { stations: all = [], stop_buttons: buttons = [] } = state.approvals ?? {};
    fill(stations, all.length + buttons.length > 0 && section("Stations and stop buttons", h("ul", "links",
      all.map(({ name, problems }) => h("li", "", badge(problems ? "unknown" : "up"), ` Station ${name} `, problems?.join("; "))),
      buttons.map(({ name, state }) => h("li", "", badge(state), ` Stop button ${name}`)))));
  });
  const pages = pager(state.index.things, signal, async (shown, signal) => {
    const query = new URLSearchParams({ things: shown.map((thing) => thing.name).join() });
    const content = await get(`/console/policy?${query}`, signal).then(grid, (error) => empty(error.message));
    if (!signal.aborted) fill(grants, content);
  });
  const whose = state.index.status ? "" : " These are your own grants; others’ need the right to read thingward__status.";
  root.append(config, section("Who may call what", h("p", "quiet", `Only the files change this.${whose}`), pages, grants), rules, stations);
}

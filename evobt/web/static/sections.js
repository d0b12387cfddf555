// Tables and sections whose cells the server has already put into words.

import { chart } from "./chart.js";
import { card, h } from "./dom.js";
import { count } from "./format.js";

// A row of headings first, which may all be empty. `groups` are [title, columns] above them.
// `exact` has all the digits of rounded cells, in the table's shape.
export function textTable([headings, ...rows], { label, groups = [], exact } = {}) {
  const className = (index) => (index === 0 ? "text" : "");
  const spans = groups.map(([title, colSpan]) => h("th.group", { colSpan, scope: "colgroup" }, title));
  const heads = headings.map((text, at) => h("th", { scope: "col", className: className(at) }, text));
  const cells = (row, place) => row.map((text, at) => h("td", { className: className(at), title: exact?.[place + 1][at] }, text));
  return h(
    ".text-table",
    h(
      "table",
      { ariaLabel: label },
      h("thead", spans.length > 0 && h("tr", h("th"), spans), headings.some(Boolean) && h("tr", heads)),
      h("tbody", rows.map((row, place) => h("tr", cells(row, place)))),
    ),
  );
}

export function sectionCard({ key, title, notes, charts, tables }) {
  const side = (parts) => parts.length > 0 && h(".columns.roomy", parts);
  const listed = ({ caption, rows, exact }) => h("div", caption && h("h3", caption), textTable(rows, { label: title, exact }));
  const drawn = charts.map(({ label, figure }) => chart(figure, { label }));
  const section = card(title, side(drawn), side(tables.map(listed)), notes.length > 0 && h("p.muted", notes.join(" ")));
  section.dataset.section = key;
  return section;
}

export const VERDICT_TONES = { edge: "gain", "no edge": "loss", inconclusive: "warn" };

// The winner's verdict, and then those of the front's other members.
export function verdictBadges({ verdict, member_verdicts, inherited_verdict, broken_at }) {
  const badge = (word, text) => h("span", { className: `badge ${VERDICT_TONES[word] ?? ""}` }, text);
  const members = Object.entries(member_verdicts).map(([number, word]) => badge(word, `member ${number}: ${word}`));
  if (broken_at) members.unshift(badge("no edge", `broken since ${broken_at.slice(0, 10)}`));
  if (inherited_verdict) members.unshift(badge(inherited_verdict, `${inherited_verdict} (inherited)`));
  return verdict || members.length ? h("span.row", verdict && badge(verdict, verdict), members) : h("span.muted", "not validated");
}

export const unfinishedExtension = (total) =>
  `Its extension to ${count(total)} generations is not finished, so this is the earlier result.`;

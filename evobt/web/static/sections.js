// Tables whose cells the server has already put into words.

import { h } from "./dom.js";
import { count } from "./format.js";

// A row of headings first, which may all be empty. `groups` are [title, columns] above them.
export function textTable([headings, ...rows], { label, groups = [] } = {}) {
  const className = (index) => (index === 0 ? "text" : "");
  const spans = groups.map(([title, colSpan]) => h("th.group", { colSpan, scope: "colgroup" }, title));
  const heads = headings.map((text, at) => h("th", { scope: "col", className: className(at) }, text));
  const cells = (row) => row.map((text, at) => h("td", { className: className(at) }, text));
  return h(
    ".text-table",
    h(
      "table",
      { ariaLabel: label },
      h("thead", spans.length > 0 && h("tr", h("th"), spans), headings.some(Boolean) && h("tr", heads)),
      h("tbody", rows.map((row) => h("tr", cells(row)))),
    ),
  );
}

export const VERDICT_TONES = { edge: "gain", "no edge": "loss", inconclusive: "warn" };

// The winner's verdict, and then those of the front's other members.
export function verdictBadges({ verdict, member_verdicts }) {
  const badge = (word, text) => h("span", { className: `badge ${VERDICT_TONES[word] ?? ""}` }, text);
  const members = Object.entries(member_verdicts).map(([number, word]) => badge(word, `member ${number}: ${word}`));
  return verdict || members.length ? h("span.row", verdict && badge(verdict, verdict), members) : h("span.muted", "not validated");
}

export const unfinishedExtension = (total) =>
  `Its extension to ${count(total)} generations is not finished, so this is the earlier result.`;

// How a file was read, and the options that settle what it leaves open.

import { choice, field, h, stats } from "./dom.js";
import { count, time } from "./format.js";
import { table } from "./table.js";

const ORDERS = [["day-first", "Day first"], ["month-first", "Month first"], ["year-first", "Year first"]];
const TONES = { error: "loss", warning: "warn", mended: "" };

export function describeReading({ result, error, notices }) {
  const notes = notices.map((text) => h("p.finding", text));
  if (error) return [h("p.finding.error", { role: "alert" }, error), notes];
  if (result.members) return describeUniverse(result, notes);
  const facts = result.reading.map(([name, fact]) => [h("dt", name), h("dd", fact)]);
  return [
    stats([
      [result.usable ? "Bars" : "Bars, once mended", count(result.bars)],
      ["Bar length", result.timeframe],
      ["First bar (UTC)", time(result.from)],
      ["Last bar (UTC)", time(result.to)],
      ["Volume", result.volume ? "Yes" : "None"],
    ]),
    notes,
    result.problems.map(problem),
    facts.length > 0 && h("details", { open: true }, h("summary", "How it was read"), h("dl.facts", facts)),
  ];
}

function describeUniverse({ members, timeframe }, notes) {
  const ends = members.flatMap(({ from, to }) => [from, to]).sort();
  const columns = [
    { key: "name", label: "Symbol", text: true },
    { key: "bars", label: "Bars", show: count },
    { key: "from", label: "First bar (UTC)", show: time },
    { key: "to", label: "Last bar (UTC)", show: time },
  ];
  return [
    stats([
      ["Symbols", count(members.length)],
      ["Bar length", timeframe],
      ["First bar (UTC)", time(ends[0])],
      ["Last bar (UTC)", time(ends.at(-1))],
    ]),
    notes,
    h("details", h("summary", "A row for each symbol"), table(columns, members, { label: "Symbols" })),
  ];
}

function problem({ severity, title, cases, more, outcome }) {
  const fatal = severity === "error";
  return h(
    "details.finding",
    { open: fatal, className: `finding ${severity}`, role: fatal ? "alert" : null },
    h("summary", h("span", { className: TONES[severity] }, title)),
    h("p", outcome),
    h("ul.muted", cases.map((text) => h("li", text)), more > 0 && h("li", `and ${count(more)} more`)),
  );
}

// Each is labelled with its flag too, since the messages name that.
export function readingOptions(text, change) {
  const pick = (name, options) =>
    choice([["", "As the file shows"], ...options], "", {
      name,
      onchange: ({ target }) => change({ [name]: target.value }),
    });
  const tick = (name, label) => {
    const onchange = ({ target }) => change({ [name]: target.checked });
    return h("label.row", h("input", { type: "checkbox", name, onchange }), label, h("small", `--${name}`));
  };
  return h(
    "details",
    h("summary", "Reading options"),
    h(
      ".stack",
      h(
        ".fields",
        field("Time zone", text("tz", "UTC"), "--tz, as America/New_York"),
        field("Order of dates", pick("dates", ORDERS), "--dates"),
        field("Decimal mark", pick("decimal", [[".", "Point"], [",", "Comma"]]), "--decimal"),
        field("Columns", text("columns", "As named"), "--columns, as close=Last"),
        field("Times are", pick("stamps", [["open", "The bars' opens"], ["close", "The bars' ends"]]), "--stamps"),
        field("Ticker in the table", text("symbol", "The only one"), "--symbol"),
        field("The day ends at", text("session_close", "A daily break"), "--session-close, as 17:00 America/New_York"),
      ),
      tick("adjust", "Scale the bars by the file's Adj Close"),
      tick("repair", "Mend or drop impossible bars"),
    ),
  );
}

// How a file was read, the options that settle what it leaves open, and what it is traded as.

import { choice, facts, field, findings, h, stats } from "./dom.js";
import { count, time } from "./format.js";
import { table } from "./table.js";

const ORDERS = [["day-first", "Day first"], ["month-first", "Month first"], ["year-first", "Year first"]];
const TONES = { error: "loss", warning: "warn", mended: "" };

export function describeReading({ result, error, notices = [] }) {
  const notes = findings(notices);
  if (error) return [h("p.finding.error", { role: "alert" }, error), notes];
  if (result.members) return describeUniverse(result, notes);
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
    result.reading.length > 0 && h("details", h("summary", "How it was read"), facts(result.reading)),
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

const text = (name, placeholder) => h("input", { name, placeholder });

export function readingFields() {
  const pick = (name, options) => choice([["", "As the file shows"], ...options], "", { name });
  const tick = (name, label) => h("label.row", { "data-label": label }, h("input", { type: "checkbox", name }), label);
  return h(
    ".stack",
    h(
      ".fields",
      field("Time zone", text("tz", "UTC"), "As America/New_York"),
      field("Order of dates", pick("dates", ORDERS)),
      field("Decimal mark", pick("decimal", [[".", "Point"], [",", "Comma"]])),
      field("Columns", text("columns", "As named"), "As time=Day,close=Last"),
      field("Timestamps", pick("stamps", [["open", "At each bar's open"], ["close", "At each bar's close"]])),
      field("Ticker in the table", text("symbol", "The only one")),
      field("The day ends at", text("session_close", "A daily break"), "As 17:00 America/New_York"),
    ),
    tick("adjust", "Scale by Adj Close"),
    tick("repair", "Mend or drop impossible bars"),
  );
}

export const instrumentFields = () =>
  h(
    ".stack",
    h("p.muted", "Your broker's terms, for all chosen symbols. With none, fractions of a unit are traded. The commission and slippage of Settings apply as well."),
    h(
      ".fields",
      field("Multiplier", text("multiplier", "1"), "Money for a point, as 50"),
      field("Lot", text("lot", "Any fraction"), "Step of units, as 1 or 0.01"),
      field("Margin", text("margin", "none"), "Share of the value, as 0.05"),
      field("Maintenance margin", text("maintenance_margin", "none"), "Liquidated below it"),
      field("Commission a unit", text("fee_per_unit", "0"), "In money"),
      field("Least commission", text("min_fee", "0"), "For a fill"),
      field("Spread", text("spread", "0"), "In price, or a column"),
      field("Spread unit", text("spread_unit", "1"), "For a column in points, as 0.01"),
      field("Funding", text("funding", "none"), "A column of rates"),
      field("Tick", text("tick", "none"), "Step of prices, as 0.25"),
      field("Slippage (ticks)", text("slippage_ticks", "0")),
      field("Instruments", h("select", { name: "instruments" }), "A TOML file, by symbol"),
    ),
  );

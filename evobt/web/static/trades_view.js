// The candles with every fill, and the trades. Of a portfolio, the candles are of one symbol at a time.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { button, choice, fill, guarded, h } from "./dom.js";
import { count, money, number, percent, time, tone } from "./format.js";
import { table } from "./table.js";

const PAUSE = 120; // milliseconds without a move, after which the bars are asked for
const HINT = "Drag to pan, and zoom with Ctrl and the wheel. Times are UTC.";
const when = (milliseconds) => time(new Date(milliseconds).toISOString());

export async function tradesView(query, alive) {
  const found = await get("result/trades", query);
  let [timer, latest, opened] = [null, 0, null];
  const member = found.members.length > 0 && choice(found.members, found.price.symbol, { ariaLabel: "Symbol", onchange: whole });
  const rows = tradeRows(found.trades);
  alive.addEventListener("abort", () => clearTimeout(timer));

  // Gives the figure, unless a later move has overtaken it.
  async function showRange(range) {
    clearTimeout(timer);
    const turn = ++latest;
    const figure = await get("result/price", { ...query, ...(member && { symbol: member.value }), trade: opened?.number, ...range });
    if (turn !== latest || alive.aborted) return null;
    if (member) member.value = figure.symbol; // a trade may be of another
    await candles.update(figure);
    return figure;
  }

  function onRange(start, end) {
    latest += 1; // an answer on its way would pull the chart back
    clearTimeout(timer);
    timer = setTimeout(guarded(() => (start ? showRange({ start, end }) : whole())), PAUSE);
  }

  async function open(trade) {
    listing.light((opened = trade));
    const figure = await showRange({});
    if (!figure) return;
    caption.textContent =
      `Trade ${count(trade.number)}: ${trade.side}${trade.symbol ? ` ${trade.symbol}` : ""} from ${when(trade.entry_time)} to ` +
      `${when(trade.exit_time)}, ${percent(trade.return)} (${trade.reason})`;
    fill(fills, h("h3", `Fills of trade ${count(trade.number)}`), table(FILLS, figure.fills, { label: "Fills", sortable: false }));
    prices.scrollIntoView({ block: "start" });
  }

  async function whole() {
    listing.light?.((opened = null));
    caption.textContent = HINT;
    fill(fills);
    await showRange({});
  }

  const [caption, fills] = [h("span.muted", { role: "status" }, HINT), h(".stack.fills")];
  const candles = chart(found.price, { onRange, label: "Price and trades" });
  const step = (label, by, key) =>
    button(label, () => open(rows[Math.max(0, Math.min((opened?.number ?? 0) + by, rows.length) - 1)]), { key, disabled: !rows.length });
  const moves = [step("Previous trade", -1, ","), step("Next trade", 1, "."), button("All bars", whole, { key: "a" })];
  const bar = h(".heading", h("div", h("h2", `Price and trades${found.of ? ` of ${found.of}` : ""}`), caption), h(".row", member, moves));
  const prices = h("section.card.prices", bar, candles, fills);
  const listing = trades(rows, open, found.averaged);
  return [prices, h("section.card.trades", h("h2", "Trades"), listing)];
}

const FILLS = [
  { key: "kind", label: "Fill", text: true },
  { key: "time", label: "In the bar of", show: when },
  { key: "price", label: "Price", show: number },
  { key: "units", label: "Units", show: number },
  { key: "fee", label: "Commission", show: money },
];

// They come as columns, which are far smaller than rows.
function tradeRows(columns) {
  const names = Object.keys(columns);
  return columns.side.map((_, at) => {
    const row = { number: at + 1 };
    for (const name of names) row[name] = columns[name][at];
    return row;
  });
}

// With adds or reductions, a trade's prices are `averaged`.
function trades(rows, pick, averaged) {
  if (!rows.length) return h("p.muted", "No trade was made.");
  const shown = [
    { key: "number", label: "#", show: count },
    rows[0].window && { key: "window", label: "Window", text: true },
    rows[0].symbol && { key: "symbol", label: "Symbol", text: true },
    { key: "side", label: "Side", text: true },
    "entry_name" in rows[0] && { key: "entry_name", label: "Entry name", text: true },
    { key: "entry_time", label: "Entered", show: when },
    { key: "entry_price", label: averaged ? "Average entry" : "Entry price", show: number },
    { key: "exit_time", label: "Left", show: when },
    { key: "exit_price", label: averaged ? "Average exit" : "Exit price", show: number },
    { key: "reason", label: "Reason", text: true },
    { key: "bars", label: "Bars", show: count },
    { key: "return", label: "Return", show: percent, tone },
    { key: "profit", label: "Profit", show: money, tone },
  ];
  return table(shown.filter(Boolean), rows, { label: "Trades", pick });
}

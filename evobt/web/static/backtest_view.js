// One backtest, or a run's two windows: figures, candles, trades, equity and monthly returns.
// A portfolio's are the account's, and only its candles are of one symbol.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { button, card, choice, empty, field, fill, guarded, h, stats } from "./dom.js";
import { count, money, number, percent, time, tone } from "./format.js";
import { textTable } from "./sections.js";
import { table } from "./table.js";

const PAUSE = 120; // milliseconds without a move, after which the bars are asked for

// `subject` is "backtest", for the Strategy screen's latest, or { run, member }.
export function backtestView(subject, alive) {
  const [picker, body] = [h(".row"), h(".stack")];
  const which = subject === "backtest" ? {} : subject;

  async function draw(symbol) {
    const query = { ...which, symbol };
    const [top, charts] = [h(".stack"), h(".stack", card(null, empty("Drawing the charts…")))];
    fill(body, top, charts); // an answer for an earlier symbol fills what is no longer shown
    let account;
    try {
      const found = await get("result/figures", query);
      account = found.account;
      const onchange = ({ target }) => draw(target.value);
      const several = found.symbols.length > 1;
      if (several && !symbol) fill(picker, field("Symbol", choice(found.symbols, found.symbols[0], { onchange })));
      fill(top, figures(found));
      if (!alive.aborted) fill(charts, pictures(await get("result/charts", query), query, alive, account));
    } catch (error) {
      fill(charts, account && symbolsCard(account), card("No charts", h("p.refusal", { role: "alert" }, error.message)));
    }
  }

  draw();
  return h(".stack.backtest", picker, body);
}

function figures({ title, headline, tables, parameters, notes, account }) {
  const top = [stats(headline), account?.lines.map((text) => h("p", text))];
  const all = tables.map(({ title, groups, rows }) => [title && h("p", title), textTable(rows, { groups, label: "Figures" })]);
  const said = notes.map((text) => h("p.muted", text));
  if (!parameters) return card(title, top, h("details", h("summary", "All figures"), h(".stack", all, said)));
  const genes = parameters.length > 1 ? textTable(parameters, { label: "Parameters" }) : h("p.muted", "It has no genes.");
  return h(".figures", card(title, top, all, said), card("Parameters", genes, h("small", "Durations are in bars.")));
}

function symbolsCard({ groups, rows, note }, figure) {
  const label = "Each symbol's contribution";
  const listed = h(".scroll", textTable(rows, { groups, label: "Symbols" }));
  const details = h("details.symbols", { open: !figure }, h("summary", "A row for each symbol"), listed);
  return card(label, figure && chart(figure, { label }), details, h("p.muted", note));
}

function pictures(found, query, alive, account) {
  let [timer, latest, opened] = [null, 0, 0];
  const onchange = () => whole();
  const member = found.members.length > 0 && choice(found.members, found.price.symbol, { ariaLabel: "Symbol", onchange });
  const rows = tradeRows(found.trades);
  alive.addEventListener("abort", () => clearTimeout(timer));

  async function showRange(range) {
    clearTimeout(timer);
    const turn = ++latest;
    const figure = await get("result/price", { ...query, ...(member && { symbol: member.value }), ...range });
    if (turn !== latest || alive.aborted) return;
    if (member) member.value = figure.symbol; // a trade may be of another
    await candles.update(figure);
  }

  function onRange(start, end) {
    latest += 1; // an answer on its way would pull the chart back
    clearTimeout(timer);
    timer = setTimeout(guarded(() => showRange({ start, end })), PAUSE);
  }

  async function open(trade) {
    opened = trade.number;
    await showRange({ trade: trade.number });
    if (opened !== trade.number) return;
    caption.textContent =
      `Trade ${count(trade.number)}: ${trade.side}${trade.symbol ? ` ${trade.symbol}` : ""} from ${when(trade.entry_time)} to ` +
      `${when(trade.exit_time)}, ${percent(trade.return)} (${trade.reason})`;
    prices.scrollIntoView({ block: "start" });
  }

  const hint = "Drag to pan, and scroll to zoom. Times are UTC.";
  const caption = h("span.muted", { role: "status" }, hint);
  const whole = () => showRange({}).then(() => (caption.textContent = hint));
  const candles = chart(found.price, { onRange, label: "Price and trades" });
  const step = (label, by, key) =>
    button(label, () => open(rows[Math.max(0, Math.min(opened + by, rows.length) - 1)]), { key, disabled: !rows.length });
  const moves = [step("Previous trade", -1, ","), step("Next trade", 1, "."), button("All bars", whole, { key: "a" })];
  const bar = h(".heading", h("div", h("h2", "Price and trades"), caption), h(".row", member, moves));
  const prices = h("section.card.prices", bar, candles);
  const listed = h("section.card.trades", h("h2", "Trades"), trades(rows, open, found.averaged));
  const drawn = (label, figure) => card(label, chart(figure, { label }));
  const monthly = drawn("Monthly returns", found.monthly);
  if (!member) return [prices, listed, drawn("Equity and drawdown", found.equity), monthly];
  return [drawn("The account", found.equity), symbolsCard(account, found.contributions), prices, listed, monthly];
}

const when = (milliseconds) => time(new Date(milliseconds).toISOString());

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

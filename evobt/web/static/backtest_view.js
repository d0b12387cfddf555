// One backtest, or a run's two windows, in tabs that are each drawn when they are first opened.
// A portfolio's figures are the account's.

import { attempt, get } from "./api.js";
import { chart } from "./chart.js";
import { card, choice, empty, facts, fault, fill, findings, h, stats } from "./dom.js";
import { reportView } from "./report_view.js";
import { textTable } from "./sections.js";
import { tradesView } from "./trades_view.js";

// `subject` is { backtest }, or { run, member }. `more` has further tabs, as functions by their titles.
// `chosen` keeps the report's benchmark. The element's forget(title) has a tab drawn anew.
export function backtestView(subject, alive, { more, first = "Summary", chosen = {} }) {
  const [bar, picker, body] = [h(".tabs", { role: "tablist" }), h("div"), h("div")];
  const query = { ...subject };
  const own = {
    Summary: () => summary({ ...query }, offerSymbols),
    Trades: () => tradesView({ ...query }, alive),
    Report: () => reportView({ ...query }, chosen),
  };
  const [tabs, panels] = [{ ...own, ...more }, new Map()];
  let current;

  async function open(title) {
    current = title;
    for (const each of bar.children) each.ariaSelected = String(each.textContent === title);
    picker.hidden = !(title in own);
    if (panels.has(title)) return fill(body, panels.get(title));
    const panel = h(".stack", { role: "tabpanel", ariaLabel: title }, card(null, empty("Working it out…")));
    panels.set(title, panel);
    fill(body, panel);
    try {
      fill(panel, await tabs[title]());
    } catch (error) {
      if (panels.get(title) === panel) panels.delete(title); // so that another click tries again
      fill(panel, card(null, fault(error.message)));
    }
  }

  function forget(...titles) {
    for (const title of titles) panels.delete(title);
    if (titles.includes(current)) open(current);
  }

  function offerSymbols(symbols) {
    const onchange = ({ target }) => {
      query.symbol = target.value || undefined;
      forget(...Object.keys(own));
    };
    if (symbols.length > 1 && !picker.firstChild) fill(picker, choice([["", "All symbols"], ...symbols], "", { ariaLabel: "Symbol", onchange }));
  }

  fill(bar, Object.keys(tabs).map((title) => h("button", { type: "button", role: "tab", onclick: () => open(title) }, title)));
  open(Object.hasOwn(tabs, first) ? first : "Summary");
  return Object.assign(h(".stack.backtest", h(".heading.tabbed", bar, picker), body), { forget });
}

// A run holds its figures, so they show even if its charts cannot be drawn.
async function summary(query, offerSymbols) {
  const found = await get("result/figures", query);
  offerSymbols(found.symbols);
  const pictures = h(".stack", card(null, empty("Drawing the charts…")));
  attempt("result/charts", undefined, query).then(({ result, error, notices }) => {
    const drawn = (label, figure) => figure && card(label, chart(figure, { label }));
    fill(
      pictures,
      findings(notices),
      error && card("No charts", h("p.refusal", { role: "alert" }, error)),
      drawn(found.account ? "The account" : "Equity and drawdown", result?.equity),
      drawn("Positions over time", result?.positions),
      (found.account ?? found.basket) && symbolsCard(found.account ?? found.basket, result?.contributions),
    );
  });
  return [figures(found), pictures];
}

function figures({ title, headline, tables, parameters, rule, notes, account, facts: known = [] }) {
  const top = [stats(headline), facts(known), account?.lines.map((text) => h("p", text))];
  const all = tables.map(({ title, rows, ...more }) => [title && h("p", title), textTable(rows, { ...more, label: "Figures" })]);
  const said = notes.map((text) => h("p.muted", text));
  if (!parameters) return card(title, top, h("details", h("summary", "All figures"), h(".stack", all, said)));
  if (rule) return h(".figures", card(title, top, all, said), card("The rule", h("p.rule", rule)));
  const { rows, exact } = parameters;
  const genes = rows.length > 1 ? textTable(rows, { label: "Parameters", exact }) : h("p.muted", "It has none.");
  const hint = h("small", "Durations are in bars. Point at a rounded value for all its digits.");
  return h(".figures", card(title, top, all, said), card("Parameters", genes, hint));
}

function symbolsCard({ groups, rows, note }, figure) {
  const label = figure ? "Each symbol's contribution" : "Each symbol";
  const listed = h(".scroll", textTable(rows, { groups, label: "Symbols" }));
  const details = h("details.symbols", { open: !figure }, h("summary", "A row for each symbol"), listed);
  return card(label, figure && chart(figure, { label }), details, h("p.muted", note));
}

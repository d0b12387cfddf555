// A result as code: the strategies of a discovery, and an export to another tool.

import { ask, get } from "./api.js";
import { remember } from "./choices.js";
import { button, card, choice, empty, fault, field, fill, findings, h, stats } from "./dom.js";
import { saveAs } from "./downloads.js";

const TOOLS = [["pine", "TradingView (Pine v6)"], ["freqtrade", "freqtrade"]];
const HOW = {
  pine: "Paste it into TradingView's Pine Editor, and add it to a chart of the same bars.",
  freqtrade: "Put the strategy in freqtrade's user_data/strategies, and start a dry run with the config.",
};

const listing = (text) => h("pre.code", { tabIndex: 0 }, text);
const fileButtons = (name, text) => [
  button("Copy", () => navigator.clipboard.writeText(text), { ariaLabel: `Copy ${name}` }),
  button(`↓ ${name}`, () => saveAs(name, new Blob([text])), { ariaLabel: `Download ${name}` }),
];

export async function discoveredView(subject) {
  const labels = ["Sharpe ratio, in-sample", "Total return", "Max drawdown", "Trades"];
  const one = ({ rule, file, code, figures, strategy }, place) => {
    const open = () => {
      remember("strategy", { name: strategy });
      location.hash = "#/strategy";
    };
    const title = h("h2", place ? "Another that trades differently" : "The winner");
    return card(
      null,
      h(".heading", title, h(".row", fileButtons(file, code), strategy && button("Open as a strategy", open))),
      h("p.rule", rule),
      stats(figures.map((text, at) => [labels[at], text])),
      h("details", { open: !place }, h("summary", "Its code"), listing(code)),
    );
  };
  const found = await get("result/discovered", subject);
  if (!found.length) return card(null, empty("The strategies' files are no longer in the run's folder."));
  return [h("p.muted", "The verdict is on the whole discovery. Tuning one of these on the same bars does not make it a fresh test."), found.map(one)];
}

export async function exportView(subject) {
  const [tool, body] = [choice(TOOLS, TOOLS[0][0], { onchange: draw }), h(".stack")];

  async function draw() {
    const [to, waiting] = [tool.value, card(null, empty("Writing the strategy…"))];
    fill(body, waiting);
    const { result, error, notices } = await ask("result/export", undefined, { ...subject, to });
    if (!body.contains(waiting)) return;
    if (error) return fill(body, fault(error));
    const file = ([name, text]) => card(null, h(".heading", h("h2", name), h(".row", fileButtons(name, text))), listing(text));
    const differences = card("Where it differs from evobt's backtest", h("ul.plain", result.differences.map((text) => h("li", text))));
    fill(body, findings(notices), h("p.muted", HOW[to]), Object.entries(result.files).map(file), result.differences.length > 0 && differences);
  }

  await draw();
  return [h(".row.controls", field("Write it for", tool)), body];
}

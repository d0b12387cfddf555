// Downloads a range of bars. The work goes on without the page, which finds it again.

import { follow, get, post } from "./api.js";
import { button, card, field, fill, guarded, h } from "./dom.js";
import { count } from "./format.js";

// `done` gets the bars to choose, or null if the download did not finish.
export function downloadCard({ defaults, has_key }, done, alive) {
  const input = (name, placeholder) => h("input", { placeholder, value: defaults[name] ?? "" });
  const inputs = {
    ticker: input("ticker", "X:ADAUSD"),
    exchange: input("exchange", "polygon"),
    timeframe: input("timeframe", "15m"),
    start: input("start", "A year ago"),
    end: input("end", "Now"),
  };
  const bar = h("progress", { hidden: true, ariaLabel: "Download progress" });
  const status = h("p.muted", { role: "status", hidden: true });
  const say = (text) => (fill(status, text).hidden = !text);
  const begin = h("button", { type: "submit" }, "Download");
  const cancel = button("Cancel", () => post("tasks/download/cancel"), { hidden: true });

  async function watch() {
    let [cancelled, result] = [false, null];
    const show = ({ subject, progress, ...task }) => {
      cancelled = task.cancelled;
      if (progress.share == null) bar.removeAttribute("value");
      else bar.value = progress.share;
      say(cancelled ? "Cancelling after this request." : (progress.text ?? `Asking for ${subject}.`));
    };
    [begin.disabled, bar.hidden, cancel.hidden] = [true, false, false];
    try {
      result = await follow("download", show, alive);
    } finally {
      [begin.disabled, bar.hidden, cancel.hidden] = [false, true, true];
      if (result) say(`${count(result.bars)} bars are stored, of which ${count(result.new)} are new.`);
      else say(cancelled ? "Cancelled. What came is stored, and a new download goes on from it." : "");
      if (!alive.aborted) await done(result?.bars ? result.choice : null);
    }
  }

  async function onsubmit(event) {
    event.preventDefault();
    const wanted = Object.entries(inputs).map(([name, { value }]) => [name, value]);
    await post("data/download", Object.fromEntries(wanted));
    await watch();
  }

  guarded(async () => (await get("tasks/download"))?.running && watch())();
  const needsKey = ["Polygon needs ", h("a", { href: "#/settings" }, "an API key"), "."];
  return card(
    "Download bars",
    h(
      "form.stack",
      { onsubmit, ariaLabel: "Download bars" },
      h(
        ".fields",
        field("Ticker", inputs.ticker, "Or AAPL, or ADA/USDT"),
        field("Source", inputs.exchange, "Or binance, or kraken"),
        field("First day", inputs.start),
        field("Last day", inputs.end),
        field("Bar length", inputs.timeframe),
      ),
      h(".row", begin, cancel, !has_key && h("small", needsKey)),
      bar,
      status,
    ),
  );
}

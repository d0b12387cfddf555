// Downloads a range of bars. The work goes on without the page, which finds it again.

import { post } from "./api.js";
import { chosenBars } from "./choices.js";
import { button, card, fault, field, fill, guarded, h, notes } from "./dom.js";
import { clearErrors, showBesideField } from "./messages.js";
import { findTask, follow } from "./tasks.js";

// `ended()` is called after each download, and `use(result)` to choose its bars.
// The card's `offer(values)` fills in its form.
export function downloadCard({ defaults, has_key }, { ended, use }, alive) {
  const input = (name, placeholder) => h("input", { placeholder, value: defaults[name] ?? "" });
  const inputs = {
    ticker: input("ticker", "X:ADAUSD"),
    exchange: input("exchange", "polygon"),
    timeframe: input("timeframe", "15m"),
    start: input("start", "A year ago"),
    end: input("end", "Now"),
  };
  const bar = h("progress", { hidden: true, ariaLabel: "Download progress" });
  const status = h(".stack");
  const say = (text, ...more) => fill(status, h("p.muted", { role: "status" }, text), more);
  const begin = h("button", { type: "submit" }, "Download");
  let running;
  const cancel = button("Cancel", () => post(`tasks/${running.id}/cancel`), { hidden: true });

  function show({ subject, progress }) {
    if (progress.share == null) bar.removeAttribute("value");
    else bar.value = progress.share;
    say(progress.text ?? `Asking for ${subject}.`);
  }

  // The bars are chosen unasked only if the choice is still what it was `before` the download.
  async function watch(task, before) {
    [running, begin.disabled, bar.hidden, cancel.hidden] = [task, true, false, false];
    const outcome = await follow(task, show, alive).finally(() => {
      [begin.disabled, bar.hidden, cancel.hidden] = [false, true, true];
    });
    if (!outcome) return;
    await ended();
    const { result, error, notices = [] } = outcome;
    if (error) return fill(status, !showBesideField(error, form) && fault(error));
    if (!result) return say("Cancelled. What came is stored, and a new download goes on from it.");
    const untouched = before === JSON.stringify(chosenBars());
    const offer = result.name && !untouched && h(".row", button(`Use ${task.subject}`, () => use(result)));
    say(result.said, notes(notices), offer);
    if (result.name && untouched) await use(result);
  }

  async function onsubmit(event) {
    event.preventDefault();
    clearErrors();
    const before = JSON.stringify(chosenBars());
    const wanted = Object.entries(inputs).map(([name, { value, placeholder }]) => [name, name === "timeframe" ? value || placeholder : value]);
    await watch(await post("data/download", Object.fromEntries(wanted)), before);
  }

  const needsKey = ["Polygon needs ", h("a", { href: "#/settings" }, "an API key"), "."];
  const form = h(
    "form.stack",
    { onsubmit, ariaLabel: "Download bars" },
    h(
      ".fields",
      field("Ticker", inputs.ticker, "Or AAPL, or ADA/USDT"),
      field("Source", inputs.exchange, "Or binance, or kraken"),
      field("From (UTC)", inputs.start),
      field("To (UTC)", inputs.end),
      field("Timeframe", inputs.timeframe),
    ),
    h(".row", begin, cancel, !has_key && h("small", needsKey)),
    bar,
    status,
  );
  guarded(async () => {
    const task = await findTask("download");
    if (task) await watch(task);
  })();
  const offer = (values) => Object.entries(inputs).forEach(([name, each]) => (each.value = values[name] ?? ""));
  return Object.assign(card("Download bars", form), { offer });
}

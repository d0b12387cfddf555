// The standard report of a backtest or a run, against a benchmark of the user's choice, and a run's heatmap.

import { ask, get, post } from "./api.js";
import { readingKey, recall } from "./choices.js";
import { card, choice, empty, fault, field, fill, h, notes } from "./dom.js";
import { sectionCard } from "./sections.js";

const isBenchmark = ({ key }) => key === "benchmark";

// Both views keep what they show in `chosen`, for a report that is downloaded.
export async function reportView(query, chosen) {
  const { files, stored, built_in } = await get("data/sources");
  const downloaded = stored.map(({ name, ticker, timeframe, exchange }) => [name, `${ticker}, ${timeframe} from ${exchange}`]);
  const series = [["", "Buy-and-hold"], ...files.map(({ name, label }) => [name, label]), ...downloaded, ...built_in];
  const picker = choice(series, chosen.benchmark?.name ?? "", { onchange: draw });
  const [sections, against] = [await post("result/report", {}, query), h(".stack")];

  // The section says what it is against, so the last one may stay until the answer comes.
  async function draw() {
    const name = picker.value;
    const benchmark = (chosen.benchmark = name ? { name, ...recall(readingKey(name)) } : null);
    const { result, error, notices = [] } = benchmark ? await ask("result/report", { benchmark }, query) : { result: sections };
    if (name === picker.value) fill(against, notes(notices), error ? fault(error) : sectionCard(result.find(isBenchmark)));
  }

  await draw();
  return [sections.filter((each) => !isBenchmark(each)).map(sectionCard), h(".row.controls", field("Benchmark", picker)), against];
}

export async function heatmapView(subject, chosen) {
  const { parameters, metrics, metric } = await get("result/heatmap-choices", subject);
  if (parameters.length < 2) return card(null, empty("A heatmap needs two parameters that were searched."));
  const picks = { x: choice(parameters, parameters[0]), y: choice(parameters, parameters[1]), metric: choice(Object.entries(metrics), metric) };
  const drawn = h(".stack");

  async function draw() {
    const waiting = card(null, empty("Backtesting each cell on the in-sample bars…"));
    fill(drawn, waiting);
    chosen.heatmap = Object.fromEntries(Object.entries(picks).map(([name, { value }]) => [name, value]));
    const { result, error } = await ask("result/heatmap", undefined, { ...subject, ...chosen.heatmap });
    if (drawn.contains(waiting)) fill(drawn, error ? fault(error) : sectionCard(result));
  }

  await draw();
  return [h(".row.controls", { onchange: draw }, field("Across", picks.x), field("Up", picks.y), field("Figure", picks.metric)), drawn];
}

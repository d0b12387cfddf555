// The standard report of a backtest or a run, against a benchmark of the user's choice, and a run's heatmap.

import { ask, get } from "./api.js";
import { readingKey, recall } from "./choices.js";
import { card, choice, empty, fault, field, fill, h } from "./dom.js";
import { sectionCard } from "./sections.js";

export async function reportView(query) {
  const { files, stored, built_in } = await get("data/sources");
  const series = [...files.map(({ name, label }) => [name, label]), ...stored.map(({ name, ticker }) => [name, ticker]), ...built_in];
  const benchmark = choice([["", "Buy-and-hold"], ...series], "", { onchange: () => draw(true) });
  const [sections, against] = [h(".stack"), h(".stack")];

  // Each part says what it is of, so an answer for an earlier benchmark is only dropped.
  async function draw(changed) {
    const name = benchmark.value;
    const body = { benchmark: name ? { name, ...recall(readingKey(name)) } : null };
    const { result, error } = await ask("result/report", body, query);
    if (name !== benchmark.value) return;
    if (error && !changed) throw new Error(error);
    const last = result?.find(({ key }) => key === "benchmark");
    if (!changed) fill(sections, result.filter((each) => each !== last).map(sectionCard));
    fill(against, error ? fault(error) : sectionCard(last));
  }

  await draw(false);
  return [sections, h(".row.controls", field("Benchmark", benchmark)), against];
}

export async function heatmapView(subject) {
  const { parameters, metrics, metric } = await get("result/heatmap-choices", subject);
  if (parameters.length < 2) return card(null, empty("A heatmap needs two parameters that were searched."));
  const picks = { x: choice(parameters, parameters[0]), y: choice(parameters, parameters[1]), metric: choice(Object.entries(metrics), metric) };
  const asked = () => Object.fromEntries(Object.entries(picks).map(([name, { value }]) => [name, value]));
  const drawn = h(".stack");

  async function draw() {
    const waiting = card(null, empty("Backtesting each cell on the in-sample bars…"));
    fill(drawn, waiting);
    const { result, error } = await ask("result/heatmap", undefined, { ...subject, ...asked() });
    if (drawn.contains(waiting)) fill(drawn, error ? fault(error) : sectionCard(result));
  }

  await draw();
  return [h(".row.controls", { onchange: draw }, field("Across", picks.x), field("Up", picks.y), field("Figure", picks.metric)), drawn];
}

// The forms of a search: the options of a new one, and the total of one that is resumed.

import { get, post } from "./api.js";
import { button, card, choice, field, h, heading, link } from "./dom.js";
import { count } from "./format.js";

// Enter in any field presses the button.
const submitting = (action) => ({
  onkeydown(event) {
    if (event.key === "Enter" && event.target.matches("input")) action.click();
  },
});

export async function newSearch(begun) {
  const { draft, defaults, objectives, metrics, form } = await get("search/options");
  const inputs = {};
  function option(name, label, hint, unset) {
    const placeholder = unset && !(defaults[name] > 0 || defaults[name] === 0) ? unset : String(defaults[name]);
    inputs[name] = h("input", { type: "text", value: form[name] ?? "", placeholder });
    return field(label, inputs[name], hint);
  }

  // In the order in which they were ticked, since the first one leads.
  let chosen = form.objective ? form.objective.split(",") : objectives;
  const order = h("small");
  const label = (name) => metrics[name] ?? name;
  function tell() {
    order.textContent = chosen[1]
      ? `The search finds the Pareto front of these. Its progress shows the first: ${label(chosen[0])}.`
      : chosen[0] ? "Tick several for a Pareto front." : `With none ticked, it is ${objectives.map(label).join(", ")}.`;
  }
  const ticks = [...new Set([...Object.keys(metrics), ...objectives, ...chosen])].map((name) => {
    const onchange = ({ target }) => {
      chosen = target.checked ? [...chosen, name] : chosen.filter((each) => each !== name);
      tell();
    };
    return h("label.row", h("input", { type: "checkbox", checked: chosen.includes(name), onchange }), label(name));
  });
  tell();
  inputs.combine = choice(["mean", "worst"], form.combine || defaults.combine);
  const several = draft.symbols.length > 1 || Boolean(draft.data.universe);
  const slots = draft.data.max_positions;
  if (several || slots) inputs.max_positions = h("input", { type: "text", value: slots, placeholder: "none" });

  async function initialize() {
    const given = Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.value]));
    const objective = chosen.join() === objectives.join() ? "" : chosen.join();
    await begun(await post("search/initialize", { ...given, objective }));
  }

  const start = button("Initialize population", initialize, { kind: "primary", key: "i" });
  const edits = Object.entries(draft.genes).map(([name, text]) => `${name}=${text}`).join(", ");
  const lead = `${draft.strategy} on ${draft.label}${edits && `, with ${edits}`}. An empty field takes its default from the settings.`;
  return [
    heading("Search", lead, start),
    h(
      ".columns",
      submitting(start),
      card(
        "How long",
        h(
          ".fields",
          option("population", "Population", "Candidates in a generation"),
          option("generations", "Generations", "You can stop sooner"),
          option("seed", "Seed", "One seed, one result", "Drawn"),
          option("patience", "Patience", "Generations with no gain", "none"),
          option("time_limit", "Time limit", "Seconds", "none"),
        ),
      ),
      card("Objectives", h(".fields", ticks), order),
      card(
        "What qualifies",
        h(
          ".fields",
          option("min_trades", "Fewest trades", "On the training bars"),
          option("require", "Limits", "As in max_drawdown<0.2, with commas between", "none"),
        ),
      ),
      inputs.max_positions &&
        card(
          "Several symbols",
          h(
            ".fields",
            field("Max positions", inputs.max_positions, "Open at once, in one account"),
            field("Score of several symbols", inputs.combine, "If they are traded apart"),
          ),
          h("p.muted", "With no Max positions, each symbol is traded apart, unless the strategy returns a Portfolio."),
        ),
      card(
        "The test",
        h(".fields", option("holdout", "Hold-out", "Share of the bars, 0 to 1")),
        h("p.muted", "The search never sees these last bars. The winner's result on them stays hidden until the search ends."),
      ),
    ),
  ];
}

export async function resumeSearch(name, begun) {
  const run = await get("search/stored", { name });
  const planned = run.generations;
  const extending = run.finished && !run.damaged;
  const total = h("input", { type: "text", value: extending ? 2 * planned : planned });
  async function resume() {
    const generations = total.value.trim() === String(planned) ? "" : total.value;
    await begun(await post("search/resume", { name, generations }));
  }
  const action = run.damaged ? "Mend" : run.finished ? "Extend" : "Resume";
  const start = button(action, resume, { kind: "primary" });
  const reached = run.finished ? "It is finished" : `It has had ${count(run.generation ?? 0)} of ${count(planned)} generations`;
  return [
    heading(name, `${run.strategy}, seed ${run.seed}. ${reached}.`, link("All runs", "runs")),
    card(
      `${action} this run`,
      h(".fields", submitting(start), field("Generations", total, "The new total")),
      run.damaged && h("p.warn", "Some of its files are damaged or missing. They are written again when the search ends."),
      extending
        ? h("p.warn", "Its result and its verdict stay until the longer search ends. Its held-out result is known, so if that is why you search on, the hold-out is no longer an unbiased test.")
        : h("p.muted", "It goes on from its last checkpoint, to the result that it would have had with no break."),
      h(".row", start),
    ),
  ];
}

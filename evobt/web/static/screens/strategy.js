// Pick a strategy, edit its genes, and backtest it.

import { get, post } from "../api.js";
import { backtestView } from "../backtest_view.js";
import { button, card, empty, fill, h, heading, link } from "../dom.js";
import { geneTable } from "../gene_table.js";

export async function show(page, args, alive) {
  const { built_in, files, draft } = await get("strategy/choices");
  const [editor, outcome] = [h("section.card"), h(".stack")];
  let picking = Promise.resolve();

  function option({ name, summary }) {
    // One after another, so that the last one picked is the one shown.
    const onchange = () => (picking = picking.catch(() => {}).then(() => open(name)));
    const checked = name === draft.strategy;
    const radio = h("input", { type: "radio", name: "strategy", ariaLabel: name, checked, onchange });
    return h("label.option", radio, h("strong", name), h("small", { title: summary }, summary));
  }

  async function open(name) {
    fill(outcome);
    fill(editor, empty("Loading the strategy and its bars…"));
    try {
      if (name) await post("strategy/pick", { name });
      edit(await post("strategy/load"));
    } catch (error) {
      fill(editor, h("p.fault", { role: "alert" }, error.message), h(".row", button("Try again", () => open(name))));
    }
  }

  function edit(strategy) {
    const fault = h("p.fault", { role: "alert", hidden: true });
    let saving = Promise.resolve();
    const save = () =>
      (saving = saving.then(async () => {
        const error = await post("strategy/edit", genes.read()).catch((error) => error);
        [fault.hidden, fault.textContent] = [!error, error?.message ?? ""];
      }));
    const genes = geneTable(strategy.genes, strategy.draft, () => {
      fill(outcome); // which was of other values
      return save();
    });

    async function backtest() {
      await saving;
      fill(outcome, card(null, empty("Backtesting. A new strategy is compiled first.")));
      try {
        await post("strategy/backtest");
        fill(outcome, backtestView("backtest", alive));
      } catch (error) {
        fill(outcome);
        throw error;
      }
      outcome.scrollIntoView({ behavior: "smooth" });
    }

    genes.element.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && event.target.type === "text") setTimeout(() => run.click());
    });
    const run = button("Backtest", backtest, { kind: "primary", key: "b" });
    const paragraphs = (strategy.description ?? "").split("\n\n").filter(Boolean);
    fill(
      editor,
      h(".heading", h("h2", strategy.name), h(".row", button("Reset", genes.reset), run)),
      paragraphs.map((text) => h("p.muted", text)),
      strategy.genes.length ? genes.element : h("p.muted", "It has no genes to tune."),
      strategy.constraints.length > 0 && h("p.muted", "A search keeps to ", h("code", strategy.constraints.join(", "))),
      fault,
      h("small", "A backtest also covers the bars that a search would hold out, so it is a look at them. " +
        "Tune by it, and they are no longer a fair test."),
    );
    if (Object.keys({ ...strategy.draft.values, ...strategy.draft.genes }).length) save();
  }

  const listed = [...built_in, ...files].some(({ name }) => name === draft.strategy);
  const own = listed ? files : [{ name: draft.strategy, summary: "" }, ...files];
  fill(
    page,
    heading("Strategy", `On ${draft.label}. Backtest the values by hand, or let a search find them.`, link("Next: Search", "search", "new")),
    h(
      ".sidebar",
      card(
        null,
        h("h2", "Built in"),
        h(".options", built_in.map(option)),
        h("h2", "Your files"),
        own.length > 0 && h(".options", own.map(option)),
        own.length
          ? h("small", "From the working folder. Picking a file runs it.")
          : h("small", "There is none in the working folder. Start one with ", h("code", "evobt new mine.py")),
      ),
      editor,
    ),
    outcome,
  );
  await (picking = open());
}

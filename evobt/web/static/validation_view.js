// A run's verdict with its evidence, and the controls that make one.

import { get, post } from "./api.js";
import { chart } from "./chart.js";
import { button, card, empty, fault, field, fill, findings, guarded, h } from "./dom.js";
import { count, seconds } from "./format.js";
import { showBesideField } from "./messages.js";
import { VERDICT_TONES, textTable } from "./sections.js";
import { findTask, follow } from "./tasks.js";

const INVITATION = "Any search finds a good curve in noise. Validating tests the rules' timing against luck, and walks the search forward.";

// `subject` is { run, member }. `changed()` is called when there is a new verdict.
export async function validationView(subject, alive, changed) {
  const verdict = h(".stack");
  let latest;
  const whole = (more) => h("input", { type: "number", min: 1, step: 1, ...more });
  const [permutations, folds] = [whole({ placeholder: "automatic" }), whole()];
  const rolling = h("input", { type: "checkbox" });
  const [step, train] = [h("input", { placeholder: "Never, or as 1mo" }), h("input", { placeholder: "All so far, or as 1y" })];
  const [bar, words] = [h("progress", { ariaLabel: "Validation" }), h("span.muted", { role: "status" })];
  let running;
  const cancel = button("Cancel", () => post(`tasks/${running.id}/cancel`));
  const working = h(".stack", { hidden: true }, bar, h(".heading", words, cancel));
  const validating = button("Validate", start, { key: "v" });
  const fields = h(
    ".row.controls",
    field("Permutations", permutations),
    field("Folds", folds),
    h("label.row", { title: "Each fold trains on equally many bars" }, rolling, "Rolling"),
    field("Refit every", step),
    field("Train on", train),
  );
  const controls = h(".validating", validating, h("details", h("summary", "Options"), fields));
  const outcome = h(".stack");

  async function start() {
    if (controls.hidden || ![permutations, folds].every((input) => input.reportValidity())) return;
    const given = (input) => (input.value ? Number(input.value) : undefined);
    const schedule = { step: step.value.trim() || null, train: train.value.trim() || null };
    const asked = { permutations: given(permutations), folds: given(folds), rolling: rolling.checked, ...schedule };
    await watch(await post("result/validate", { ...subject, ...asked }, subject));
  }

  function progress({ progress: { step, done, planned, seconds: spent }, cancelled }) {
    if (planned) Object.assign(bar, { max: planned, value: done });
    else bar.removeAttribute("value");
    const doing = step ? `${step}: ${count(done)} of ${count(planned)}, ${seconds(spent)} so far` : "starting";
    words.textContent = cancelled ? "Cancelling after this search…" : `Validating: ${doing}`;
  }

  async function watch(task) {
    [running, controls.hidden, working.hidden] = [task, true, false];
    fill(outcome);
    const ended = await follow(task, progress, alive).finally(() => ([controls.hidden, working.hidden] = [false, true]));
    if (!ended) return;
    if (ended.error) return fill(outcome, !showBesideField(ended.error) && fault(ended.error));
    await load();
    changed();
    const cancelled = !ended.result && "Cancelled. The searches that had finished are kept, so Validate goes on from there.";
    // A weaker test leaves the stored verdict, and only its notice says so.
    const news = ended.notices.filter((text) => /not stored|replaces the run's/.test(text));
    fill(outcome, cancelled && h("p.muted", cancelled), findings(news));
  }

  async function load() {
    const found = await get("result/validation", subject);
    const { validation, options, problem, inherited } = found;
    folds.value = options.folds;
    permutations.value = options.permutations ?? "";
    rolling.checked = options.rolling;
    [step.value, train.value] = [options.step ?? "", options.train ?? ""];
    const lacking = inherited
      ? [h("h2", "Inherited verdict"), h("p", `The verdict is ${inherited}. Validate to judge the method on the newer bars too.`)]
      : [h("h2", "Edge or luck? Not validated yet"), h("p.muted", INVITATION)];
    fill(verdict, validation ? judged(validation) : lacking);
    if (problem) verdict.append(h("p.refusal", problem));
    latest = validation;
    validating.className = validation ? "" : "primary";
    return found.subject;
  }

  const task = await findTask("validation", await load());
  if (task) guarded(watch)(task);
  const evidence = () => (latest ? shown(latest) : card(null, empty("Validate the run, and the evidence for its verdict is here.")));
  return { element: h("section.card.verdict", verdict, controls, working, outcome), evidence };
}

const judged = ({ verdict, reasons, warnings, expectation }) => [
  h(
    ".judged",
    h(".stack", h("h2.word", "Verdict: ", h("span", { className: VERDICT_TONES[verdict] }, verdict)), reasons.map((text) => h("p", `${text} `))),
    expectation && chart(expectation, { label: "Sharpe ratio to expect" }),
  ),
  warnings.length > 0 &&
    h("details", h("summary", h("span.warn", `${warnings.length} warning${warnings[1] ? "s" : ""}`)), h("ul.warn", warnings.map((text) => h("li", text)))),
];

const picture = ([title, figure]) => card(title, chart(figure, { label: title }));

function shown({ pictures, sections, legend, notices }) {
  const section = ({ title, text, tables }) =>
    h(".stack", h("h3", title), h("p.muted", text), tables.map((rows) => textTable(rows, { label: title })));
  const tables = [h(".columns", sections.map(section)), [legend, ...notices].map((text) => h("p.muted", text))];
  return [
    h(".columns.pair.evidence", Object.entries(pictures).map(picture)),
    card(null, tables),
  ];
}

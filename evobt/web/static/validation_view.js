// A run's verdict with its evidence, and the controls that make one.

import { follow, get, post } from "./api.js";
import { chart } from "./chart.js";
import { button, card, field, fill, guarded, h } from "./dom.js";
import { count, seconds } from "./format.js";
import { VERDICT_TONES, textTable } from "./sections.js";

const KIND = "validation";
const INVITATION =
  "Any search finds a good curve in noise. Validating tests the rules' timing against luck and " +
  "walks the search forward, which takes about ten times as long as the search did.";

// `subject` is { run, member }.
export async function validationView(subject, alive) {
  const [verdict, evidence] = [h(".stack"), h(".stack")];
  const whole = (more) => h("input", { type: "number", min: 1, step: 1, ...more });
  const [permutations, folds] = [whole({ placeholder: "automatic" }), whole()];
  const rolling = h("input", { type: "checkbox" });
  const [bar, words] = [h("progress", { ariaLabel: "Validation" }), h("span.muted", { role: "status" })];
  const cancel = button("Cancel", () => post(`tasks/${KIND}/cancel`));
  const working = h(".stack", { hidden: true }, bar, h(".heading", words, cancel));
  const controls = h(
    ".row.controls",
    field("Permutations", permutations),
    field("Folds", folds),
    h("label.row", { title: "Each fold trains on equally many bars" }, rolling, "Rolling"),
    button("Validate", start, { kind: "primary", key: "v" }),
  );
  const outcome = h("p.muted", { hidden: true });

  async function start() {
    if (controls.hidden || ![permutations, folds].every((input) => input.reportValidity())) return;
    const given = (input) => (input.value ? Number(input.value) : undefined);
    const options = { permutations: given(permutations), folds: given(folds), rolling: rolling.checked };
    await post("result/validate", { ...subject, ...options });
    await watch();
  }

  function progress({ progress: { step, done, planned, seconds: spent }, cancelled }) {
    if (planned) Object.assign(bar, { max: planned, value: done });
    else bar.removeAttribute("value");
    const doing = step ? `${step}: ${count(done)} of ${count(planned)}, ${seconds(spent)} so far` : "starting";
    words.textContent = cancelled ? "Cancelling after this search…" : `Validating: ${doing}`;
    outcome.textContent = cancelled ? "Cancelled. The searches that had finished are kept, so Validate goes on from there." : "";
  }

  async function watch() {
    [controls.hidden, working.hidden, outcome.hidden] = [true, false, true];
    try {
      if (await follow(KIND, progress, alive)) await load();
      else outcome.hidden = false;
    } finally {
      [controls.hidden, working.hidden] = [false, true];
    }
  }

  async function load() {
    const { validation, options, problem, running } = await get("result/validation", subject);
    folds.value = options.folds;
    permutations.value = options.permutations ?? "";
    rolling.checked = options.rolling;
    fill(verdict, validation ? judged(validation) : [h("h2", "Edge or luck? Not validated yet"), h("p.muted", INVITATION)]);
    if (problem) verdict.append(h("p.refusal", problem));
    fill(evidence, validation && shown(validation));
    return running;
  }

  if (await load()) guarded(watch)();
  return h(".stack", h("section.card.verdict", verdict, controls, working, outcome), evidence);
}

const judged = ({ verdict, reasons, warnings }) => [
  h("h2.word", "Verdict: ", h("span", { className: VERDICT_TONES[verdict] }, verdict)),
  ...reasons.map((text) => h("p", `${text} `)),
  warnings.length > 0 && h("ul.warn", warnings.map((text) => h("li", text))),
];

const picture = ([title, figure]) => card(title, chart(figure, { label: title }));

function shown({ pictures, sections, legend, notices }) {
  const section = ({ title, text, tables }) =>
    h(".stack", h("h3", title), h("p.muted", text), tables.map((rows) => textTable(rows, { label: title })));
  const tables = [h(".columns", sections.map(section)), [legend, ...notices].map((text) => h("p.muted", text))];
  return [
    h(".columns.pair.evidence", Object.entries(pictures).map(picture)),
    card(null, h("details", h("summary", "The evidence in tables"), h(".stack", tables))),
  ];
}

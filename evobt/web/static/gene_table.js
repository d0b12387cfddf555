// A row for each gene: its value in a backtest, and its range or its pin in a search.

import { choice, fault, fill, h } from "./dom.js";

const UNITS = [[86400, "d"], [3600, "h"], [60, "m"], [1, "s"]];

// `edits` has for each gene what differs from the file: value, low, high, kept and pin. So what is
// not edited follows the file and the bars. `typed(edits)` is called at each key, and `left()` after.
export function geneTable(genes, edits, { typed, left }) {
  const rows = genes.map((gene) => geneRow(gene, edits[gene.name] ?? {}));
  const heads = ["Parameter", "Unit", "Value", "Range in a search", "Pin at value"];
  const read = () => Object.fromEntries(rows.map((row) => [row.name, row.read()]).filter(([, edit]) => edit));
  const oninput = () => typed(read());
  const onchange = () => {
    rows.forEach((row) => row.settle());
    return left();
  };
  const element = h(
    "table.genes",
    { ariaLabel: "Parameters to tune", oninput, onchange },
    h("thead", h("tr", heads.map((text) => h("th.text", { scope: "col" }, text)))),
    h("tbody", rows.map((row) => row.elements)),
  );
  return { element, showFaults: (faults) => rows.forEach((row) => row.showFault(faults[row.name])) };
}

// A count of bars as a length of time, which means the same on other bars.
function asTime(text, { bar_seconds }) {
  if (!bar_seconds || !/^[1-9]\d{0,8}$/.test(text)) return text;
  const [seconds, unit] = UNITS.find(([seconds]) => (text * bar_seconds) % seconds === 0) ?? [];
  return unit ? `${(text * bar_seconds) / seconds}${unit}` : text;
}

function geneRow(gene, edit) {
  const { name, options } = gene;
  const box = (part, placeholder) =>
    h("input", { type: "text", ariaLabel: `${name} ${part}`, value: edit[part] ?? placeholder, placeholder, spellcheck: false });
  const picked = edit.value ?? gene.default;
  const value = options.length ? choice([...new Set([...options, picked])], picked, { ariaLabel: `${name} value` }) : box("value", gene.default);
  const boxes = { value, ...(!options.length && { low: box("low", gene.low), high: box("high", gene.high) }) };
  const usual = { value: gene.default, low: gene.low, high: gene.high };
  const kept = options.map((option) =>
    h("input", { type: "checkbox", ariaLabel: `${name} ${option}`, checked: edit.kept?.includes(option) ?? true }),
  );
  const pin = h("input", { type: "checkbox", ariaLabel: `Pin ${name}`, checked: Boolean(edit.pin) });

  function read() {
    const found = {};
    for (const [part, each] of Object.entries(boxes)) {
      const text = each.value.trim();
      if (text && text !== usual[part]) found[part] = asTime(text, gene);
    }
    if (kept.some((each) => !each.checked)) found.kept = options.filter((_, place) => kept[place].checked);
    if (pin.checked) found.pin = true;
    return Object.keys(found).length ? found : null;
  }

  function settle() {
    const found = read();
    for (const [part, each] of Object.entries(boxes)) if (found?.[part]) each.value = found[part];
    for (const each of [boxes.low, boxes.high, ...kept]) if (each) each.disabled = pin.checked;
    row.classList.toggle("edited", Boolean(found));
  }

  function showFault(text) {
    below.hidden = !text;
    row.classList.toggle("faulty", Boolean(text));
    fill(below.firstChild, text && fault(text));
  }

  const ends = options.length
    ? options.map((option, place) => h("label.row", kept[place], option))
    : [boxes.low, "to", boxes.high, h("small", gene.range.match(/in steps.*|on a log.*/)?.[0])];
  const hint = gene.bar_seconds ? "A count of bars, or a length of time such as 24h" : null;
  const row = h(
    "tr",
    h("td.text", h("code", name)),
    h("td.text.muted", { title: hint }, gene.unit),
    h("td.text", value),
    h("td.text", h(".row", ends)),
    h("td.text", pin),
  );
  const below = h("tr", { hidden: true }, h("td.text", { colSpan: 5 }));
  settle();
  return { name, elements: [row, below], read, settle, showFault };
}

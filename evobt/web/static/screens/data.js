// The Data screen: choose the bars, and see how they were read.

import { ask, attempt, post } from "../api.js";
import { chart } from "../chart.js";
import { amend, chosenBars, readingKey, recall, remember, windowKey } from "../choices.js";
import { downloadCard } from "../data_download.js";
import { describeReading, instrumentFields, readingFields } from "../data_reading.js";
import { sourceList } from "../data_sources.js";
import { button, card, choice, fault, field, fill, guarded, h, heading, next } from "../dom.js";
import { clearFields, markFields, showBesideField } from "../messages.js";

export async function show(page, args, alive) {
  let [place, turn] = [0, 0];
  const list = await sourceList({ pick, join });
  const [title, findings, picture, seconds] = [h(".heading"), h(".stack"), h("div"), h(".stack")];

  function pick(source) {
    remember("bars", { others: recall("bars").others, ...source });
    place = 0;
    return draw(true);
  }

  function join(series) {
    const kept = recall(windowKey());
    amend("bars", { series });
    remember(windowKey(), kept);
    return draw();
  }

  // What can be looked at: each traded symbol or the universe, and then each second symbol.
  function views() {
    const { series, universe, others, timeframe, start, end } = chosenBars();
    const view = ({ name }, bars) => ({ name, label: list.labelOf(name), bars: { ...bars, timeframe, start, end } });
    const traded = universe ? [view(universe, { universe })] : series.map((each) => view(each, { series: [each] }));
    const second = ([key, each]) => ({ name: each.name, key, label: `${key} (second symbol)`, bars: { series: [each] } });
    return [...(traded.length ? traded : [view({ name: list.sources.default }, {})]), ...Object.entries(others).map(second)];
  }

  function changeReading(option, value) {
    const { name, key } = views()[place];
    if (key && option === "symbol") amend("bars", { others: { ...recall("bars").others, [key]: { name, symbol: value } } });
    else amend(readingKey(name), { [option]: value });
  }

  // Each field is remembered as it is typed in, and the bars are read again once it is left.
  const valueOf = (control) => (control.type === "checkbox" ? control.checked : control.value.trim());
  const editing = (keep) => ({ oninput: ({ target }) => keep(target.name, valueOf(target)), onchange: () => read() });
  const changeWindow = (name, value) => amend(windowKey(), { [name]: value });
  const changeTerm = (name, value) =>
    name === "instruments" ? changeWindow(name, value) : changeWindow("terms", { ...recall(windowKey()).terms, [name]: value });

  function fillIn(part, values) {
    for (const control of part.querySelectorAll("[name]")) {
      if (control.type === "checkbox") control.checked = Boolean(values[control.name]);
      else control.value = values[control.name] ?? "";
    }
  }

  function draw(picked) {
    const all = views();
    place = Math.min(place, all.length - 1);
    const { name, key, bars } = all[place];
    const traded = all.filter((each) => !each.key);
    const isFile = list.sources.files.some((file) => file.name === name);
    const onchange = ({ target }) => {
      place = Number(target.value);
      return draw();
    };
    const which = all.length > 1 && choice(all.map(({ label }, at) => [at, label]), place, { ariaLabel: "Symbol shown", onchange });
    const asUniverse = { kind: "quiet", title: "For a table of many tickers: read it as a universe" };
    fill(
      title,
      h("h2", traded.map(({ label }) => label).join(", ")),
      h(
        ".row",
        isFile && !key && !bars.universe && traded.length === 1 && button("Use all its tickers", () => pick({ universe: name }), asUniverse),
        isFile && name.startsWith("data:") && button("Delete file", () => remove(name), { kind: "quiet" }),
        which,
      ),
    );
    const own = recall(windowKey());
    slots.hidden = traded.length < 2 && !recall("bars").universe && !own.max_positions;
    reading.hidden = !isFile && !(bars.universe && !name.startsWith("demo:"));
    reading.querySelector("summary").textContent = `Reading options of ${list.labelOf(name)}`;
    reading.querySelector("[name=session_close]").disabled = Boolean(key);
    reading.querySelector("[name=symbol]").disabled = Boolean(bars.universe);
    const { name: _, ...options } = bars.universe ?? bars.series?.[0] ?? {};
    reading.open ||= Object.values(options).some(Boolean);
    terms.open ||= Object.values({ ...own.terms, file: own.instruments }).some(Boolean);
    fillIn(range, own);
    fillIn(reading, options);
    const files = new Set([...list.sources.instruments, own.instruments].filter(Boolean));
    fill(terms.querySelector("select"), h("option", { value: "" }, "None"), [...files].map((file) => h("option", file)));
    fillIn(terms, { ...own.terms, instruments: own.instruments });
    list.draw();
    drawSeconds();
    return read(picked);
  }

  async function read(picked) {
    const mine = ++turn;
    const stale = () => mine !== turn || alive.aborted;
    const { name, key, bars } = views()[place];
    const { max_positions, instruments, terms } = key ? {} : chosenBars();
    findings.ariaBusy = picture.ariaBusy = "true";
    const found = await attempt("data/reading", { ...bars, max_positions, instruments, terms });
    if (stale()) return;
    clearFields();
    if (!found.result?.usable) fill(picture);
    const beside = found.error && showBesideField(found.error);
    fill(findings, describeReading(beside ? { ...found, error: "These bars cannot be used yet. See the marked field." } : found));
    findings.ariaBusy = null;
    const { usable, members, problems = [], from } = found.result ?? {};
    for (const { severity, outcome } of problems) if (severity === "error") markFields(outcome);
    const stored = list.sources.stored.find((each) => each.name === name);
    if (picked && stored) downloads.offer({ ...stored, start: from?.slice(0, 10) });
    const member = members && choice(members.map((each) => each.name), members[0].name, { ariaLabel: "Member shown" });
    const holder = h("div");
    const preview = async () => {
      const asked = { bars, member: member?.value };
      const { result, error } = await ask("data/preview", asked);
      if (asked.member === member?.value) fill(holder, error ? h("p.muted", error) : previewChart(result, asked));
    };
    member?.addEventListener("change", guarded(preview));
    if (usable) await preview();
    if (stale()) return;
    picture.ariaBusy = null;
    fill(picture, usable && [member, holder]);
  }

  function drawSeconds() {
    const { others = {} } = recall("bars");
    const name = h("input", { placeholder: "btc", size: 8 });
    const pairs = list.named().map((each) => [each.name, each.label]);
    const bars = choice(pairs, pairs[0][0]);
    const change = (changed) => {
      amend("bars", { others: changed });
      return draw();
    };
    const add = () => {
      if (!name.value.trim()) throw new Error("“Name in the rules” is empty. Give the name that the rules use, such as btc.");
      return change({ ...others, [name.value.trim()]: { name: bars.value } });
    };
    const row = ([key, each]) =>
      h(
        ".row",
        h("code", `${key} = ${list.labelOf(each.name)}`),
        !pairs.some(([known]) => known === each.name) && h("span.warn", "Its file is no longer there."),
        button("Remove", () => change(Object.fromEntries(Object.entries(others).filter(([n]) => n !== key))), { kind: "quiet" }),
      );
    fill(
      seconds,
      h("p.muted", "Bars that the rules read as ", h("code", 'bars.other("btc")'), ", and never trade."),
      Object.entries(others).map(row),
      h(".fields.ending", field("Name in the rules", name), field("Its bars", bars), h(".row", button("Add", add))),
    );
  }

  async function remove(name) {
    if (!(await list.remove(name))) return;
    remember(readingKey(name), null);
    const rest = list.chosen().filter((each) => each !== name);
    await (rest.length ? join(rest) : pick({}));
  }

  async function upload(files) {
    const before = JSON.stringify(recall("bars"));
    uploading.ariaBusy = "true";
    const series = await list.upload(files).finally(() => ([uploading.ariaBusy, picker.value] = [null, ""]));
    if (series.length && before === JSON.stringify(recall("bars"))) await pick({ series });
  }

  const picker = h("input", {
    type: "file",
    hidden: true,
    multiple: true,
    accept: list.sources.suffixes.join(),
    onchange: () => upload([...picker.files]),
  });
  const uploading = button("Upload files", () => picker.click(), { key: "u" });
  page.addEventListener("dragover", (event) => event.preventDefault());
  page.addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    guarded(upload)([...event.dataTransfer.files]);
  });

  function use({ name, start, end }) {
    remember("bars", { others: recall("bars").others, series: [name] });
    amend(windowKey(), { start, end });
    place = 0;
    return draw();
  }

  // A file may have come or gone. What is being typed stays as it is.
  addEventListener("back", guarded(() => list.refresh().then(() => findings.querySelector(".error") && read())), { signal: alive });

  const { defaults, problem } = list.sources;
  const text = (name, placeholder) => h("input", { name, placeholder });
  const slots = field("Max positions", text("max_positions", "Each traded apart"), "Makes one account of them");
  const range = h(
    ".fields",
    editing(changeWindow),
    field("Timeframe", text("timeframe", "As it is"), "Longer bars: 1h, 4h, 1d"),
    field("From (UTC)", text("start", defaults.start ?? "The first bar"), "As 2024-01-31"),
    field("To (UTC)", text("end", defaults.end ?? "The last bar"), "As 2024-12-31T17:00"),
    slots,
  );
  const reading = h("details", editing(changeReading), h("summary"), readingFields());
  const terms = h("details", editing(changeTerm), h("summary", "Shares, lots or contracts"), instrumentFields());
  const further = h("details", { open: views().some(({ key }) => key) }, h("summary", "Second symbols"), seconds);
  const downloads = downloadCard(list.sources, { ended: list.refresh, use }, alive);
  fill(
    page,
    heading("Data", "Pick a series, drop files of bars here, or download some. + adds a further symbol.", uploading, picker, next("Strategy", "strategy")),
    problem && fault(problem),
    list.refusals,
    h(
      ".sidebar",
      h(".stack", card("Series", list.element), downloads),
      h("section.card.bars", title, range, findings, picture, reading, terms, further),
    ),
  );
  await draw();
}

// A pan or a zoom asks for the bars again, merged to suit the range in view.
function previewChart(figure, asked) {
  let latest = 0;
  const onRange = guarded(async (start, end) => {
    const mine = ++latest;
    const next = await post("data/preview", { ...asked, start, end });
    if (mine === latest) await element.update(next);
  });
  const element = chart(figure, { onRange, label: "Preview of the bars" });
  return element;
}

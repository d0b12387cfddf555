// The Data screen: choose the bars, and see how they were read.

import { get, post } from "../api.js";
import { chart } from "../chart.js";
import { downloadCard } from "../data_download.js";
import { describeReading, readingOptions } from "../data_reading.js";
import { button, card, choice, field, fill, guarded, h, heading, link } from "../dom.js";
import { count } from "../format.js";

const ABOUT = {
  "demo:edge": "Simulated, with an edge",
  "demo:noise": "Simulated, pure noise",
  "demo:sp500": "S&P 500, daily",
};
const size = (bytes) =>
  bytes < 1e6 ? `${count(Math.ceil(bytes / 1e3))} kB` : `${(bytes / 1e6).toFixed(1)} MB`;

export async function show(page, args, alive) {
  let [draft, sources] = await Promise.all([get("data/draft"), get("data/sources")]);
  let [symbol, turn] = [0, 0];
  const [list, range, seconds] = [h(".stack"), h(".fields"), h(".stack")];
  const [title, findings, picture, options] = [h(".heading"), h(".stack"), h("div"), h("div")];

  const named = () => [
    ...sources.files.map((file) => ({ ...file, about: size(file.bytes) })),
    ...sources.built_in.map((name) => ({ name, label: name, about: ABOUT[name] })),
  ];

  async function choose(data) {
    turn++; // what is being read is out of date
    draft = await post("data/choose", data);
    symbol = Math.min(symbol, draft.symbols.length - 1);
    draw();
    await read();
  }
  // Dates and reading options describe one series, so another starts without them.
  const pick = (source) => choose({ others: draft.data.others, ...source });
  const change = (changes) => {
    draft.data = { ...draft.data, ...changes }; // for a second change that comes before the answer
    return choose(draft.data);
  };

  function chosenNames() {
    const { series, ticker, universe } = draft.data;
    return series.length || ticker || universe ? series : draft.symbols.filter((name) => name in ABOUT);
  }

  function entry(id, label, about, current, onclick, more) {
    const pressed = { id: `source-${id}`, ariaPressed: String(current), title: label, onclick };
    return h(".source", h("button", pressed, h("span", label), h("small", about)), more);
  }

  function seriesEntry({ name, label, about }) {
    const chosen = chosenNames();
    const among = chosen.includes(name);
    const series = among ? chosen.filter((each) => each !== name) : [...chosen, name];
    const words = among ? `Drop ${label}` : `Add ${label} as a further symbol`;
    const more = button(among ? "−" : "+", () => change({ series }), {
      kind: "quiet",
      id: `more-${name}`,
      title: words,
      ariaLabel: words,
      disabled: !chosen.length || !series.length,
    });
    return entry(name, label, about, among, () => pick({ series: [name] }), more);
  }

  function universeEntry({ name, label, files }) {
    const about = files ? `${count(files)} files` : "Simulated, many symbols";
    return entry(name, label, about, name === draft.data.universe, () => pick({ universe: name }));
  }

  function storedEntry(stored) {
    const { ticker, exchange, timeframe } = stored;
    const current = Object.keys(stored).every((key) => stored[key] === draft.data[key]);
    const about = `${timeframe} from ${exchange}`;
    return entry(`${ticker} ${about}`, ticker, about, current, () => pick(stored));
  }

  function drawSources() {
    const group = (name, entries) => entries.length > 0 && h("div", h("small", name), entries);
    const of = (place) => named().filter(({ name }) => name.startsWith(place)).map(seriesEntry);
    fill(
      list,
      group(`Data folder (${sources.folder})`, of("data:")),
      group("Working folder", of("working:")),
      group("Downloaded", sources.stored.map(storedEntry)),
      group("Built in", of("demo:")),
      group("Universes", sources.universes.map(universeEntry)),
    );
  }

  function drawSeconds() {
    const { others } = draft.data;
    const name = h("input", { placeholder: "btc", size: 8, ariaLabel: "Name in the rules" });
    const pairs = named().map((each) => [each.name, each.label]);
    const bars = choice(pairs, pairs[0][0], { ariaLabel: "Its bars" });
    const add = () => {
      if (!name.value.trim()) throw new Error("Give the name that the rules use, such as btc.");
      return change({ others: { ...others, [name.value.trim()]: bars.value } });
    };
    const without = (key) => Object.fromEntries(Object.entries(others).filter(([n]) => n !== key));
    fill(
      seconds,
      h("p.muted", "Bars that the rules read as ", h("code", 'bars.other("btc")'), ", and never trade."),
      Object.entries(others).map(([key, value]) =>
        h(
          ".row",
          h("code", `${key} = ${value.replace(/^(data|working):/, "")}`),
          button("Remove", () => change({ others: without(key) }), { kind: "quiet" }),
        ),
      ),
      h(".row", name, bars, button("Add", add)),
    );
  }

  const text = (key, placeholder) =>
    h("input", { name: key, placeholder, onchange: ({ target }) => change({ [key]: target.value.trim() }) });

  function draw() {
    const focused = document.activeElement?.id;
    drawSources();
    drawSeconds();
    if (focused) document.getElementById(focused)?.focus();
    const symbols = draft.symbols.map((name, place) => [place, name]);
    const onchange = ({ target }) => {
      symbol = Number(target.value);
      return read();
    };
    const which = symbols.length > 1 && choice(symbols, symbol, { ariaLabel: "Symbol shown", onchange });
    const { series, universe, max_positions } = draft.data;
    const file = series.length === 1 && !series[0].startsWith("demo:");
    const all = file && button("Use all its tickers", () => change({ series: [], universe: series[0], symbol: "" }), {
      kind: "quiet",
      title: "For a table of many tickers: read it as a universe",
    });
    fill(title, h("h2", draft.label), which, all);
    slots.hidden = symbols.length < 2 && !universe && !max_positions;
    for (const control of page.querySelectorAll(".bars [name]")) {
      if (control === document.activeElement) continue;
      control[control.type === "checkbox" ? "checked" : "value"] = draft.data[control.name];
    }
  }

  async function read() {
    const mine = ++turn;
    findings.ariaBusy = picture.ariaBusy = "true";
    // A newer choice may reach the server first. Its faults are then not this reading's to report.
    const ask = (path) =>
      get(path, { symbol }).catch((error) => {
        if (mine === turn) throw error;
      });
    const found = await ask("data/reading");
    if (mine !== turn || alive.aborted) return;
    findings.ariaBusy = null;
    fill(findings, describeReading(found));
    const usable = found.result?.usable;
    if (!usable) options.firstChild.open = true;
    if (found.result?.members) {
      picture.ariaBusy = null;
      return previewMembers(found.result.members.map(({ name }) => name), mine);
    }
    const figure = usable && (await ask("data/preview"));
    if (mine !== turn) return;
    picture.ariaBusy = null;
    fill(picture, usable && previewChart(figure, { symbol }));
  }

  // A symbol that has no bars between the dates is no fault of the universe's.
  async function previewMembers(names, mine) {
    async function drawMember() {
      const name = member.value;
      const shown = await get("data/preview", { name }).then(
        (figure) => previewChart(figure, { name }),
        (error) => h("p.muted", error.message),
      );
      if (mine === turn && name === member.value) fill(picture, shown);
    }
    const member = choice(names, names[0], { ariaLabel: "Symbol shown", onchange: drawMember });
    fill(title, h("h2", draft.label), member);
    await drawMember();
  }

  async function upload(files) {
    const series = [];
    uploading.ariaBusy = "true";
    try {
      for (const file of files) {
        series.push((await post(`data/upload?${new URLSearchParams({ name: file.name })}`, file)).name);
      }
    } finally {
      uploading.ariaBusy = null;
      picker.value = "";
      sources = await get("data/sources");
      drawSources();
    }
    if (series.length) await pick({ series });
  }

  const picker = h("input", {
    type: "file",
    hidden: true,
    multiple: true,
    accept: sources.suffixes.join(),
    onchange: () => upload([...picker.files]),
  });
  const uploading = button("Upload a file", () => picker.click(), { key: "u" });
  page.addEventListener("dragover", (event) => event.preventDefault());
  page.addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    guarded(upload)([...event.dataTransfer.files]);
  });

  async function downloaded(stored) {
    sources = await get("data/sources");
    await (stored ? pick(stored) : drawSources());
  }

  const { start, end } = sources.defaults;
  const slots = field("Max positions", text("max_positions", "none"), "Makes one account of them");
  const terms = choice([["", "None"], ...sources.instruments], draft.data.instruments, {
    name: "instruments",
    onchange: ({ target }) => change({ instruments: target.value }),
  });
  fill(
    range,
    field("Timeframe", text("timeframe", "As it is"), "Longer bars: 1h, 4h, 1d"),
    field("From (UTC)", text("start", start ?? "The first bar"), "As 2024-01-31"),
    field("To (UTC)", text("end", end ?? "The last bar"), "As 2024-12-31T17:00"),
    slots,
    sources.instruments.length > 0 && field("Instruments", terms, "Shares, lots or contracts"),
  );
  fill(options, readingOptions(text, change));
  const next = link("Next: Strategy", "strategy");
  next.classList.add("primary");
  const open = Object.keys(draft.data.others).length > 0;
  const further = h("details", { open }, h("summary", "Second symbols"), seconds);
  fill(
    page,
    heading("Data", "Pick a series, drop a file of bars here, or download some.", uploading, picker, next),
    h(
      ".sidebar",
      h(".stack", card("Series", h(".sources", list)), downloadCard(sources, downloaded, alive)),
      h("section.card.bars", title, range, findings, picture, options, further),
    ),
  );
  draw();
  await read();
}

// A pan or a zoom asks for the bars again, merged to suit the range in view.
function previewChart(figure, which) {
  let latest = 0;
  const onRange = guarded(async (start, end) => {
    const mine = ++latest;
    const next = await get("data/preview", { ...which, start, end });
    if (mine === latest) await element.update(next);
  });
  const element = chart(figure, { onRange, label: "Preview of the bars" });
  return element;
}

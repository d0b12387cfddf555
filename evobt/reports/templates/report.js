// Draws a report's charts. It stands after chart.js, in one module.

const MOST_IN_VIEW = 2500; // of the finer candles. A wider view shows the coarser ones.

function unpacked(figure) {
  for (const trace of figure?.data ?? []) trace.x ??= figure.data[0].x;
  return figure;
}

// A trace's points between two times. A line keeps one more to each side, to reach the edges.
function part(trace, since, until) {
  const after = (time) => trace.x.filter((x) => x < time).length;
  const beyond = trace.mode === "lines" ? 1 : 0;
  const [first, stop] = [Math.max(after(since) - beyond, 0), after(until) + beyond];
  const cut = ([key, value]) => [key, Array.isArray(value) ? value.slice(first, stop) : value];
  return Object.fromEntries(Object.entries(trace).map(cut));
}

function zoomed(shown, detail, start, end) {
  if (start == null) return structuredClone(shown);
  const [from, to] = [start, end].map(milliseconds);
  const margin = 0.15 * (to - from);
  const [since, until] = [from - margin, to + margin].map((time) => new Date(time).toISOString());
  const fine = detail && part(detail.data[0], since, until).x.length <= MOST_IN_VIEW;
  const { data, layout } = fine ? detail : shown;
  const view = structuredClone(layout);
  view.xaxis.range = [start, end];
  delete view.yaxis.range;
  return { data: data.map((trace) => part(trace, since, until)), layout: view };
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  toggle.textContent = theme === "dark" ? "Light theme" : "Dark theme";
  document.dispatchEvent(new Event("theme"));
}

const toggle = Object.assign(document.getElementById("theme"), { hidden: false });
toggle.onclick = () => setTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
setTheme(matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

document.querySelectorAll("nav ~ .card > h2").forEach((heading, place) => {
  heading.parentElement.id = `card-${place}`;
  const link = { href: `#card-${place}`, textContent: heading.textContent };
  document.querySelector("nav").append(Object.assign(document.createElement("a"), link));
});

const waiting = [...document.querySelectorAll("script.figure")].map((holder) => {
  const { label, ...packed } = JSON.parse(holder.textContent);
  const [shown, detail] = [packed.shown, packed.detail].map(unpacked);
  const candles = shown.data[0]?.type === "candlestick";
  const onRange = (start, end) => element.update(zoomed(shown, detail, start, end));
  const element = chart(structuredClone(shown), { label, onRange: candles ? onRange : undefined });
  const room = Object.assign(document.createElement("div"), { className: "chart" });
  room.style.height = `${shown.layout.height}px`;
  holder.replaceWith(room);
  return [room, element];
});

// One at a time from the top, so that the page can be read while the rest are drawn.
function drawNext() {
  const [room, element] = waiting.shift() ?? [];
  room?.replaceWith(element);
  if (waiting.length) setTimeout(drawNext, 20);
}
drawNext();

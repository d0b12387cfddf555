// A Plotly figure as an element that follows the page's theme and its own width.
// A report embeds this file, so it imports nothing.

let loading;

function plotly() {
  loading ??= new Promise((resolve, reject) => {
    if (window.Plotly) return resolve(window.Plotly);
    const script = Object.assign(document.createElement("script"), { src: "/plotly.js" });
    script.onload = () => resolve(window.Plotly);
    script.onerror = () => {
      loading = undefined;
      reject(new Error("The charts could not be loaded. Is evobt still running?"));
    };
    document.head.append(script);
  });
  return loading;
}

function template() {
  const style = getComputedStyle(document.documentElement);
  const colour = (name) => style.getPropertyValue(`--${name}`).trim();
  const [text, muted, line, clear] = [colour("text"), colour("muted"), colour("line"), "rgba(0,0,0,0)"];
  const axis = {
    gridcolor: line,
    linecolor: line,
    zerolinecolor: line,
    automargin: true,
    title: { font: { size: 12 }, standoff: 8 },
  };
  return {
    data: { heatmap: [{ textfont: { color: text, size: 12 } }] },
    layout: {
      font: { family: style.fontFamily, size: 12, color: muted },
      paper_bgcolor: clear,
      plot_bgcolor: clear,
      xaxis: axis,
      yaxis: axis,
      annotationdefaults: { font: { color: text }, bgcolor: colour("card") },
      hoverlabel: { bgcolor: colour("raised"), bordercolor: line, font: { color: text } },
      modebar: { bgcolor: clear, color: muted, activecolor: text, orientation: "v" },
    },
  };
}

const drawn = (element) => element.redraw?.();
document.addEventListener("theme", () => document.querySelectorAll(".chart").forEach(drawn));

// onRange(start, end) gets times in UTC after a pan or a zoom, and nulls for "show all". It is
// also called for the keys ← → + - and 0, and never with times beyond the figure's `bounds`, which
// are by default the first figure's range. onClick(point) gets Plotly's point, with its customdata.
// The element's update(figure) shows another figure, and resolves once that is drawn.
export function chart(figure, { onRange, onClick, label } = {}) {
  const element = Object.assign(document.createElement("div"), { className: "chart" });
  const config = {
    displaylogo: false,
    showTips: false,
    scrollZoom: Boolean(onRange),
    doubleClick: "autosize",
    modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "autoScale2d", "toImage"]],
  };
  if (label) Object.assign(element, { role: "figure", ariaLabel: label });
  let width = 0;
  let listening = false;
  const whole = onRange && [...figure.layout.xaxis.range];
  const ask = (start, end) => (start == null ? onRange(null, null) : onRange(...within(start, end, figure.bounds ?? whole)));

  function listen() {
    listening = true;
    element.on("plotly_click", ({ points }) => onClick?.(points[0]));
    element.on("plotly_relayout", (change) => {
      if (!onRange) return;
      if (change["xaxis.autorange"]) ask(null, null);
      else if (Object.keys(change).some((key) => key.startsWith("xaxis.range"))) ask(...element.layout.xaxis.range);
    });
  }

  element.redraw = async () => {
    const Plotly = await plotly();
    if (!figure || !element.clientWidth) return; // it is drawn once it has a place in the page
    width = element.clientWidth;
    // A chart whose text would overprint keeps its width, and scrolls sideways.
    const drawnWidth = Math.max(width, figure.layout.meta?.min_width ?? 0);
    element.style.overflow = drawnWidth > width ? "auto hidden" : "";
    const layout = { ...figure.layout, template: template(), width: drawnWidth };
    const said = layout.xaxis?.title?.text;
    if (said && width < 600) layout.xaxis = { ...layout.xaxis, title: { text: said.replaceAll(" · ", "<br>") } };
    await Plotly.react(element, figure.data, layout, config);
    if (!listening) listen();
  };
  element.update = (next) => {
    figure = next;
    if (figure) element.style.minHeight = `${figure.layout.height}px`;
    return element.redraw();
  };

  const sizes = new ResizeObserver(() => {
    if (element.clientWidth && element.clientWidth !== width) element.redraw();
  });
  sizes.observe(element);
  if (onRange) steerByKeys(element, ask);
  // The wheel scrolls the page, unless Ctrl is held. A pinch on a touchpad counts as that.
  element.addEventListener("wheel", (event) => event.ctrlKey || event.metaKey || event.stopPropagation(), { capture: true, passive: true });
  element.update(figure);
  return element;
}

// Milliseconds, of a time in UTC as Plotly writes it, which may lack its hours or its seconds.
export function milliseconds(time) {
  const [day, clock = "00"] = String(time).split(/[ T]/);
  return Date.parse(`${day}T${clock.length > 2 ? clock : `${clock}:00`}Z`);
}

// The range, moved and if need be cut so that it lies inside the bounds.
function within(start, end, bounds) {
  const [from, to, least, most] = [start, end, ...bounds].map(milliseconds);
  const width = Math.min(to - from, most - least);
  const first = Math.min(Math.max(from, least), most - width);
  return [first, first + width].map((time) => new Date(time).toISOString().slice(0, -1));
}

function steerByKeys(element, onRange) {
  // How far each end moves, as a share of the range.
  const moves = { ArrowLeft: [-0.25, -0.25], ArrowRight: [0.25, 0.25], "+": [0.25, -0.25], "-": [-0.5, 0.5] };
  element.tabIndex = 0;
  element.addEventListener("keydown", (event) => {
    const move = moves[event.key === "=" ? "+" : event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !element.layout) return;
    if (event.key === "0") return onRange(null, null);
    if (!move) return;
    event.preventDefault();
    const ends = element.layout.xaxis.range.map(milliseconds);
    const moved = ends.map((end, side) => new Date(end + move[side] * (ends[1] - ends[0])));
    onRange(...moved.map((time) => time.toISOString().slice(0, -1)));
  });
}

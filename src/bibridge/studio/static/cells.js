// A map of cells to pick from, and the sampled kin of the one that was picked.

import { h } from "./dom.js";
import { button, ideas, note, number, timeline } from "./parts.js";
import { change, fieldOf, lookUp, run, setValue, state, valueOf } from "./state.js";

// More dots than this make zooming slow. Each zoom draws others, so every cell can be reached.
const MOST_DOTS = { own: 1500, others: 1500 };
const REACH_PIXELS = 22;
const SAMPLE_PIXELS = 9;
const MOST_MATCHES = 6;
const LEAST_BAR = 0.005;

let plotly;

function loadPlotly() {
  plotly ??= new Promise((onload) => document.head.append(Object.assign(document.createElement("script"), { src: "plotly.js", onload })));
  return plotly;
}

const atlas = () => lookUp("map")?.result;

const canBePicked = (tab, cells, cell) => tab.map.times.includes(cells.colourings.time.of[cell]);

/** The name and the colour of a cell's type or time. -1 is the last of a legend, which stands for none. */
const entryOf = ({ of, legend }, cell) => legend.at(of[cell]);

function pick(tab, name) {
  setValue(fieldOf(tab, "cell"), name);
  run(tab);
}

export function cellSearch(tab, field, typed) {
  const [cells, sought] = [atlas(), typed.trim().toLowerCase()];
  if (!cells) return ideas("chips");
  const found = cells.names.filter((name, cell) => canBePicked(tab, cells, cell) && name.toLowerCase().includes(sought));
  const best = (sought ? found.toSorted((one, other) => one.length - other.length) : found).slice(0, MOST_MATCHES);
  const count = `${number(found.length)} ${found.length === 1 ? "cell" : "cells"}`;
  const chip = (name) => button(name, (event) => (setValue(field, name), event.target.form.requestSubmit()), { class: "chip" });
  return ideas("chips", sought ? `${count} with this in the name` : `${count} to choose from`, best.map(chip));
}

export function cellMap(tab, shownRun) {
  const { result: cells, error } = lookUp("map") ?? {};
  if (!cells) return error ? note("error", error) : h("div", { class: "map" });
  const kin = shownRun?.outcome.result;
  const at = kin && (shownRun.moment ?? kin.moments.length - 1);
  const range = state.view.ranges[tab.key] ?? cells.range;
  const picked = cells.names.indexOf(valueOf(tab, fieldOf(tab, "cell")).trim());
  const setRange = (own) => change({ [tab.key]: own }, state.view.ranges);
  const zoom = (factor) => () => setRange(range.map(([low, high]) => [-1, 1].map((side) => (low + high) / 2 + (side * factor * (high - low)) / 2)));
  const ways = Object.keys(cells.colourings);
  const way = state.view.colouring ?? ways[0];
  const colouring = cells.colourings[way];
  const colourBy = (own) => button(`By ${own === "time" ? cells.noun : own}`, () => change({ colouring: own }, state.view), { "aria-pressed": String(own === way) });
  const swatch = ([name, colour]) => h("span", null, h("i", { class: "swatch", style: `background: ${colour}` }), name);
  const scene = { tab, cells, colouring, range, picked, kin, at, ink: getComputedStyle(document.body).color };
  const tools = [
    button("+", zoom(0.5), { "aria-label": "Zoom in" }),
    button("−", zoom(2), { "aria-label": "Zoom out" }),
    button("All", () => setRange(undefined)),
    button("Save", () => saveMap(scene), { class: "save" }),
  ];
  return h(
    "div",
    { class: "atlas" },
    h("div", { class: "toolbar" }, h("div", { class: "tools" }, ways.length > 1 && ways.map(colourBy)), h("div", { class: "tools" }, tools)),
    h("div", { class: "map" }, h("div", { class: "plot", draw: (plot) => draw(plot, scene, setRange), ...pointing(scene) }), tip(scene)),
    kin && timeline(kin.moments, at, (moment) => change({ moment }, shownRun)),
    h("div", { class: "legend" }, colouring.legend.map(swatch)),
    h("small", null, cells.about, kin && " Diamonds are samples, in the colour of the type that each ends as."),
  );
}

/** Cells come in a random order, so the first ones in view are a fair sample. */
function dotsIn({ tab, cells, range: [[left, right], [bottom, top]] }) {
  const dots = { own: [], others: [] };
  cells.x.forEach((x, cell) => {
    const kind = canBePicked(tab, cells, cell) ? "own" : "others";
    const inView = left <= x && x <= right && bottom <= cells.y[cell] && cells.y[cell] <= top;
    if (inView && dots[kind].length < MOST_DOTS[kind]) dots[kind].push(cell);
  });
  return dots;
}

/** Hover and click go by the same nearest dot, whereas Plotly's click takes the last hover that it got round to. */
function pointing(scene) {
  const { tab, cells, kin, at, range: [[left, right], [bottom, top]] } = scene;
  /** The nearest of these dots within reach, where `x` and `y` have the place of each. */
  function among(dots, { x, y }, plot, event, reach = REACH_PIXELS) {
    const box = plot.getBoundingClientRect();
    const places = dots.map((dot) => [((x[dot] - left) / (right - left)) * box.width, ((top - y[dot]) / (top - bottom)) * box.height]);
    const distances = places.map(([across, down]) => Math.hypot(box.left + across - event.clientX, box.top + down - event.clientY));
    const best = distances.indexOf(Math.min(...distances));
    return distances[best] <= reach ? { dot: dots[best], place: places[best], box } : null;
  }
  function nearest(plot, event) {
    const { own, others } = dotsIn(scene);
    const sample = kin && among([...kin.types.keys()], kin.moments[at], plot, event, SAMPLE_PIXELS);
    return sample ? { ...sample, isSample: true } : (among(own, cells, plot, event) ?? among(others, cells, plot, event));
  }
  function hover(hovered) {
    const before = state.view.hovered;
    if (hovered?.dot !== before?.dot || hovered?.isSample !== before?.isSample) change({ hovered }, state.view);
  }
  return {
    onpointermove: (event) => hover(event.buttons || event.pointerType === "touch" ? null : nearest(event.currentTarget, event)),
    onpointerleave: () => hover(null),
    onpointerdown({ currentTarget: plot, clientX, clientY }) {
      // During a press, Plotly covers the page with an element of its own.
      const released = (event) => {
        const found = Math.hypot(event.clientX - clientX, event.clientY - clientY) < 6 && nearest(plot, event);
        if (found) !found.isSample && canBePicked(tab, cells, found.dot) ? pick(tab, cells.names[found.dot]) : hover(found);
      };
      addEventListener("pointerup", released, { once: true });
    },
  };
}

function tip({ cells, kin, at }) {
  const { dot, isSample, place: [x, y] = [], box } = state.view.hovered ?? {};
  if (!box || (isSample && !kin?.types[dot])) return "";
  const style = `left: ${x}px; top: ${y}px; translate: ${x < box.width / 2 ? "10px" : "calc(-100% - 10px)"} -50%`;
  const [name, facts] = isSample
    ? [`Sample ${dot + 1}`, [(at < kin.moments.length - 1 ? "ends as " : "") + kin.types[dot], kin.moments[at].label]]
    : [cells.names[dot], Object.values(cells.colourings).map((colouring) => entryOf(colouring, dot)[0])];
  return h("div", { class: "tip", style }, h("b", null, name), h("small", null, facts.join(" · ")));
}

async function draw(plot, scene, setRange) {
  const { cells, colouring, range, picked, kin, at, ink } = scene;
  const wanted = [colouring, range, picked, kin, at, ink, plot.clientWidth];
  if (plot.drawn?.every((part, place) => part === wanted[place])) return;
  plot.drawn = wanted;
  await loadPlotly();
  await new Promise(requestAnimationFrame);
  if (plot.drawn !== wanted) return;

  const trace = (name, x, y, marker) => ({ name, x, y, marker, type: "scatter", mode: "markers", hoverinfo: "skip" });
  const of = (name, some, marker) =>
    trace(name, some.map((cell) => cells.x[cell]), some.map((cell) => cells.y[cell]), { color: some.map((cell) => entryOf(colouring, cell)[1]), ...marker });
  const { own, others } = dotsIn(scene);
  const outline = (width) => ({ color: ink, width });
  const traces = [
    of("others", others, { size: 5, opacity: kin ? 0.2 : 0.28 }),
    of("own", own, { size: own.length > 600 ? 7 : 9, opacity: kin ? 0.3 : 0.9, line: outline(kin ? 0 : 0.4) }),
    trace("samples", kin?.moments[at].x ?? [], kin?.moments[at].y ?? [], { color: kin?.colours, symbol: "diamond", size: 11, line: outline(1.3) }),
    of("picked", picked < 0 ? [] : [picked], { size: 19, line: outline(3.5) }),
  ];
  const axis = (own) => ({ range: [...own], visible: false });
  const layout = {
    xaxis: axis(range[0]),
    yaxis: axis(range[1]),
    width: plot.clientWidth,
    height: plot.clientHeight,
    margin: { l: 0, r: 0, t: 0, b: 0 },
    paper_bgcolor: getComputedStyle(plot.parentNode).backgroundColor,
    plot_bgcolor: "rgba(0, 0, 0, 0)",
    showlegend: false,
    dragmode: "pan",
    hovermode: false,
  };
  const isNew = !plot.layout;
  await Plotly.react(plot, traces, layout, { scrollZoom: true, displayModeBar: false, doubleClick: false, showTips: false });
  if (isNew) plot.on("plotly_relayout", () => setRange([[...plot.layout.xaxis.range], [...plot.layout.yaxis.range]]));
}

/** The page's title and legend are no part of the plot, so the picture gets its own. */
function saveMap({ colouring, kin, at, ink }) {
  const { data, layout } = document.querySelector(".plot");
  const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  const entry = (symbol) => ([name, color]) => ({ name: asText(name), x: [null], y: [null], mode: "markers", marker: { color, symbol, size: 10 } });
  const samples = new Map(kin?.types.map((type, sample) => [`Sample: ${type}`, kin.colours[sample]]));
  const title = { text: asText(kin ? `${kin.title}, at ${kin.moments[at].label}` : ""), font: { size: 15 } };
  const figure = {
    data: [...data.map((trace) => ({ ...trace, showlegend: false })), ...colouring.legend.map(entry("circle")), ...[...samples].map(entry("diamond"))],
    layout: { ...layout, title, showlegend: true, font: { color: ink }, margin: { l: 0, r: 0, t: 48, b: 0 } },
  };
  Plotly.downloadImage(figure, { format: "png", filename: `${kin?.stem ?? "cells"}-map`, scale: 2, width: 900, height: 640 });
}

export function fateBars({ fates, heading }) {
  const bar = ({ name, chance, colour }) => [
    h("span", { class: "fate" }, name),
    h("span", { class: "bar", style: `width: ${100 * chance}%; background: ${colour}` }),
    h("output", null, `${Math.round(100 * chance)}%`),
  ];
  const unlikely = fates.filter(({ chance }) => chance < LEAST_BAR).map(({ name }) => name);
  return [
    h("b", null, heading),
    h("div", { class: "fates" }, fates.filter(({ chance }) => chance >= LEAST_BAR).map(bar)),
    unlikely.length > 0 && h("small", null, `Below ${100 * LEAST_BAR}%: ${unlikely.join(", ")}.`),
  ];
}

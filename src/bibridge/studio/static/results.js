// The result of a run, by its kind, with what it was made with and its Save buttons.

import { fateBars } from "./cells.js";
import { h } from "./dom.js";
import { button, image, number, saveLink, timeline } from "./parts.js";
import { change, pinSeed, setValues, state } from "./state.js";

const MOST_COLUMNS_ACROSS = 4;

export function resultView(run) {
  const { result } = run.outcome;
  return h("div", { class: "outcome" }, KINDS[result.kind](result, run), footer(run));
}

function footer({ tab, values, settings, outcome }) {
  const sliders = tab.fields.filter(({ kind, key }) => kind === "slider" && key in values).map(({ label, key }) => [label, values[key]]);
  const chosen = state.config.sampling.map(({ label, key }) => [label, settings[key]]).filter(([, value]) => value);
  const isPinned = state.pinned && state.settings.seed === settings.seed;
  const toggle = () => (isPinned ? change({ pinned: false }) : pinSeed(settings.seed));
  return h(
    "footer",
    null,
    h("div", { class: "tools" }, outcome.result.saves.map(saveLink)),
    h(
      "div",
      { class: "tools" },
      h("small", { class: "made-with" }, [...sliders, ...chosen].map((pair) => pair.join(" ")).join(" · ")),
      button("Pin this seed", toggle, { "aria-pressed": String(isPinned) }),
    ),
  );
}

function figure(picture) {
  const usable = state.config.tabs.some((tab) => !tab.absent && tab.fields.some(({ slot }) => slot === picture.slot));
  const inUse = state.values[picture.slot]?.path === picture.path;
  const use = { title: "Start from this picture in the other tabs", "aria-pressed": String(inUse) };
  return h(
    "figure",
    null,
    image(picture),
    h(
      "div",
      { class: "tools" },
      saveLink({ label: "Save", name: picture.name, url: picture.save }),
      usable && button(inUse ? "In use" : "Use", () => setValues({ [picture.slot]: picture }), use),
    ),
    picture.caption && h("figcaption", null, picture.caption),
  );
}

const words = (text) => text.trim() || h("i", null, "no text");

const KINDS = {
  pictures: ({ pictures }) => h("div", { class: "pictures" }, pictures.map(figure)),

  texts({ texts, tries }) {
    const item = ([text, count]) => h("li", null, h("span", null, words(text)), tries > 1 && h("small", null, `${count} of ${tries}`));
    return h("ul", { class: "texts" }, texts.map(item));
  },

  trajectory({ moments, headings }, run) {
    const at = run.moment ?? Math.floor((2 * moments.length) / 3);
    const view = (shown, column) =>
      h("div", { class: shown.url ? "view" : "view wordy" }, h("small", null, headings[column]), shown.url ? figure(shown) : h("p", null, words(shown.text)));
    const stops = [0, 1, 2, 3, 4, 5, 6].map((stop) => Math.round((stop * (moments.length - 1)) / 6));
    const stop = (moment) =>
      button(image(moments[moment].views[1]), () => change({ moment }, run), { class: "thumb", title: moments[moment].label, "aria-pressed": String(moment === at) });
    return [
      h("div", { class: "views" }, moments[at].views.map(view)),
      timeline(moments, at, (moment) => change({ moment }, run)),
      h("div", { class: "stops" }, [...new Set(stops)].map(stop)),
    ];
  },

  table({ idName = "Row", ids, columns, cells, shape: [rows, count, width] }) {
    const cell = ([low, median, high]) => h("td", null, h("b", null, median), h("small", null, `${low} to ${high}`));
    // The longer list runs down the page, which is where there is room.
    const turned = columns.length > Math.max(ids.length, MOST_COLUMNS_ACROSS);
    const [across, down] = turned ? [ids.map((id) => `${idName} ${id}`), columns] : [columns, ids];
    const heading = h("tr", null, h("th", null, turned ? "Column" : idName), across.map((name) => h("th", null, name)));
    const line = (one) => across.map((_, other) => cell(turned ? cells[other][one] : cells[one][other]));
    const body = down.map((name, place) => h("tr", null, h("th", null, name), line(place)));
    const extent = `${ids.length} of ${number(rows)} rows, ${columns.length} of ${number(width)} columns`;
    return [
      h("div", { class: "scroll", tabindex: 0 }, h("table", null, heading, body)),
      h("small", null, `The median of ${count} samples, and the range of their middle 90%. Shown: ${extent}.`),
    ];
  },

  kin: fateBars,
};

// The fields of a tab's form. forms.py says what describes each.

import { cellSearch } from "./cells.js";
import { h } from "./dom.js";
import { button, ideas, image, note } from "./parts.js";
import { change, fieldsOf, lookUp, setValue, state, upload, valueOf } from "./state.js";

const MOST_BUTTONS = 3;

export function fieldView(tab, field) {
  const label = field.kind !== "mask" && h("label", { for: field.slot, id: `${field.slot}-label` }, field.label);
  const value = valueOf(tab, field);
  const shown = field.kind === "slider" && h("output", null, value);
  return h(
    "div",
    { class: `field ${field.kind}`, key: field.slot },
    label && h("div", { class: "caption" }, label, shown),
    KINDS[field.kind](field, value, tab),
    field.hint && h("small", null, field.hint),
  );
}

const typed = (field, value) => ({ id: field.slot, value, oninput: (event) => setValue(field, event.target.value) });

const line = (field, value) => h("input", { type: "text", autocomplete: "off", placeholder: field.placeholder, ...typed(field, value) });

const KINDS = {
  text: line,
  rows: (field, value) => h("textarea", { rows: 5, wrap: "off", spellcheck: "false", ...typed(field, value) }),
  prompt: (field, value) => [line(field, value), promptIdeas(field, value)],
  cell: (field, value, tab) => [line(field, value), cellSearch(tab, field, value)],
  slider(field, value) {
    const { min, max, step } = field;
    return h("input", { type: "range", min, max, step, id: field.slot, value, oninput: (event) => setValue(field, event.target.valueAsNumber) });
  },
  choice(field, value) {
    if (field.options.length > MOST_BUTTONS) return menu(field.options, typed(field, value));
    const option = ([own, words]) => button(words, () => setValue(field, own), { "aria-pressed": String(own === value) });
    return h("div", { class: "segments", role: "group", "aria-labelledby": `${field.slot}-label` }, field.options.map(option));
  },
  file: (field, value) => [dropZone(field, value, value?.path && h("b", null, value.name)), value?.error && note("error", value.error)],
  picture(field, value, tab) {
    const mask = fieldsOf(tab).find((each) => each.kind === "mask" && each.belongs_to === field.key);
    const shown = value?.url && h("span", { class: "frame", style: `--ratio: ${value.width / value.height}` }, image(value), mask && strokes(mask, value));
    return [dropZone(field, value, shown), value?.error && note("error", value.error), field.examples && pictureIdeas(field)];
  },
  mask(field, value) {
    const { painting, brush } = state.view;
    const size = { type: "range", min: 0.03, max: 0.4, step: 0.01, value: brush, oninput: (event) => change({ brush: event.target.valueAsNumber }, state.view) };
    return h(
      "div",
      { class: "tools" },
      button("Paint what may change", () => change({ painting: !painting }, state.view), { "aria-pressed": String(painting) }),
      value && button("Clear", () => setValue(field, undefined)),
      painting && h("label", { class: "brush" }, "Brush size", h("input", size)),
    );
  },
};

export const menu = (options, props) => h("select", props, options.map(([value, words]) => h("option", { value }, words)));

function dropZone(field, value, content) {
  function onchange({ target }) {
    if (target.files.length) upload(field, target.files[0]);
    target.value = ""; // Or choosing the same file again would do nothing.
  }
  function ondrop(event) {
    event.preventDefault();
    if (event.dataTransfer.files.length) upload(field, event.dataTransfer.files[0]);
  }
  const invitation = `Drop a ${field.kind} here, ${field.kind === "picture" ? "paste one, " : ""}or click to choose`;
  return h(
    "label",
    { class: "drop", ondrop, ondragover: (event) => event.preventDefault() },
    h("input", { type: "file", id: field.slot, onchange }),
    content,
    h("small", null, value?.arriving ? `Reading ${value.name}…` : content ? "Click to choose another" : invitation),
  );
}

/** The mask over its picture. Places are shares of the picture's sides, and widths of its longer side. */
function strokes(mask, { width, height }) {
  const all = state.values[mask.slot] ?? [];
  function place(event) {
    const box = event.currentTarget.getBoundingClientRect();
    return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height].map((share) => Math.min(1, Math.max(0, share)));
  }
  const brush = state.view.painting && {
    class: "painting",
    onclick: (event) => event.preventDefault(),
    onpointerdown(event) {
      event.currentTarget.setPointerCapture(event.pointerId);
      setValue(mask, [...all, { width: state.view.brush, points: [place(event), place(event)] }]);
    },
    onpointermove(event) {
      if (!event.currentTarget.hasPointerCapture(event.pointerId)) return;
      setValue(mask, [...all.slice(0, -1), { ...all.at(-1), points: [...all.at(-1).points, place(event)] }]);
    },
  };
  const drawn = (stroke) =>
    h("polyline", { points: stroke.points.map(([x, y]) => [x * width, y * height]).join(" "), "stroke-width": stroke.width * Math.max(width, height) });
  return h("svg", { viewBox: `0 0 ${width} ${height}`, ...brush }, all.map(drawn));
}

/** The last answer stands while the next is on its way, so that the suggestions do not flicker. */
function latest(name, values) {
  return (lookUp(name, values) ?? state.lookups[name].earlier)?.result ?? [];
}

function exampleIdeas(kind, field, items) {
  const more = button("More", () => change({ examples: state.view.examples + 1 }, state.view), { class: "more" });
  const { outcome } = state.lookups[field.examples];
  const none = outcome && h("small", null, outcome.error ?? "Start the studio with --data to see some.");
  return ideas(kind, ["Examples", items.length > 0 && more], items.length ? items : none);
}

function promptIdeas(field, value) {
  const chip = (text) => button(text, () => setValue(field, text), { class: "chip" });
  const examples = latest(field.examples, { page: state.view.examples }).map(({ text }) => text);
  const nearest = value.trim() && value !== field.value && !examples.includes(value) ? latest("nearest", { prompt: value }) : {};
  return h(
    "div",
    null,
    nearest.captions?.length ? ideas("chips", nearest.title, nearest.captions.map(chip)) : exampleIdeas("chips", field, examples.map(chip)),
    field.words.length > 0 && h("small", null, `Its commonest words: ${field.words.join(", ")}.`),
  );
}

function pictureIdeas(field) {
  const examples = latest(field.examples, { page: state.view.examples }).filter(({ slot }) => slot === field.slot);
  const thumb = (picture) => button(image(picture), () => setValue(field, picture), { class: "thumb", title: picture.text });
  return exampleIdeas("thumbs", field, examples.map(thumb));
}

// Small pieces that several views use.

import { h } from "./dom.js";

const LARGEST_CRISP = 128;

export const number = (value) => value.toLocaleString("en");

export const note = (tone, text) => h("p", { class: `note ${tone}`, role: tone === "error" ? "alert" : "status" }, text);

export const button = (text, onclick, props) => h("button", { type: "button", onclick, ...props }, text);

export function image({ url, width, height, caption, text, name }) {
  return h("img", { src: url, width, height, alt: caption || text || name, draggable: "false", class: width <= LARGEST_CRISP && "crisp" });
}

/** Its size is fixed, so that `items` which come late or change cannot move a button from under the pointer. */
export const ideas = (kind, heading, items) => h("div", { class: `ideas ${kind}` }, h("small", null, heading), h("div", null, items));

export const saveLink = ({ label, name, url }) => h("a", { class: "button save", href: url, download: name, title: name }, label);

/** A slider over the moments of a run, which remembers where it was left. */
export function timeline(moments, at, moveTo) {
  const oninput = (event) => moveTo(event.target.valueAsNumber);
  return h(
    "label",
    { class: "timeline" },
    h("input", { type: "range", min: 0, max: moments.length - 1, value: at, oninput, "aria-label": "Time", "aria-valuetext": moments[at].label }),
    h("output", null, moments[at].label),
  );
}

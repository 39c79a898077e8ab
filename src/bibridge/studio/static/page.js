// The whole page, as a function of the state.

import { cellMap } from "./cells.js";
import { h, patch } from "./dom.js";
import { fieldView, menu } from "./fields.js";
import { button, image, note } from "./parts.js";
import { resultView } from "./results.js";
import { change, currentRun, fieldsOf, openTab, pinSeed, revisit, run, start, state, upload } from "./state.js";

function page() {
  const { config, tab } = state;
  const title = h("h1", null, h("img", { src: "static/icon.svg", alt: "" }), "bibridge ", h("span", null, "studio"));
  const tabButton = (each) => button(each.title, () => openTab(each), { role: "tab", "aria-selected": String(each === tab), class: each.absent && "absent" });
  return [
    h("header", null, title, h("p", null, h("code", null, config.model), ` translates ${config.about}`)),
    h("nav", { role: "tablist" }, config.tabs.map(tabButton)),
    h("main", { key: tab.key, role: "tabpanel" }, tab.absent ? note("absent", tab.absent) : [form(tab), pane(tab)]),
    gallery(),
  ];
}

/** On a narrow screen the result lies below the form. */
function showPane() {
  const pane = document.querySelector(".result");
  const { top } = pane.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 3) pane.scrollIntoView();
}

function form(tab) {
  function onsubmit(event) {
    event.preventDefault();
    run(tab);
    showPane();
  }
  return h(
    "form",
    { class: "card", onsubmit },
    h("p", { class: "about" }, tab.about),
    h("div", { class: "fields" }, fieldsOf(tab).map((field) => fieldView(tab, field))),
    h("button", { class: "primary" }, tab.action),
    settings(),
  );
}

function settings() {
  function setting({ key, label, options, placeholder }) {
    const oninput = ({ target }) => (key === "seed" ? pinSeed(target.value) : change({ [key]: target.value }, state.settings));
    const props = { id: key, value: state.settings[key], oninput };
    const control = options ? menu(options, props) : h("input", { type: "text", autocomplete: "off", placeholder, ...props });
    return h("div", { class: "field" }, h("label", { for: key }, label), control);
  }
  const pin = h("input", { type: "checkbox", id: "pinned", checked: state.pinned, onchange: ({ target }) => change({ pinned: target.checked }) });
  const summary = state.pinned ? `seed ${state.settings.seed}, pinned` : "a new seed each time";
  return h(
    "details",
    null,
    h("summary", null, "Sampling", h("small", null, summary)),
    h("div", { class: "settings" }, state.config.sampling.map(setting)),
    h("label", { class: "check" }, pin, "Keep this seed"),
  );
}

function pane(tab) {
  const current = currentRun(tab);
  const { result, error, warnings = [] } = current?.outcome ?? {};
  const waiting = Boolean(current && !current.outcome);
  const replaced = state.runs[tab.key]?.outcome?.result && "The input has changed. The last result is in the gallery below.";
  const idle = tab.invitation ?? (replaced || `Press ${tab.action}, and the result appears here.`);
  const status = waiting ? h("p", { class: "waiting", role: "status" }, "Sampling…") : h("p", { class: "idle" }, idle);
  return h(
    "section",
    { class: `card result ${tab.map ? "with-map" : ""}`, "aria-busy": String(waiting), "aria-live": "polite" },
    h("div", { class: "status" }, error ? note("error", error) : result ? h("h2", null, result.title) : status),
    h("div", { class: "warnings" }, warnings.map((text) => note("warning", text))),
    tab.map && cellMap(tab, result && current),
    result && resultView(current),
  );
}

function gallery() {
  function entry(each) {
    const { cover, title } = each.outcome.result;
    const open = () => (revisit(each), showPane());
    return button(
      [cover.url ? image(cover) : h("span", { class: "cover" }, h("span", null, cover.text)), h("b", null, title), h("small", null, `Seed ${each.settings.seed} · ${each.tab.title}`)],
      open,
      { title, "aria-pressed": String(each === currentRun(state.tab)) },
    );
  }
  if (!state.gallery.length) return "";
  const heading = h("h2", null, "This visit", h("small", null, "Save what you want to keep: the gallery ends with this page."));
  return h("section", { class: "gallery" }, heading, h("div", null, state.gallery.map(entry)));
}

const render = () => patch(document.querySelector("#page"), page());

document.addEventListener("paste", ({ clipboardData: { files } }) => {
  const field = fieldsOf(state.tab).find(({ kind }) => kind === "picture");
  if (field && files.length) upload(field, files[0]);
});
// A file that misses its field would replace the page, and the gallery with it.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", render);
addEventListener("resize", render);
await start(render);

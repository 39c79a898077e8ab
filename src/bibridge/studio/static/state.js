// All that the page knows, and every way in which that changes. The views only read it.
//
// A result is stored with the inputs that it was made from, and is shown only while they stand. So no tab has to
// clear anything, and a late answer cannot land beside another input.

const TYPING_PAUSE_MS = 150;

export const state = {
  config: null,
  tab: null,
  /** What the user has entered, by slot. A field that was never touched has no entry. */
  values: {},
  settings: {},
  pinned: false,
  /** The latest run of each tab. */
  runs: {},
  /** Every run that gave a result, the newest first. */
  gallery: [],
  /** The latest question to each lookup, with its answer once that has come. */
  lookups: {},
  /** How things are looked at, which changes no result. */
  view: { examples: 0, painting: false, brush: 0.15, ranges: {}, colouring: null, hovered: null },
};

let redraw;

export async function start(render) {
  redraw = render;
  const config = await (await fetch("config")).json();
  for (const tab of config.tabs) for (const field of tab.fields) field.slot ??= `${tab.key}.${field.key}`;
  const settings = Object.fromEntries(config.sampling.map(({ key, value }) => [key, value]));
  change({ config, settings, tab: config.tabs.find((tab) => `#${tab.key}` === location.hash) ?? config.tabs[0] });
}

export function change(changes, part = state) {
  Object.assign(part, changes);
  redraw();
}

export function openTab(tab) {
  history.replaceState(null, "", `#${tab.key}`);
  change({ tab });
}

export const fieldOf = (tab, key) => tab.fields.find((field) => field.key === key);

export const fieldsOf = (tab) => tab.fields.filter(({ when }) => !when || valueOf(tab, fieldOf(tab, when[0])) === when[1]);

export function valueOf(tab, field) {
  return state.values[field.slot] ?? suggestionFor(tab, field)?.outcome?.result ?? field.value;
}

/** A suggestion that is still on its way is waited for. */
async function settledValue(tab, field) {
  return state.values[field.slot] ?? (await suggestionFor(tab, field)?.answered)?.result ?? field.value;
}

function suggestionFor(tab, { suggested_by: [name, key] = [] }) {
  const from = name && valueOf(tab, fieldOf(tab, key));
  return from?.path && ask(name, { [key]: from });
}

/** What belongs to a changed value, as a mask does to its picture, goes with the old one. */
export function setValues(values) {
  for (const tab of state.config.tabs) {
    for (const field of tab.fields.filter((each) => each.belongs_to)) {
      const { slot } = fieldOf(tab, field.belongs_to);
      if (slot in values && values[slot] !== state.values[slot]) delete state.values[field.slot];
    }
  }
  change(values, state.values);
}

export const setValue = (field, value) => setValues({ [field.slot]: value });

/** A slider leaves a result standing, since that says what it was made with. */
function sourcesOf(tab) {
  return JSON.stringify(fieldsOf(tab).map((field) => field.kind !== "slider" && (state.values[field.slot] ?? field.value)));
}

export function currentRun(tab) {
  const run = state.runs[tab.key];
  return run?.sources === sourcesOf(tab) ? run : null;
}

/** A newer run of the tab takes the place of one that is still waiting. */
export async function run(tab) {
  await Promise.all(fieldsOf(tab).map((field) => state.values[field.slot]?.arriving));
  state.runs[tab.key]?.request.abort();
  const settings = { ...state.settings, seed: state.settings.seed.trim() || "0" };
  // Not the hidden fields: going back to this run must leave alone what was uploaded for other tabs.
  const entered = Object.fromEntries(fieldsOf(tab).map(({ slot }) => [slot, state.values[slot]]));
  const own = { tab, settings, entered, sources: sourcesOf(tab), request: new AbortController() };
  change({ [tab.key]: own }, state.runs);
  own.values = Object.fromEntries(await Promise.all(fieldsOf(tab).map(async (field) => [field.key, await settledValue(tab, field)])));
  const outcome = await post(`jobs/${tab.key}`, JSON.stringify({ values: own.values, settings }), own.request.signal);
  if (own.request.signal.aborted) return;
  if (outcome.result) {
    state.gallery.unshift(own);
    if (!state.pinned && /^-?\d+$/.test(state.settings.seed || "0")) state.settings.seed = String(BigInt(state.settings.seed) + 1n);
  }
  change({ outcome }, own);
}

export function pinSeed(seed) {
  state.settings.seed = seed;
  change({ pinned: true });
}

/** Back to a result of the gallery, with all that was entered for it. */
export function revisit(run) {
  state.runs[run.tab.key] = run;
  setValues(run.entered);
  openTab(run.tab);
}

/** The outcome for these values, or undefined while it is on its way. */
export const lookUp = (name, values = {}) => ask(name, values).outcome;

function ask(name, values) {
  const question = JSON.stringify({ values });
  if (state.lookups[name]?.question !== question) {
    const earlier = state.lookups[name];
    const own = (state.lookups[name] = { question, request: new AbortController(), earlier: earlier?.outcome ?? earlier?.earlier });
    earlier?.request.abort();
    own.answered = new Promise((resume) => setTimeout(resume, earlier ? TYPING_PAUSE_MS : 0)).then(async () => {
      const outcome = await post(`jobs/${name}`, question, own.request.signal);
      if (!own.request.signal.aborted) change({ outcome }, own);
      return outcome;
    });
  }
  return state.lookups[name];
}

/** The old value goes at once, so that nothing is run on it or shown beside the new one. */
export function upload(field, file) {
  const value = { name: file.name, chosenAt: performance.now() };
  value.arriving = send(field, file).then((arrived) => {
    if (state.values[field.slot] === value) change({ [field.slot]: { name: file.name, ...arrived } }, state.values);
  });
  setValue(field, value);
}

async function send(field, file) {
  const most = state.config.upload_megabytes;
  if (file.size > most * 2 ** 20) return { error: `${file.name} is larger than ${most} MB. Give a smaller one.` };
  const form = new FormData();
  form.append("files", file);
  const stored = await post("upload", form);
  if (stored.error) return stored;
  const value = { path: stored[0] };
  if (field.kind !== "picture") return value;
  const { result, error } = await post(`jobs/preview-${field.slot}`, JSON.stringify({ values: { picture: value } }));
  return result ?? { error };
}

async function post(path, body, signal) {
  try {
    return await (await fetch(path, { method: "POST", body, signal })).json();
  } catch {
    return { error: "The studio does not answer. See whether it is still running in its terminal." };
  }
}

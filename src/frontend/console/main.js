import { startChat } from "./chat.js";
import { Dashboard } from "./dashboard.js";
import { byId, element, shortName } from "./dom.js";
import { get } from "./server.js";

const POLL_MILLISECONDS = 1000;

const dialog = byId("settings");
const fields = [...dialog.querySelectorAll("[name]")];
const dashboard = new Dashboard();
let lacksKey = false;
let served = null;

// The key is forgotten when the tab closes, and the rest is kept.
for (const field of fields) {
  const storage = field.name === "key" ? sessionStorage : localStorage;
  field.value = storage.getItem(field.name) ?? "";
  field.addEventListener("input", () => {
    if (field.validity.valid) storage.setItem(field.name, field.value.trim());
  });
}

function settings() {
  const given = fields.filter(({ name, value }) => value && name !== "key");
  const entries = given.map(({ name, value, type }) => [name, type === "number" ? Number(value) : value]);
  return { model: byId("model").value, ...Object.fromEntries(entries) };
}

function show(view) {
  document.body.dataset.view = view;
  for (const button of document.querySelectorAll("nav button")) {
    button.setAttribute("aria-pressed", button.dataset.view === view);
  }
}

function notify(message) {
  const notice = byId("notice");
  if (notice.textContent !== message) notice.textContent = message;
  notice.hidden = !message;
  byId("dashboard").classList.toggle("stale", Boolean(message));
}

async function listModels() {
  const select = byId("model");
  const chosen = select.value;
  const names = (await get("v1/models")).data.map((model) => model.id);
  const label = new Set(names.map(shortName)).size === names.length ? shortName : String;
  select.replaceChildren(...names.map((name) => element("option", { value: name }, label(name))));
  if (names.includes(chosen)) select.value = chosen;
}

async function refresh() {
  try {
    const stats = await get("tandem/stats");
    dashboard.update(stats);
    const models = JSON.stringify((stats.workers ?? [stats]).map((worker) => worker.model));
    if (models !== served) await listModels();
    served = models;
    notify("");
  } catch (error) {
    lacksKey = error.status === 401;
    notify(lacksKey ? "This server needs an API key. Enter a valid one under Settings." : error.message);
  }
}

async function poll() {
  if (!document.hidden && !lacksKey) await refresh();
  setTimeout(poll, POLL_MILLISECONDS);
}

for (const button of document.querySelectorAll("nav button")) {
  button.addEventListener("click", () => show(button.dataset.view));
}
byId("new-chat").addEventListener("click", () => show("chat"));
byId("open-settings").addEventListener("click", () => {
  dialog.showModal();
  if (lacksKey) dialog.querySelector("[name=key]").focus();
});
dialog.addEventListener("close", () => {
  lacksKey = false;
});
startChat(settings);
poll();

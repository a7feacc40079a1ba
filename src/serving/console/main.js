import { Chat } from "./chat.js";
import { Dashboard } from "./dashboard.js";
import { startDictation } from "./dictation.js";
import { byId, element, shortName } from "./dom.js";
import { startHistory } from "./history.js";
import { startImages } from "./images.js";
import { startModels } from "./models.js";
import { get } from "./server.js";

const POLL_MILLISECONDS = 1000;

const dialog = byId("settings");
const fields = [...dialog.querySelectorAll("[name]")];
const dashboard = new Dashboard();
let lacksKey = false;
let served = null;
let speechModel;
let seeingModels = [];
let ownModels = [];
const chat = new Chat(settings);
const showModels = startModels(listModels);
const listChats = startHistory({
  open(saved) {
    show("chat");
    chat.open(saved);
  },
  forget: (saved) => chat.forget(saved),
});

// The two kinds of work, each with its models and the one that was last chosen.
const works = {
  chat: { restart: () => chat.restart(), label: "New chat", models: [], chosen: localStorage.getItem("chat model") },
  images: { restart: startImages(), label: "Clear", models: [], chosen: localStorage.getItem("images model") },
};
const work = () => works[document.body.dataset.work];
const focusPrompt = () => document.querySelector(`#${document.body.dataset.work} textarea`).focus();

// The keys are forgotten when the tab closes, and the rest is kept.
for (const field of fields) {
  const storage = field.type === "password" ? sessionStorage : localStorage;
  field.value = storage.getItem(field.name) ?? "";
  field.addEventListener("input", () => {
    if (field.validity.valid) storage.setItem(field.name, field.value.trim());
  });
}

function settings() {
  const given = fields.filter(({ type, value }) => value && type !== "password");
  const entries = given.map(({ name, value, type }) => [name, type === "number" ? Number(value) : value]);
  const model = byId("model").value;
  // Another server may refuse the field.
  if (ownModels.includes(model)) entries.push(["return_progress", true]);
  return { model, ...Object.fromEntries(entries) };
}

function offerImages() {
  byId("attach").dataset.sees = seeingModels.includes(byId("model").value);
}

function show(view) {
  document.body.dataset.view = view;
  if (view in works) document.body.dataset.work = view;
  byId("new-chat").textContent = work().label;
  const { models, chosen } = work();
  const label = new Set(models.map(shortName)).size === models.length ? shortName : String;
  byId("model").replaceChildren(...models.map((name) => element("option", { value: name }, label(name))));
  if (models.includes(chosen)) byId("model").value = chosen;
  offerImages();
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
  const { data } = await get("v1/models");
  works.chat.models = data.filter(({ type }) => !["image", "embedding", "rerank", "speech"].includes(type)).map(({ id }) => id);
  works.images.models = data.filter(({ type }) => type === "image").map(({ id }) => id);
  // Another server's model may see without saying so.
  seeingModels = data.filter(({ input_modalities: kinds }) => kinds?.includes("image") ?? true).map(({ id }) => id);
  ownModels = data.filter(({ owned_by: owner }) => owner === "tandem").map(({ id }) => id);
  showModels(data);
  document.querySelector("nav [data-view=models]").hidden = data.length > 0 && !data.some(({ status }) => status);
  speechModel = data.find(({ type }) => type === "speech")?.id;
  byId("dictate").hidden = !speechModel;
  const offered = Object.keys(works).filter((name) => works[name].models.length > 0);
  const { dataset } = document.body;
  if (offered.length > 0) {
    for (const name in works) document.querySelector(`nav [data-view=${name}]`).hidden = !offered.includes(name);
    document.querySelector("nav [data-view=history]").hidden = !offered.includes("chat");
    if (!offered.includes(dataset.work)) dataset.work = offered[0];
  }
  const leavesView = dataset.view in works && dataset.view !== dataset.work;
  show(data.length === 0 && served === null ? "models" : leavesView ? dataset.work : dataset.view);
  if (leavesView && !dialog.open) focusPrompt();
}

async function refresh() {
  try {
    const stats = await get("tandem/stats");
    dashboard.update(stats);
    const models = JSON.stringify((stats.workers ?? [stats]).map(({ model, status }) => [model, status]));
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
  button.addEventListener("click", () => {
    const { view } = button.dataset;
    show(view);
    if (view === "history") listChats();
    if (view === "models") listModels().catch((error) => notify(error.message));
  });
}
byId("new-chat").addEventListener("click", () => {
  work().restart();
  show(document.body.dataset.work);
  focusPrompt();
});
byId("model").addEventListener("change", (event) => {
  work().chosen = event.target.value;
  localStorage.setItem(`${document.body.dataset.work} model`, event.target.value);
  offerImages();
});
byId("open-settings").addEventListener("click", () => {
  dialog.showModal();
  if (lacksKey) dialog.querySelector("[name=key]").focus();
});
dialog.addEventListener("close", () => {
  lacksKey = false;
});
startDictation(() => speechModel);
poll();

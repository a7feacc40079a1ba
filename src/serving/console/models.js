// The page that downloads, loads, unloads and removes models.

import { button, byId, element } from "./dom.js";
import { load, pull, remove, unload } from "./server.js";

const LOADABLE = ["text", "embedding", "rerank"];

const sizeOf = (bytes) => (bytes < 2 ** 30 ? `${(bytes / 2 ** 20).toFixed(1)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`);

// `changed` lists the models again. Returns a function that shows the entries of /v1/models.
export function startModels(changed) {
  const [form, list, status, bar] = ["pull", "model-list", "model-status", "pull-progress"].map(byId);
  const [name, start, stop] = ["input", ".primary", ".stop"].map((selector) => form.querySelector(selector));
  let download;

  async function attempt(doing, work) {
    status.className = "";
    status.textContent = doing;
    try {
      status.textContent = (await work()) ?? "";
      await changed();
    } catch (error) {
      const stopped = error.name === "AbortError";
      status.className = stopped ? "" : "down";
      status.textContent = stopped ? "Stopped. Download it again to go on from here." : error.message;
      if (error.status === 401) status.append(" Enter it under Settings.");
    }
  }

  function row({ id, type, status: state = "loaded", meta, removable }) {
    const act = (label, doing, work) => button(label, () => attempt(`${doing} ${id}…`, async () => void (await work(id))));
    const facts = [type === "text" ? "" : type, meta?.size && sizeOf(meta.size)].filter(Boolean).map((fact) => `${fact} · `);
    const mood = { loaded: "up", failed: "down" }[state] ?? "";
    return element(
      "li",
      {},
      element("div", { class: "name" }, id, element("small", {}, facts, element("span", { class: mood }, state))),
      state === "loaded" ? act("Unload", "Unloading", unload) : LOADABLE.includes(type) ? act("Load", "Loading", load) : [],
      removable ? act("Remove", "Removing", () => confirm(`Delete the files of ${id}?`) && remove(id)) : [],
    );
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (!stop.hidden) return;
    const model = name.value.trim();
    download = new AbortController();
    bar.removeAttribute("value");
    [start.hidden, stop.hidden, bar.hidden] = [true, false, false];
    await attempt(`Looking for ${model}…`, async () => {
      for await (const { status: step, completed, total } of pull(model, download.signal)) {
        if (!total) continue;
        Object.assign(bar, { max: total, value: completed });
        status.textContent = `${step.replace("pulling ", "")}: ${sizeOf(completed)} of ${sizeOf(total)}`;
      }
      name.value = "";
      return `${model} is ready.`;
    });
    [start.hidden, stop.hidden, bar.hidden] = [false, true, true];
  });
  stop.addEventListener("click", () => download.abort());

  return (models) => {
    // Only a server that finds its own models gives them aliases.
    form.hidden = models.length > 0 && !models.some(({ aliases }) => aliases);
    list.replaceChildren(...models.map(row));
  };
}

// The images, which live only in this page.

import { startComposer } from "./composer.js";
import { byId, element } from "./dom.js";
import { draw } from "./server.js";

const PREVIEWS_FROM_STEPS = 12; // A preview costs about as much as two steps.

// One image as it arrives.
class GeneratedImage {
  #image;
  #bar = element("progress", { "aria-label": "Progress" });
  #footer = element("footer", {}, "Waiting");
  #asked = performance.now();
  #result;
  node;

  constructor(prompt) {
    this.#image = element("img", { alt: prompt, hidden: "" });
    this.node = element("article", { class: "generated", "aria-busy": true }, this.#image, this.#bar, this.#footer);
  }

  add(event) {
    if (event.steps) {
      Object.assign(this.#bar, { max: event.steps + 1, value: event.done });
      this.#footer.textContent = event.done < event.steps ? `Step ${event.done + 1} of ${event.steps}` : "Decoding";
      return;
    }
    const bytes = Uint8Array.from(atob(event.b64_json), (letter) => letter.charCodeAt(0));
    URL.revokeObjectURL(this.#image.src);
    this.#image.src = URL.createObjectURL(new Blob([bytes], { type: `image/${event.output_format}` }));
    this.#image.hidden = false;
    this.#image.decode().then(() => this.node.scrollIntoView({ block: "nearest" }), () => {});
    if (event.type.endsWith(".completed")) this.#result = event;
  }

  end(error) {
    this.#bar.remove();
    this.node.setAttribute("aria-busy", false);
    if (!this.#result) {
      const stopped = error?.name === "AbortError";
      this.#footer.classList.toggle("failed", !stopped);
      this.#footer.textContent = stopped ? "Stopped" : (error?.message ?? "The connection ended early.");
      return;
    }
    const { size, seed } = this.#result;
    const seconds = ((performance.now() - this.#asked) / 1000).toFixed(1);
    const save = element("a", { href: this.#image.src, download: `tandem-${seed}.png` }, "Save");
    this.#footer.replaceChildren(`${size.replace("x", "×")} · seed ${seed} · ${seconds} s · `, save);
  }
}

function optionsOf(form) {
  const given = [...form.querySelectorAll("input")].filter((field) => field.value);
  const valueOf = ({ type, value, files }) => (type === "number" ? Number(value) : (files?.[0] ?? value));
  const options = Object.fromEntries(given.map((field) => [field.name, valueOf(field)]));
  if (!options.image) delete options.strength;
  return { ...options, partial_images: options.num_inference_steps < PREVIEWS_FROM_STEPS ? 0 : 1 };
}

// Returns a function that clears the tab.
export function startImages() {
  const [log, form] = ["gallery", "image-form"].map(byId);
  const { abort } = startComposer(form, async (prompt, signal) => {
    const generated = new GeneratedImage(prompt);
    log.append(element("article", { class: "user" }, prompt), generated.node);
    log.scrollTop = log.scrollHeight;
    try {
      for await (const event of draw({ model: byId("model").value, prompt, ...optionsOf(form) }, signal)) {
        generated.add(event);
      }
      generated.end();
    } catch (error) {
      generated.end(error);
    }
  });
  return () => {
    abort();
    for (const image of log.querySelectorAll("img")) URL.revokeObjectURL(image.src);
    log.replaceChildren();
    form.reset();
  };
}

// The images that go with the next message. They may be chosen, pasted or dropped.

import { byId, element } from "./dom.js";

const TYPES = ["image/png", "image/jpeg", "image/webp", "image/gif"];
const MOST_BYTES = 20 << 20;

export const thumbnail = (file) => element("img", { src: URL.createObjectURL(file), alt: file.name });

export function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve(reader.result));
    reader.addEventListener("error", () => reject(new Error(`${file.name} cannot be read.`)));
    reader.readAsDataURL(file);
  });
}

export class Attachments {
  files = [];
  #list = byId("attachments");
  #button = byId("attach");

  constructor() {
    const chooser = byId("attach-files");
    chooser.accept = TYPES.join();
    this.#button.addEventListener("click", () => chooser.click());
    chooser.addEventListener("change", () => {
      this.add([...chooser.files]);
      chooser.value = "";
    });
    const take = (event, { files }) => {
      if (files.length === 0) return;
      event.preventDefault();
      this.add([...files]);
    };
    // Office programs copy a picture of the text along with the text.
    byId("prompt").addEventListener("paste", (event) => {
      const { types } = event.clipboardData;
      if (!types.includes("text/plain") || !types.includes("text/html")) take(event, event.clipboardData);
    });
    byId("chat").addEventListener("drop", (event) => take(event, event.dataTransfer));
    byId("chat").addEventListener("dragover", (event) => {
      if (event.dataTransfer.types.includes("Files")) event.preventDefault();
    });
  }

  add(files) {
    const fault = (file) => {
      if (this.#button.hidden) return "This model reads only text.";
      if (!TYPES.includes(file.type)) return `${file.name} is not a PNG, a JPEG, a WebP or a GIF.`;
      return file.size > MOST_BYTES ? `${file.name} is larger than 20 MiB.` : "";
    };
    byId("chat-status").textContent = files.map(fault).find(Boolean) ?? "";
    this.#set([...this.files, ...files.filter((file) => !fault(file))]);
  }

  take() {
    const { files } = this;
    this.#set([]);
    return files;
  }

  #set(files) {
    for (const image of this.#list.querySelectorAll("img")) URL.revokeObjectURL(image.src);
    this.files = files;
    const item = (file) => {
      const button = element("button", { type: "button", "aria-label": `Remove ${file.name}` }, thumbnail(file));
      button.addEventListener("click", () => this.#set(files.filter((other) => other !== file)));
      return button;
    };
    this.#list.replaceChildren(...files.map(item));
  }
}

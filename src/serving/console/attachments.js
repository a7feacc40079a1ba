// The images and text files that go with the next message. They may be chosen, pasted or dropped.

import { button, byId, element } from "./dom.js";

const TYPES = ["image/png", "image/jpeg", "image/webp", "image/gif"];
const MOST_IMAGE_BYTES = 20 << 20;
const MOST_TEXT_BYTES = 1 << 20;

export const thumbnail = (file) => element("img", { src: URL.createObjectURL(file), alt: file.name });
export const documentChip = ({ name }) => element("span", { class: "document" }, name);

export function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve(reader.result));
    reader.addEventListener("error", () => reject(new Error(`${file.name} cannot be read.`)));
    reader.readAsDataURL(file);
  });
}

async function readDocument(file) {
  if (file.size > MOST_TEXT_BYTES) throw new Error(`${file.name} is larger than 1 MiB. Attach a part of it.`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2)] ?? "utf-8";
  const text = new TextDecoder(encoding).decode(bytes);
  if (/[\0\ufffd]/.test(text) || text.startsWith("%PDF-")) {
    throw new Error(`${file.name} is neither an image nor text in UTF-8. Save it as one.`);
  }
  return { name: file.name, text: text.replaceAll("\r\n", "\n") };
}

export class Attachments {
  #images = [];
  #documents = [];
  #list = byId("attachments");
  #button = byId("attach");

  constructor() {
    const chooser = byId("attach-files");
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

  get isEmpty() {
    return this.#images.length + this.#documents.length === 0;
  }

  async add(files) {
    byId("chat-status").textContent = "";
    for (const file of files) {
      try {
        const isImage = file.type.startsWith("image/") && file.type !== "image/svg+xml";
        this.put(isImage ? { images: [this.#checked(file)] } : { documents: [await readDocument(file)] });
      } catch (error) {
        byId("chat-status").textContent ||= error.message;
      }
    }
  }

  put({ images = [], documents = [] }) {
    this.#set([...this.#images, ...images], [...this.#documents, ...documents]);
  }

  take() {
    const taken = { images: this.#images, documents: this.#documents };
    this.#set([], []);
    return taken;
  }

  #checked(image) {
    if (this.#button.dataset.sees !== "true") throw new Error("This model reads only text.");
    if (!TYPES.includes(image.type)) throw new Error(`${image.name} is not a PNG, a JPEG, a WebP or a GIF.`);
    if (image.size > MOST_IMAGE_BYTES) throw new Error(`${image.name} is larger than 20 MiB.`);
    return image;
  }

  #set(images, documents) {
    for (const image of this.#list.querySelectorAll("img")) URL.revokeObjectURL(image.src);
    [this.#images, this.#documents] = [images, documents];
    const item = (file, face) => {
      const without = (files) => files.filter((other) => other !== file);
      const node = button(face(file), () => this.#set(without(images), without(documents)));
      node.ariaLabel = `Remove ${file.name}`;
      return node;
    };
    this.#list.replaceChildren(...images.map((file) => item(file, thumbnail)), ...documents.map((file) => item(file, documentChip)));
  }
}

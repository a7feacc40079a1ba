// The conversation, which lives only in this page.

import { Attachments, dataUrl, thumbnail } from "./attachments.js";
import { startComposer } from "./composer.js";
import { byId, element } from "./dom.js";
import { markdown } from "./markdown.js";
import { chat } from "./server.js";

// One answer as it arrives. It is drawn at most once a frame.
class Answer {
  text = "";
  reasoning = "";
  #thoughts = element("div");
  #details = element("details", { hidden: "" }, element("summary", {}, "Reasoning"), this.#thoughts);
  #body = element("div", { class: "answer" });
  #footer = element("footer");
  #frame = 0;
  #asked = performance.now();
  #first;
  #usage;
  #finish;
  node = element("article", { class: "assistant", "aria-busy": true }, this.#details, this.#body, this.#footer);

  add({ choices: [choice] = [], usage }) {
    this.text += choice?.delta.content ?? "";
    this.reasoning += choice?.delta.reasoning_content ?? choice?.delta.reasoning ?? "";
    this.#finish = choice?.finish_reason ?? this.#finish;
    this.#usage = usage ?? this.#usage;
    this.#first ??= performance.now();
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  end(error) {
    cancelAnimationFrame(this.#frame);
    const stopped = error?.name === "AbortError";
    this.#footer.classList.toggle("failed", Boolean(error) && !stopped);
    this.#draw(stopped ? "Stopped" : (error?.message ?? this.#summary()));
    this.node.setAttribute("aria-busy", false);
  }

  #summary() {
    const parts = [`first token in ${Math.round(this.#first - this.#asked)} ms`];
    const tokens = this.#usage?.completion_tokens;
    if (tokens > 1) {
      const speed = (1000 * (tokens - 1)) / Math.max(performance.now() - this.#first, 1);
      parts.unshift(`${tokens} tokens`, `${speed.toFixed(1)} tokens/s`);
    }
    if (this.#finish === "length") parts.push("cut off at the limit");
    return parts.join(" · ");
  }

  // The view follows the answer, unless the reader has scrolled up.
  #draw(footer = "") {
    const log = this.node.parentElement;
    const follows = log && log.scrollHeight - log.scrollTop - log.clientHeight < 60;
    this.#frame = 0;
    this.#details.hidden = !this.reasoning;
    this.#thoughts.textContent = this.reasoning;
    this.#body.replaceChildren(...markdown(this.text));
    this.#footer.textContent = footer;
    if (follows) log.scrollTop = log.scrollHeight;
  }
}

// `settings` gives the system message, and the other fields of a request. Returns a function that
// starts a new chat.
export function startChat(settings) {
  const [log, prompt] = ["messages", "prompt"].map(byId);
  let turns = [];
  const attachments = new Attachments();

  async function ask(text, signal) {
    const own = turns;
    const files = attachments.take();
    const question = { role: "user", content: text };
    const { system, ...fields } = settings();
    const messages = [...(system ? [{ role: "system", content: system }] : []), ...own, question];
    const answer = new Answer();
    prompt.value = "";
    const pictures = files.length > 0 ? element("div", { class: "pictures" }, files.map(thumbnail)) : [];
    log.append(element("article", { class: "user" }, pictures, text), answer.node);
    log.scrollTop = log.scrollHeight;
    try {
      const images = (await Promise.all(files.map(dataUrl))).map((url) => ({ type: "image_url", image_url: { url } }));
      if (images.length > 0) question.content = [...images, { type: "text", text }];
      for await (const chunk of chat({ ...fields, messages }, signal)) answer.add(chunk);
      answer.end();
    } catch (error) {
      answer.end(error);
      // A message that got no answer can be sent again.
      if (!answer.text && own === turns) {
        prompt.value ||= text;
        attachments.add(files);
      }
    }
    if (answer.text) own.push(question, { role: "assistant", content: answer.text });
  }

  const abort = startComposer(byId("composer"), ask, () => attachments.files.length === 0);
  return () => {
    abort();
    turns = [];
    attachments.take();
    for (const image of log.querySelectorAll(".pictures img")) URL.revokeObjectURL(image.src);
    log.replaceChildren();
  };
}

// One answer, saved or as it arrives. It is drawn at most once a frame.

import { element } from "./dom.js";
import { markdown } from "./markdown.js";

export class Answer {
  text = "";
  reasoning = "";
  note = "";
  finish;
  #thoughts = element("div");
  #details = element("details", { hidden: "" }, element("summary", {}, "Reasoning"), this.#thoughts);
  #bar = element("progress", { hidden: "", "aria-label": "Reading the prompt" });
  #body = element("div", { class: "answer" });
  #footer = element("footer");
  #frame = 0;
  #asked = performance.now();
  #first;
  #usage;
  node = element("article", { class: "assistant", "aria-busy": true }, this.#details, this.#bar, this.#body, this.#footer);

  static of({ text, reasoning, note }) {
    const answer = Object.assign(new Answer(), { text, reasoning, note });
    answer.#settle();
    return answer;
  }

  get isEmpty() {
    return !this.text && !this.reasoning;
  }

  get turn() {
    return { role: "assistant", text: this.text, reasoning: this.reasoning, note: this.note || "Unfinished" };
  }

  add({ choices: [choice] = [], usage, prompt_progress: progress }) {
    this.#bar.hidden = !progress;
    if (progress) {
      Object.assign(this.#bar, { max: progress.total, value: progress.processed });
      const count = (tokens) => tokens.toLocaleString("en");
      this.#draw(`Reading the prompt: ${count(progress.processed)} of ${count(progress.total)} tokens`);
      return;
    }
    this.text += choice?.delta.content ?? "";
    this.reasoning += choice?.delta.reasoning_content ?? choice?.delta.reasoning ?? "";
    this.finish = choice?.finish_reason ?? this.finish;
    this.#usage = usage ?? this.#usage;
    this.#first ??= performance.now();
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  end(error) {
    const stopped = error?.name === "AbortError";
    this.#footer.classList.toggle("failed", Boolean(error) && !stopped);
    this.note = stopped ? "Stopped" : (error?.message ?? this.#summary());
    this.#settle();
  }

  #settle() {
    cancelAnimationFrame(this.#frame);
    this.#bar.remove();
    this.#draw(this.note);
    this.node.setAttribute("aria-busy", false);
  }

  #summary() {
    const parts = [`first token in ${Math.round(this.#first - this.#asked)} ms`];
    const tokens = this.#usage?.completion_tokens;
    if (tokens > 1) {
      const speed = (1000 * (tokens - 1)) / Math.max(performance.now() - this.#first, 1);
      parts.unshift(`${tokens} tokens`, `${speed.toFixed(1)} tokens/s`);
    }
    if (this.finish === "length") parts.push("cut off at the limit");
    return parts.join(" · ");
  }

  #draw(footer = "") {
    this.#frame = 0;
    this.following(() => {
      this.#details.hidden = !this.reasoning;
      this.#thoughts.textContent = this.reasoning;
      this.#body.replaceChildren(...markdown(this.text));
      this.#footer.textContent = footer;
    });
  }

  // The view follows a change to the answer, unless the reader has scrolled up.
  following(change) {
    const log = this.node.parentElement;
    const follows = log && log.scrollHeight - log.scrollTop - log.clientHeight < 60;
    change();
    if (follows) log.scrollTop = log.scrollHeight;
  }
}

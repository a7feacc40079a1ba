// The conversation that is open.

import { Answer } from "./answer.js";
import { Attachments, dataUrl, documentChip, thumbnail } from "./attachments.js";
import { startComposer } from "./composer.js";
import { button, byId, copyButton, element } from "./dom.js";
import { loadChat, newChat, saveChat, textOf } from "./saved_chats.js";
import { chat as complete } from "./server.js";

const SAVE_MILLISECONDS = 1000;

async function messageOf(turn) {
  const text = textOf(turn);
  const urls = await Promise.all((turn.images ?? []).map(dataUrl));
  const images = urls.map((url) => ({ type: "image_url", image_url: { url } }));
  return { role: turn.role, content: images.length > 0 ? [...images, { type: "text", text }] : text };
}

function questionNode({ text, images, documents }) {
  const attached = [...images.map(thumbnail), ...documents.map(documentChip)];
  return element("article", { class: "user" }, attached.length > 0 ? element("div", { class: "pictures" }, attached) : [], text);
}

const actions = (side, ...buttons) => element("div", { class: `actions ${side}` }, buttons);

export class Chat {
  #log = byId("messages");
  #prompt = byId("prompt");
  #attachments = new Attachments();
  #chat = newChat();
  #settings;
  #composer;

  // `settings` gives the system message, and the other fields of a request.
  constructor(settings) {
    this.#settings = settings;
    const send = (text, signal) => {
      this.#prompt.value = "";
      return this.#ask(this.#chat.turns.length, { role: "user", text, ...this.#attachments.take() }, signal);
    };
    this.#composer = startComposer(byId("composer"), send, () => this.#attachments.isEmpty);
    this.#prompt.value ||= sessionStorage.getItem("unanswered") ?? "";
    this.#prompt.addEventListener("input", () => sessionStorage.setItem("unanswered", this.#prompt.value));
    const blank = this.#chat;
    loadChat(sessionStorage.getItem("chat") ?? "").then((chat) => chat && this.#chat === blank && this.open(chat), () => {});
  }

  open(chat = newChat()) {
    this.#composer.abort();
    this.#chat = chat;
    sessionStorage.setItem("chat", chat.id);
    this.#draw(chat.turns);
  }

  restart() {
    this.#attachments.take();
    this.open();
  }

  forget({ id }) {
    if (id !== this.#chat.id) return;
    this.#chat.isDeleted = true;
    this.open();
  }

  #draw(turns, ...more) {
    for (const image of this.#log.querySelectorAll(".pictures img")) URL.revokeObjectURL(image.src);
    const nodes = turns.flatMap((turn, index) => [
      ...(index > 0 && index === this.#chat.start ? [element("p", { class: "forgotten" }, "The model no longer sees what is above.")] : []),
      ...this.#turnNodes(turn, index),
    ]);
    this.#log.replaceChildren(...nodes, ...more);
    this.#log.scrollTop = this.#log.scrollHeight;
  }

  #turnNodes(turn, index) {
    if (turn.role === "assistant") return [Answer.of(turn).node, this.#answerActions(turn, index)];
    const node = questionNode(turn);
    return [node, this.#questionActions(turn, index, node)];
  }

  #questionActions(turn, index, node) {
    const edit = () => {
      const box = element("textarea", { "aria-label": "Edited message" }, turn.text);
      const resend = () => box.value.trim() && this.#askAgain(index, { ...turn, text: box.value });
      const editor = element("div", { class: "editor" }, box);
      editor.append(actions("own", button("Cancel", () => editor.replaceWith(node, row)), button("Send", resend)));
      row.remove();
      node.replaceWith(editor);
      box.focus();
    };
    const row = actions("own", copyButton(turn.text), button("Edit", edit));
    return row;
  }

  #answerActions(turn, index) {
    const regenerate = () => this.#askAgain(index - 1, this.#chat.turns[index - 1]);
    return actions("", copyButton(turn.text), button("Regenerate", regenerate));
  }

  #askAgain(index, question, start) {
    this.#composer.run((signal) => this.#ask(index, question, signal, start));
  }

  // Answers `question` in place of the turns from `index` on. The model sees those from `start` on.
  async #ask(index, question, signal, start = Math.min(this.#chat.start, index)) {
    // Later turns stay in the history, as a chat of their own.
    const original = this.#chat;
    let chat = index + 2 < original.turns.length ? newChat() : original;
    const before = original.turns.slice(0, index);
    const isNew = index === original.turns.length;
    // An old answer gives way only to a whole one.
    const replaces = !isNew && chat === original;
    const answer = new Answer();
    const asked = questionNode(question);
    const keep = () => {
      if (original.isDeleted) return;
      Object.assign(chat, { start, turns: [...before, question, answer.turn] });
      if (this.#chat === original) this.#chat = chat;
      this.#save(chat);
    };
    this.#draw(before, asked, answer.node);
    let failure;
    try {
      const { system, ...fields } = this.#settings();
      const turns = await Promise.all([...before.slice(start), question].map(messageOf));
      const messages = [...(system ? [{ role: "system", content: system }] : []), ...turns];
      let saved = -Infinity;
      for await (const chunk of complete({ ...fields, messages }, signal)) {
        answer.add(chunk);
        if (replaces || answer.isEmpty || performance.now() - saved < SAVE_MILLISECONDS) continue;
        saved = performance.now();
        keep();
      }
    } catch (error) {
      failure = error;
    }
    answer.end(failure);
    if (replaces && failure) chat = newChat();
    if (!answer.isEmpty) keep();
    if (this.#chat !== chat && this.#chat !== original) return;

    if (!answer.isEmpty && start > 0) {
      this.#draw(chat.turns);
    } else if (!answer.isEmpty) {
      answer.following(() => {
        asked.after(this.#questionActions(question, index, asked));
        answer.node.after(this.#answerActions(answer.turn, index + 1));
      });
    } else {
      // A message that got no answer can be sent again.
      if (!isNew) this.#draw(original.turns, answer.node);
      if (question !== original.turns[index]) this.#prompt.value ||= question.text;
      if (isNew) this.#attachments.put(question);
    }
    const isFull = failure?.code === "context_length_exceeded" || (answer.finish === "length" && !this.#settings().max_tokens);
    if (isFull && index > start) this.#offerRoom(index, question, start);
  }

  // Half of the turns go at once, so that the next few find their prefix in the cache.
  #offerRoom(index, question, start) {
    const retry = () => {
      if (this.#prompt.value === question.text) {
        this.#prompt.value = "";
        this.#attachments.take();
      }
      this.#askAgain(index, question, start + 2 * Math.ceil((index - start) / 4));
    };
    this.#log.append(element("p", { class: "full" }, "The context is full. ", button("Leave out the oldest messages and try again", retry)));
    this.#log.scrollTop = this.#log.scrollHeight;
  }

  async #save(chat) {
    try {
      await saveChat(chat);
      if (this.#chat !== chat) return;
      sessionStorage.setItem("chat", chat.id);
      sessionStorage.setItem("unanswered", this.#prompt.value);
    } catch (error) {
      byId("chat-status").textContent = `This chat could not be saved: ${error?.message}`;
    }
  }
}

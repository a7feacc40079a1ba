// The list of saved chats, to search, open, export and delete.

import { dataUrl } from "./attachments.js";
import { button, byId, element } from "./dom.js";
import { allChats, removeChat, textOf, titleOf } from "./saved_chats.js";

const EXPORT_VERSION = 1;

function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function asMarkdown({ turns }) {
  const section = (turn) => {
    const images = (turn.images ?? []).map(({ name }) => `(image: ${name})`);
    return [`## ${turn.role === "user" ? "You" : "Assistant"}`, ...images, textOf(turn)].join("\n\n");
  };
  return `${turns.map(section).join("\n\n")}\n`;
}

async function asJson(chats) {
  const message = async (turn) => ({
    role: turn.role,
    content: textOf(turn),
    reasoning: turn.reasoning || undefined,
    images: turn.images?.length ? await Promise.all(turn.images.map(dataUrl)) : undefined,
  });
  const entry = async (chat) => ({
    title: titleOf(chat),
    updated: new Date(chat.updated),
    messages: await Promise.all(chat.turns.map(message)),
  });
  return JSON.stringify({ version: EXPORT_VERSION, chats: await Promise.all(chats.map(entry)) }, null, 2);
}

// `open` and `forget` get a chat. Returns a function that reads the list again.
export function startHistory({ open, forget }) {
  const [search, list, exportAll] = ["search", "chat-list", "export-all"].map(byId);
  let chats = [];

  function row(chat) {
    const title = titleOf(chat);
    const when = new Date(chat.updated).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
    const opener = button([title, element("small", {}, `${when} · ${chat.turns.length} messages`)], () => open(chat));
    opener.className = "name";
    const remove = async () => {
      if (!confirm(`Delete the chat “${title}”?`)) return;
      forget(chat);
      await removeChat(chat.id);
      await refresh();
    };
    const save = () => download(`${title.slice(0, 40)}.md`, "text/markdown", asMarkdown(chat));
    return element("li", {}, opener, button("Export", save), button("Delete", remove));
  }

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = chats.filter(({ turns }) => {
      const text = words.length > 0 ? turns.map(textOf).join("\n").toLowerCase() : "";
      return words.every((word) => text.includes(word));
    });
    list.dataset.empty = chats.length > 0 ? "No chat has those words." : "Your chats are kept here, in this browser.";
    list.replaceChildren(...matches.map(row));
    exportAll.disabled = chats.length === 0;
  }

  async function refresh() {
    try {
      chats = await allChats();
      draw();
    } catch (error) {
      list.dataset.empty = `This browser keeps no chats: ${error.message}`;
    }
  }

  search.addEventListener("input", draw);
  exportAll.addEventListener("click", async () => download("tandem-chats.json", "application/json", await asJson(chats)));
  return refresh;
}

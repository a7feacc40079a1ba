// Chats, as this browser keeps them. The server never stores them.

const VERSION = 1;

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.addEventListener("success", () => resolve(request.result));
    request.addEventListener("error", () => reject(request.error));
  });

let opened;

async function transact(mode, work) {
  if (!opened) {
    const request = indexedDB.open("tandem", VERSION);
    request.addEventListener("upgradeneeded", () => request.result.createObjectStore("chats", { keyPath: "id" }));
    opened = settled(request);
  }
  const transaction = (await opened).transaction("chats", mode);
  const ended = new Promise((resolve, reject) => {
    transaction.addEventListener("complete", resolve);
    transaction.addEventListener("abort", () => reject(transaction.error));
  });
  return (await Promise.all([work(transaction.objectStore("chats")), ended]))[0];
}

const newId = () => crypto.getRandomValues(new Uint32Array(3)).join("-");

// A turn has `role` and `text`. A user's also has `images` and `documents`, and an answer has
// `reasoning` and `note`. The model is sent the turns from `start` on.
export const newChat = () => ({ id: newId(), updated: 0, start: 0, turns: [] });

export const loadChat = (id) => transact("readonly", (chats) => settled(chats.get(id)));
export const removeChat = (id) => transact("readwrite", (chats) => settled(chats.delete(id)));

export async function allChats() {
  return (await transact("readonly", (chats) => settled(chats.getAll()))).sort((a, b) => b.updated - a.updated);
}

// If another tab has changed the chat since, both versions are kept.
export function saveChat(chat) {
  return transact("readwrite", async (chats) => {
    const stored = await settled(chats.get(chat.id));
    if (stored && stored.updated > chat.updated) chat.id = newId();
    chat.updated = Math.max(Date.now(), chat.updated + 1);
    chats.put(chat);
  });
}

export function titleOf({ turns: [first] }) {
  const words = first.text.trim() || (first.documents[0] ?? first.images[0]).name;
  return [...words.split("\n")[0]].slice(0, 80).join("");
}

// Returns a user's turn as the model reads it. A fence is longer than any in its document.
export function textOf({ text, documents = [] }) {
  const fenced = documents.map(({ name, text: content }) => {
    const longest = (content.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
    const fence = "`".repeat(longest + 1);
    return `${name}:\n${fence}\n${content.replace(/\n$/, "")}\n${fence}`;
  });
  return [...fenced, text].filter(Boolean).join("\n\n");
}

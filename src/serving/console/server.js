// Requests to the server that served this page.

export class ServerError extends Error {
  constructor(message, status, code) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

async function request(path, options = {}, key = sessionStorage.getItem("key")) {
  const headers = options.body instanceof FormData ? {} : { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new ServerError("The server cannot be reached.", 0);
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  // Ollama's routes give the message alone.
  const message = body.error?.message ?? body.error ?? `The server answered ${response.status}.`;
  throw new ServerError(message, response.status, body.error?.code);
}

export async function get(path) {
  return (await request(path)).json();
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let part; !(part = await reader.read()).done; ) {
    const lines = (unread + part.value).split("\n");
    unread = lines.pop();
    yield* lines;
  }
}

function eventIn(line) {
  const event = JSON.parse(line.slice("data:".length));
  if (event.error) throw new ServerError(event.error.message, 500, event.error.code);
  return event;
}

// Yields each chunk of a chat completion.
export async function* chat(body, signal) {
  const streamed = { ...body, stream: true, stream_options: { include_usage: true } };
  const response = await request("v1/chat/completions", { method: "POST", body: JSON.stringify(streamed), signal });
  for await (const line of linesOf(response)) {
    if (/^data: ?\[DONE]/.test(line)) return;
    if (line.startsWith("data:")) yield eventIn(line);
  }
  throw new ServerError("The connection ended before the answer did.", 0);
}

// Yields each event of an image's stream, and { done, steps } as it progresses.
export async function* draw(fields, signal) {
  const streamed = { ...fields, stream: true };
  const form = new FormData();
  for (const [name, value] of Object.entries(streamed)) form.append(name, value);
  const [path, body] = fields.image ? ["edits", form] : ["generations", JSON.stringify(streamed)];
  for await (const line of linesOf(await request(`v1/images/${path}`, { method: "POST", body, signal }))) {
    const step = /^: step (\d+)\/(\d+)/.exec(line);
    if (step) yield { done: Number(step[1]), steps: Number(step[2]) };
    if (line.startsWith("data:")) yield eventIn(line);
  }
}

export async function transcribe(model, sound) {
  const body = new FormData();
  body.append("model", model);
  body.append("file", sound, "recording");
  return (await (await request("v1/audio/transcriptions", { method: "POST", body })).json()).text;
}

const adminKey = () => sessionStorage.getItem("admin_key") || sessionStorage.getItem("key");

// Yields { status, completed, total } as a model downloads.
export async function* pull(model, signal) {
  const response = await request("api/pull", { method: "POST", body: JSON.stringify({ model }), signal }, adminKey());
  for await (const line of linesOf(response)) {
    const event = JSON.parse(line);
    if (event.error) throw new ServerError(event.error, 500);
    if (event.status === "success") return;
    yield event;
  }
  throw new ServerError("The connection ended before the download did.", 0);
}

export const remove = (model) => request("api/delete", { method: "DELETE", body: JSON.stringify({ model }) }, adminKey());
export const load = (model) => request("api/generate", { method: "POST", body: JSON.stringify({ model }) });
export const unload = (model) => request("api/generate", { method: "POST", body: JSON.stringify({ model, keep_alive: 0 }) });

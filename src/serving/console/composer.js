// A form with a text box, and buttons to send and to stop. One request runs at a time.

// `ask` gets the text and an AbortSignal. Returns `abort`, which stops the request, and `run`, which
// starts another kind of request unless one is under way.
export function startComposer(form, ask, needsText = () => true) {
  const [prompt, send, stop] = ["textarea", ".primary", ".stop"].map((selector) => form.querySelector(selector));
  let running = null;
  const abort = () => running?.abort();

  function setRunning(controller) {
    running = controller;
    if ([send, stop].includes(document.activeElement)) prompt.focus();
    send.hidden = Boolean(controller);
    stop.hidden = !controller;
  }

  async function run(request) {
    if (running) return;
    setRunning(new AbortController());
    await request(running.signal);
    setRunning(null);
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!needsText() || prompt.value.trim()) run((signal) => ask(prompt.value, signal));
  });
  prompt.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  stop.addEventListener("click", abort);
  document.addEventListener("keydown", (event) => {
    const isShown = form.closest("section").id === document.body.dataset.work;
    if (event.key === "Escape" && isShown && !event.target.closest("dialog")) abort();
  });
  return { abort, run };
}

// The microphone button, which adds what is said to the message.

import { byId } from "./dom.js";
import { transcribe } from "./server.js";

// `model` gives the speech model's name.
export function startDictation(model) {
  const [button, prompt, status] = ["dictate", "prompt", "chat-status"].map(byId);
  let recorder = null;

  async function record() {
    if (!navigator.mediaDevices) throw new Error("A browser offers its microphone only over HTTPS or on localhost.");
    const microphone = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
      throw new Error(`The microphone cannot be used: ${error.message}`);
    });
    const parts = [];
    try {
      recorder = new MediaRecorder(microphone);
      recorder.addEventListener("dataavailable", ({ data }) => parts.push(data));
      recorder.start();
      button.setAttribute("aria-pressed", true);
      status.textContent = "Recording. Press Speak again to finish.";
      await new Promise((resolve) => recorder.addEventListener("stop", resolve));
    } finally {
      recorder = null;
      button.setAttribute("aria-pressed", false);
      for (const track of microphone.getTracks()) track.stop();
    }
    return new Blob(parts);
  }

  let isBusy = false;
  button.addEventListener("click", async () => {
    recorder?.stop();
    if (isBusy) return;
    isBusy = true;
    try {
      const sound = await record();
      status.textContent = "Transcribing…";
      const text = await transcribe(model(), sound);
      prompt.value = [prompt.value, text].filter(Boolean).join(" ");
      status.textContent = text ? "" : "No speech was heard.";
      prompt.focus();
    } catch (error) {
      status.textContent = error.message;
    }
    isBusy = false;
  });
}

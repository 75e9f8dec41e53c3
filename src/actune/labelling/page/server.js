// Talks to the server. A key shows its effect at once, and its request follows in order.

const NO_ROOM = 507;
const LARGEST_KEPT_ALIVE = 60_000; // bytes; a browser refuses more
const MILLISECONDS_BETWEEN_TRIES = 1000;
const GONE = `The server does not answer. Keep this tab open, and run: actune label --port ${location.port}`;

// The server may yet do what was asked, so it is worth asking again.
class Outage extends Error {}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function ask(address, content, signal) {
  const body = content && new Blob([JSON.stringify(content)]);
  const sending = body && { method: "POST", headers: { "Content-Type": "application/json" }, body, keepalive: body.size < LARGEST_KEPT_ALIVE };
  let response, text;
  try {
    response = await fetch(address, { ...sending, signal });
    text = await response.text();
  } catch {
    throw new Outage(GONE);
  }
  const answer = response.headers.get("Content-Type") === "application/json" ? JSON.parse(text) : {};
  if (response.status === NO_ROOM) throw new Outage(`${answer.error} Keep this tab open, and mend that.`);
  if (!response.ok) throw new Error(answer.error ?? `The server failed with status ${response.status}. Its terminal says why.`);
  return answer;
}

// Runs the user's requests one after another. None is lost while the server is gone or its disk is full.
export class Queue {
  waiting = 0;
  begun = 0;
  outage = "";
  #last = Promise.resolve();

  constructor({ onChange, onError, onEmpty }) {
    Object.assign(this, { onChange, onError, onEmpty });
  }

  add(work) {
    this.waiting += 1;
    this.begun += 1;
    this.onChange();
    this.#last = this.#last
      .then(work)
      .catch(this.onError)
      .then(() => {
        this.waiting -= 1;
        this.onChange();
        if (!this.waiting) this.onEmpty();
      });
  }

  async ask(address, content) {
    for (;;) {
      try {
        return await ask(address, content).finally(() => (this.outage = ""));
      } catch (error) {
        if (!(error instanceof Outage)) throw error;
        this.outage = error.message;
        this.onChange();
        await pause(MILLISECONDS_BETWEEN_TRIES);
      }
    }
  }
}

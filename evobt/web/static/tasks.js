// Downloads, searches, validations and refits go on without their screens. An outcome that no screen shows
// stays in the corner until it is dismissed.

import { Offline, get, poll, post } from "./api.js";
import { button, fill, h, link } from "./dom.js";

const followed = new Set();

// The latest that still runs, or whose outcome has not been seen. With `seen`, any that the server has.
export async function findTask(kind, subject, { seen } = {}) {
  const fits = (task) => task.kind === kind && (seen || !task.seen) && (subject == null || task.subject === subject);
  return (await get("tasks")).findLast(fits);
}

// Shows the task while it runs, and gives it once it has ended. Null if the user has left by then.
export async function follow({ id, kind }, show, alive) {
  let task;
  followed.add(id);
  try {
    await poll(async () => {
      task = (await get("tasks")).find((each) => each.id === id);
      if (task?.running) show(task);
      return Boolean(task) && (task.running || document.hidden);
    }, alive, 250);
    if (alive.aborted) return null;
    if (!task) return { error: `evobt was restarted, which ended the ${kind}. Start it again.` };
    await post(`tasks/${id}/seen`);
    return task;
  } finally {
    followed.delete(id);
  }
}

// `connected` is told each time whether the server has answered.
export function watchTasks(connected) {
  let shown = "";
  return poll(async () => {
    const tasks = await get("tasks").catch((error) => {
      connected(false);
      throw error instanceof Offline ? error : new Offline();
    });
    connected(true);
    const ended = tasks.filter(({ id, running, seen }) => !running && !seen && !followed.has(id));
    if (shown === (shown = ended.map(({ id }) => id).join())) return;
    fill(document.getElementById("ended"), ended.map(outcome));
  }, null, 1000);
}

function outcome({ id, kind, subject, screen, error, cancelled, result }) {
  const said = error ? `failed. ${error}` : cancelled ? "was cancelled." : `has ended. ${result.said}`;
  const dismiss = async () => {
    await post(`tasks/${id}/seen`);
    message.remove();
  };
  const message = h(
    `.message.${error ? "error" : "done"}`,
    { role: "status" },
    h("p", `The ${kind} ${kind === "search" ? "" : "of "}${subject} ${said}`),
    // A search's outcome is its result. The others are seen on the screens that they began on.
    result?.screen ? Object.assign(link("Open", ...result.screen), { onclick: dismiss }) : link("Open", ...screen),
    button("×", dismiss, { kind: "quiet", ariaLabel: "Dismiss" }),
  );
  return message;
}

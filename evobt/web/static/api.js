// Calls to the server. Each answers with a result or an error, and with notices.

import { clearErrors, showNotice } from "./messages.js";

async function call(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("evobt does not answer. Start it again with: evobt ui");
  });
  if (!response.ok) throw new Error(`evobt refused the request: ${await response.text()}`);
  return unwrap(await response.json());
}

export function unwrap({ result, error, notices = [] }) {
  notices.forEach(showNotice);
  if (error) throw new Error(error);
  return result;
}

export function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return call(given.length ? `${path}?${new URLSearchParams(given)}` : path);
}

// The body is JSON, or a file as it is.
export function post(path, body = {}) {
  clearErrors();
  if (body instanceof Blob) return call(path, { method: "POST", body });
  const headers = { "Content-Type": "application/json" };
  return call(path, { method: "POST", headers, body: JSON.stringify(body) });
}

// Calls `check` again and again, until it returns false or the user leaves the screen.
export async function poll(check, alive, milliseconds = 400) {
  while (!alive.aborted && (await check()) !== false) {
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
  }
}

// Shows the latest task of a kind while it runs, and gives its result.
export async function follow(kind, show, alive) {
  let task;
  await poll(async () => {
    task = await get(`tasks/${kind}`);
    if (task) show(task);
    return Boolean(task?.running);
  }, alive);
  return task && !task.running ? unwrap(task) : null;
}

// Calls to the server. Each answers with a result or an error, and with notices.

import { showNotice } from "./messages.js";

export class Offline extends Error {
  message = "evobt did not answer. Try again once it is back.";
}

// The whole answer, for a caller that has a place of its own for the error and the notices.
export const ask = async (path, body, query) => (await send(path, body, query)).json().catch(lost);

// As `ask`, where a lost connection is shown in the same place as an error.
export const attempt = (...request) => ask(...request).catch(({ message }) => ({ error: message, notices: [] }));

// With a body, which is JSON or a file as it is, the request is a POST.
export async function send(path, body, query = {}) {
  const json = { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const options = body && { method: "POST", ...(body instanceof Blob ? { body } : json) };
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  const response = await fetch(`api/${path}${given.size ? `?${given}` : ""}`, options).catch(lost);
  if (!response.ok) throw new Error(`evobt refused the request: ${await response.text()}`);
  return response;
}

function lost() {
  throw new Offline();
}

export function unwrap({ result, error, notices = [] }) {
  notices.forEach(showNotice);
  if (error) throw new Error(error);
  return result;
}

export const get = async (path, query) => unwrap(await ask(path, undefined, query));
export const post = async (path, body = {}, query) => unwrap(await ask(path, body, query));

// Calls `check` again and again, until it returns false or the user leaves the screen.
// A lost connection is waited out.
export async function poll(check, alive, milliseconds = 400) {
  const waiting = (error) => {
    if (!(error instanceof Offline)) throw error;
  };
  while (!alive?.aborted && (await check().catch(waiting)) !== false) {
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
  }
}

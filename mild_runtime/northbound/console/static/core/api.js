// Requests to the controller. Addresses are relative, so a proxy may serve it under any path.

import { signOut, token } from "./session.js";

const TIMEOUT_MS = 30_000;

class Problem extends Error {
  constructor(detail, status = 0, suggestion = null) {
    super(detail);
    Object.assign(this, { status, suggestion });
  }
}

export async function request(
  method,
  path,
  { body, headers: more, signal = AbortSignal.timeout(TIMEOUT_MS) } = {},
) {
  const sent = token();
  const headers = {
    Authorization: `Bearer ${sent}`,
    ...more,
    ...(body && { "Content-Type": "application/json" }),
  };
  const options = { method, headers, signal, body: body && JSON.stringify(body), cache: "no-store" };
  const response = await fetch(`api/v1/${path}`, options).catch(() => {
    const doubt = method === "GET" ? "" : " It may still have acted, so look before you try again.";
    throw new Problem(`The controller did not answer.${doubt}`);
  });
  if (response.ok) return response;
  if (response.status === 401 && sent && sent === token()) {
    signOut("The controller does not accept that token. It may have expired or been revoked.");
  }
  const problem = await response.json().catch(() => ({}));
  throw new Problem(
    problem.detail ?? `The answer was ${response.status}.`,
    response.status,
    problem.suggestion,
  );
}

export async function call(method, path, body, headers) {
  const response = await request(method, path, { body, headers });
  return response.status === 204 ? null : response.json();
}

// Who is signed in. The token is kept for every tab, so that a notification's link opens ready to use.

import { redraw } from "./dom.js";

const KEY = "mild.token";
const ROLES = ["viewer", "approver", "admin"];

export const session = { user: null, problem: null };
export const token = () => localStorage.getItem(KEY);
export const may = (role) => ROLES.indexOf(session.user?.role) >= ROLES.indexOf(role);

export function signOut(problem = null) {
  localStorage.removeItem(KEY);
  Object.assign(session, { user: null, problem });
  redraw();
}

export function keepToken(secret) {
  // Anything else could not be sent in a header.
  if (!/^[!-~]+$/.test(secret)) return signOut("That is not a token: a token has no spaces or accents.");
  localStorage.setItem(KEY, secret);
  Object.assign(session, { user: null, problem: null });
  redraw();
}

/** Takes the token out of `#token=SECRET` or `#/page?token=SECRET`, and out of the address bar. */
export function takeTokenFromLink() {
  const found = location.hash.match(/[#?&]token=([^&]*)/);
  if (!found) return false;
  history.replaceState(
    null,
    "",
    location.hash
      .replace(/token=[^&]*&?/g, "")
      .replace(/[?&]$/, "")
      .replace(/^#$/, "#/"),
  );
  keepToken(found[1]);
  return true;
}

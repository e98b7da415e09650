// Before there is a session. The address is left alone, so a link's page follows signing in.

import { h } from "../core/dom.js";
import { capital, sentence } from "../core/format.js";
import { live, reconnect } from "../core/live.js";
import { keepToken, session } from "../core/session.js";
import { field, input } from "../parts/dialog.js";
import { logo } from "../parts/icons.js";
import { loading, notice } from "../parts/widgets.js";

const gate = (key, ...content) =>
  h("main.gate", { key }, h("div.card", logo(), h("h1", "MILD Assurance"), content));

export function signIn() {
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(new FormData(event.target).get("token").trim());
    reconnect();
  };
  const secret = input("token", {
    type: "password",
    required: true,
    autocomplete: "current-password",
    created: (each) => each.focus(),
  });
  document.title = "Sign in · MILD Assurance";
  return gate(
    "sign in",
    h(
      "form",
      { onsubmit },
      field("Token", secret),
      session.problem && h("p.notice.bad", { role: "alert" }, session.problem),
      h("button.primary", "Sign in"),
    ),
    h(
      "p.muted",
      "The first token is in ",
      h("code", "admin.token"),
      " in the controller's state folder. ",
      h("code", "mild token"),
      " makes more.",
    ),
  );
}

export const connecting = () =>
  live.lost
    ? gate("lost", notice("bad", `${capital(sentence(live.lost))} This page keeps trying.`))
    : h("main", { key: "wait" }, loading());

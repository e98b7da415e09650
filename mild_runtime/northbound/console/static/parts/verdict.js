// The operator's word on an incident, which the scorecard and retraining follow.

import { call } from "../core/api.js";
import { read, write } from "../core/data.js";
import { h } from "../core/dom.js";
import { may } from "../core/session.js";
import { ask, field, input, refuse, suggesting } from "./dialog.js";
import { actions, ago, badge, button, card, loading, muted } from "./widgets.js";

const pathOf = ({ id }) => `incidents/${id}/verdict`;

function give(incident, verdict, title, body, causeOf = () => undefined) {
  const commit = (form) =>
    write("PUT", pathOf(incident), { verdict, cause: causeOf(form), comment: form.comment });
  ask({ title, body: [body, field("Comment", input("comment", { maxlength: 2000 }))], verb: "Save", commit });
}

async function correct(incident) {
  const [{ links }, { items }] = await Promise.all([
    call("GET", "topology"),
    call("GET", "intents?limit=10000"),
  ]);
  const names = suggesting(
    "cause",
    [...items, ...links].map((each) => each.name),
    { required: true },
  );
  const causeOf = ({ cause }) => ({
    kind: links.some((each) => each.name === cause) ? "link" : "intent",
    name: cause,
  });
  give(incident, "corrected", "What was the cause?", field("Intent or link", names), causeOf);
}

function question(incident) {
  const confirm = () =>
    give(
      incident,
      "confirmed",
      "Confirm this incident?",
      h("p", "The trouble was real, and its cause is right."),
    );
  const dismiss = () =>
    give(incident, "dismissed", "Dismiss this incident?", h("p", "It counts as a false alarm."));
  return [
    h("p.muted", "Was this right? The scorecard counts your word, and the next model learns from it."),
    may("approver")
      ? actions(
          button("Confirm", confirm),
          button("Wrong cause", () => correct(incident).catch(refuse)),
          button("False alarm", dismiss),
        )
      : muted("Answering takes the role approver."),
  ];
}

function answer(incident, { verdict, cause, comment, by, at }) {
  const withdraw = () =>
    ask({
      title: "Withdraw this review?",
      verb: "Withdraw",
      commit: () => write("DELETE", pathOf(incident)),
    });
  return [
    h("p", badge(verdict), muted(` by ${by}, `, ago(at))),
    cause && h("p", `The cause was ${cause.kind} ${cause.name}.`),
    comment && h("p", comment),
    may("approver") && actions(button("Withdraw", withdraw)),
  ];
}

export function verdictCard(incident) {
  const given = read(pathOf(incident));
  return card(
    "Your review",
    {},
    given === undefined ? loading() : given ? answer(incident, given) : question(incident),
  );
}

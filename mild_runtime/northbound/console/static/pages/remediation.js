// One remediation, with its entries in the audit.

import { list, read } from "../core/data.js";
import { h } from "../core/dom.js";
import { withQuery } from "../core/route.js";
import { activity } from "../parts/activity.js";
import { planCard } from "../parts/plan.js";
import { ago, card, heading, isId, link, loading, notFound } from "../parts/widgets.js";

export function remediation(id) {
  const found = isId(id) ? read(`remediations/${id}`) : null;
  if (!found) return found === null ? notFound("remediation") : loading();
  const origin = found.incident_id
    ? ["For ", link(`incidents/${found.incident_id}`, `incident ${found.incident_id}`)]
    : "Asked for by an operator";
  return [
    heading(`Remediation ${id}`, [origin, ", ", ago(found.created_at)]),
    h(
      "div.columns.uneven",
      planCard(found),
      card("What happened", {}, activity(list(withQuery("audit", { subject: `remediation ${id}` })))),
    ),
  ];
}

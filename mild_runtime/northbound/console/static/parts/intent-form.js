// Declares or changes an intent. Keys that the form does not show are kept as they were.

import { call, request } from "../core/api.js";
import { write } from "../core/data.js";
import { h } from "../core/dom.js";
import { count, sentence } from "../core/format.js";
import { intentPath, to } from "../core/route.js";
import { ask, field, input, refuse, suggesting } from "./dialog.js";
import { muted, notice, rules } from "./widgets.js";

const given = (values) =>
  Object.fromEntries(Object.entries(values).filter(([, value]) => value !== "" && value !== undefined));
const integer = (text) => text && Number(text);

function specOf(form, old) {
  const traffic = given({
    ...old.traffic,
    from: form.from,
    to: form.to,
    tcp_port: integer(form.tcp),
    udp_port: integer(form.udp),
    needs: form.needs,
  });
  const declared = Object.keys(traffic).length ? traffic : "";
  return given({
    ...old,
    objective: form.objective,
    for: integer(form.for),
    priority: integer(form.priority),
    cap: form.cap,
    traffic: declared,
  });
}

function fields(old, config) {
  const kpis = [...config.built_in_kpis, ...config.kpis.map((each) => each.name)];
  const text = (key, value, placeholder) => input(key, { value, placeholder });
  const whole = (key, value, props) => input(key, { type: "number", value, ...props });
  const { from, to: destination, tcp_port, udp_port, needs } = old.traffic ?? {};
  const port = { min: 1, max: 65535 };
  return [
    field(
      "Objective",
      suggesting("objective", kpis, { value: old.objective, placeholder: "path_loss < 1" }),
      "A KPI, a comparison and a limit.",
    ),
    h(
      "div.pairs",
      field("From", text("from", from, "10.0.1.0/24")),
      field("To", text("to", destination, "10.0.0.12")),
      field("TCP port", whole("tcp", tcp_port, port)),
      field("UDP port", whole("udp", udp_port, port)),
      field("Needs", text("needs", needs, "2Mbit/s")),
      field("Cap", text("cap", old.cap, "none")),
      field("Steps in breach that make a failure", whole("for", old.for, { min: 1 })),
      field("Priority", whole("priority", old.priority)),
    ),
  ];
}

function effects({ paths, findings, rules: lines, changes }) {
  return [
    findings.map((each) => notice("warn", `${each.subject}: ${sentence(each.message)}`)),
    paths.length
      ? paths
          .slice(0, 4)
          .map((path) => h("p.routes", muted("Path"), h("span.route.suggested", path.join(" → "))))
      : h("p", "No path is known for it."),
    changes ? rules(`${count(changes, "change")} to the switches`, lines) : h("p", "No rule changes."),
  ];
}

async function open(existing) {
  const [config, stored] = await Promise.all([
    call("GET", "config"),
    existing && request("GET", `${intentPath(existing)}/spec`),
  ]);
  // The ETag keeps this from undoing a change that someone else has made meanwhile.
  const unchanged = stored && { "If-Match": stored.headers.get("ETag").replace(/^W\//, "") };
  const save = async (name, spec) => {
    await (existing
      ? write("PUT", intentPath(name), spec, unchanged)
      : write("POST", "intents", { name, ...spec }));
    location.hash = to(intentPath(name));
  };
  const edit = (typedName, old) => {
    const commit = async (form) => {
      const [name, spec] = [existing ?? form.name, specOf(form, old)];
      const body = effects(await call("POST", `${intentPath(name)}/preview`, spec));
      ask({
        title: "This is what would change",
        body,
        verb: existing ? "Save" : "Create",
        commit: () => save(name, spec),
        back: () => edit(name, spec),
      });
    };
    const body = [
      !existing && field("Name", input("name", { required: true, value: typedName })),
      fields(old, config),
    ];
    ask({ title: existing ? `Change ${existing}` : "New intent", body, verb: "Preview", commit });
  };
  edit("", stored ? await stored.json() : {});
}

export const editIntent = (name) => open(name).catch(refuse);

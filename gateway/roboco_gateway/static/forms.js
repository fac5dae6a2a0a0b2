// Forms call the JSON API, and stay on the page with what was typed until it accepts them.
//
//   data-rpc    the call. Fields are its arguments, and "project.name" is a field of `project`.
//   data-done   what to say afterwards. {task.id} stands for that part of the answer.
//   data-then   where to go afterwards.
//   data-warn   the part of the answer that, if it is not empty, is shown instead, after data-warning.

import { refresh, visit } from "./navigation.js";
import { call } from "./session.js";

const requestIds = new WeakMap();
const touched = new WeakSet();

function valueOf(field) {
  if (field.type === "checkbox" && !("member" in field.dataset)) return field.checked;
  if ("lines" in field.dataset) return field.value.split("\n").filter((line) => line.trim());
  if ("words" in field.dataset) return field.value.split(/[\s,]+/).filter(Boolean);
  if (field.type === "datetime-local" && field.value) return new Date(field.value).toISOString();
  return field.value;
}

// A form with data-changes sends only what was edited, so that it undoes nobody else's edit.
function argumentsOf(form, button) {
  const data = {};
  const paths = [];
  for (const field of form.querySelectorAll("[name]")) {
    const edits = "changes" in form.dataset && field.type !== "hidden";
    if (field.matches("button") ? field !== button : edits && !touched.has(field)) continue;
    if ("member" in field.dataset && !field.checked) continue;
    const [name, owner] = field.name.split(".").reverse();
    const holder = owner ? (data[owner] ??= {}) : data;
    const value = valueOf(field);
    if (edits) paths.push(name);
    if ("member" in field.dataset) (holder[name] ??= []).push(value);
    else if (value !== "" || (edits && field.matches("textarea, [type=text]"))) holder[name] = value;
  }
  if (form.dataset.changes) data[form.dataset.changes] = { paths };
  // The same id until the form is edited, so that sending it again after a timeout does nothing twice.
  if (!requestIds.has(form)) requestIds.set(form, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  return "retry" in form.dataset ? { ...data, request_id: requestIds.get(form) } : data;
}

const partOf = (answer, path) => path.split(".").reduce((part, name) => part?.[name], answer);
const filled = (text, answer) => text.replace(/\{([\w.]+)\}/g, (_, path) => partOf(answer, path));
const element = (tag, textContent, className = "") => Object.assign(document.createElement(tag), { textContent, className });

export function toast(text, kind = "") {
  const note = element("div", text, `toast ${kind}`);
  document.getElementById("toasts").append(note);
  note.onclick = () => note.remove();
  setTimeout(note.onclick, kind ? 15000 : 4000);
}

function showRefusal(form, { guidance, missing = [] }) {
  const place = form.querySelector(".refusal");
  if (!place) return toast([guidance, ...missing].join("\n"), "bad");
  place.replaceChildren(element("p", guidance), ...missing.map((problem) => element("li", problem)));
  place.scrollIntoView({ block: "nearest" });
}

async function submit(form, button) {
  if (form.ariaBusy) return;
  const { rpc, done, then, warn, warning } = form.dataset;
  const data = argumentsOf(form, button);
  form.dataset.edited = "";
  form.ariaBusy = "true";
  let answer;
  try {
    do answer = await call(`/api/v1/${rpc}`, data);
    while (answer.finished === false && form.isConnected);
  } catch (refusal) {
    if (!form.querySelector(".refusal")) delete form.dataset.edited;
    return showRefusal(form, refusal);
  } finally {
    form.ariaBusy = null;
  }
  if (answer.finished === false) return;
  requestIds.delete(form);
  delete form.dataset.edited;
  form.reset();
  for (const field of form.elements) touched.delete(field);
  form.querySelector(".refusal")?.replaceChildren();
  form.closest("dialog")?.close();
  const problems = [warn ? answer[warn] : []].flat().filter(Boolean);
  await (then ? visit(filled(then, answer)) : refresh());
  if (problems.length) toast([warning, ...problems].join("\n"), "bad");
  else if (done) toast(filled(done, answer));
}

function filter(form) {
  const given = [...new FormData(form)].filter(([, value]) => value);
  visit(`${location.pathname}?${new URLSearchParams(given)}`);
}

addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target.dataset.rpc) submit(event.target, event.submitter);
  else filter(event.target);
});

addEventListener("input", ({ target }) => {
  touched.add(target);
  target.form.dataset.edited = "";
  requestIds.delete(target.form);
});

addEventListener("change", ({ target }) => target.matches(".filters select") && filter(target.form));

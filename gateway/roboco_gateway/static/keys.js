// The keyboard. An element with data-key="g b" is clicked by those keys, and j and k walk the data-item elements.

let previous = "";

function step(by) {
  const items = [...document.querySelectorAll("[data-item]")].filter((item) => item.offsetParent);
  const at = items.indexOf(document.activeElement.closest("[data-item]"));
  items[Math.max(0, Math.min(items.length - 1, at + by))]?.focus();
}

// In a composer, completes the @name before the cursor.
function suggest(box) {
  const typed = box.value.slice(0, box.selectionStart).match(/(?:^|\s)@([\w-]*)$/)?.[1].toLowerCase();
  const names = [...box.form.querySelectorAll("[data-mention]")];
  for (const name of names) name.hidden = typed === undefined || !name.dataset.mention.startsWith(typed);
  return names.find((name) => !name.hidden);
}

function mention(name) {
  const box = name.form.querySelector("textarea");
  const start = box.value.lastIndexOf("@", box.selectionStart - 1);
  box.setRangeText(`@${name.dataset.mention} `, start, box.selectionStart, "end");
  box.focus();
  suggest(box);
}

function typing(event, field) {
  const inComposer = field.matches(".composer textarea");
  const name = inComposer && ["Tab", "Enter"].includes(event.key) && !event.shiftKey && suggest(field);
  const sends = event.metaKey || event.ctrlKey || (inComposer && !event.shiftKey && matchMedia("(hover)").matches);
  if (name) mention(name);
  else if (event.key === "Enter" && sends) field.form?.requestSubmit(field.form.querySelector("button.primary"));
  else return event.key === "Escape" && !field.closest("dialog") && field.blur();
  event.preventDefault();
}

addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  if (event.target.matches("input, textarea, select")) return typing(event, event.target);
  if (event.metaKey || event.ctrlKey || event.altKey || document.querySelector("dialog[open]")) return;
  const keys = previous === "g" ? `g ${event.key}` : event.key;
  previous = keys;
  const bound = [...document.querySelectorAll("[data-key]")].find((element) => element.dataset.key === keys);
  if (keys === "j" || keys === "k") step(keys === "j" ? 1 : -1);
  else if (bound?.matches("input, textarea")) bound.focus();
  else if (bound) bound.click();
  else return;
  event.preventDefault();
});

addEventListener("input", ({ target }) => target.matches(".composer textarea") && suggest(target));
addEventListener("click", ({ target }) => target.matches("[data-mention]") && mention(target));

// Going to a page, and fetching the current one again.

import { morph } from "./morph.js";
import { send } from "./session.js";

const scrollOf = new Map();
let newest = 0;
let going;

export const announce = (name) => document.dispatchEvent(new Event(name));
const root = document.documentElement;
const isAtEnd = () => innerHeight + scrollY > root.scrollHeight - 80;

// Runs a change. A page that reads downwards, like a channel, stays at its end if it was there.
export function keepingEnd(change) {
  const stay = document.querySelector("[data-tail]") && isAtEnd();
  change();
  if (stay) scrollTo(0, root.scrollHeight);
}

async function load(url) {
  const response = await send(url).catch(() => null);
  root.classList.toggle("offline", !response);
  if (!response) return null;
  return { url: response.url, page: new DOMParser().parseFromString(await response.text(), "text/html") };
}

// `record` is what becomes of the history: "pushState", "replaceState", or null on going back and forward.
export function visit(url, record = "pushState") {
  return (going = show(url, record));
}

async function show(url, record) {
  const mine = ++newest;
  if (record) scrollOf.set(location.href, scrollY);
  const loaded = await load(url).catch(() => null);
  if (!loaded || mine !== newest) return;
  if (record) history[loaded.url === location.href ? "replaceState" : record](null, "", loaded.url);
  const focused = document.activeElement?.closest("form.filters") && document.activeElement.name;
  document.title = loaded.page.title;
  document.body.replaceWith(loaded.page.body);
  const start = document.querySelector("[data-tail]") ? root.scrollHeight : 0;
  scrollTo(0, record ? start : (scrollOf.get(location.href) ?? start));
  document.querySelector(focused ? `.filters [name=${focused}]` : "[autofocus]:not(dialog *)")?.focus();
  announce("roboco:shown");
}

export async function refresh() {
  // The page that is on its way may be older than the change.
  for (let awaited; awaited !== going; ) await (awaited = going);
  const mine = ++newest;
  const loaded = await load(location.href).catch(() => null);
  if (!loaded || mine !== newest) return;
  // An outage must not take away what is being typed. Only its banner is shown, and the next try follows.
  if (loaded.page.querySelector("[data-refused], [data-outage]") && document.querySelector("[data-rpc][data-edited]")) {
    const banners = loaded.page.getElementById("banners");
    return banners ? morph(document.getElementById("banners"), banners) : root.classList.add("offline");
  }
  document.title = loaded.page.title;
  keepingEnd(() => morph(document.body, loaded.page.body));
  announce("roboco:shown");
}

async function download(link) {
  const response = await send(link.href);
  if (!response.ok) return refresh();
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: link.download }).click();
  URL.revokeObjectURL(href);
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || link.target || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
  const url = new URL(link.getAttribute("href"), location.href);
  if (url.origin !== location.origin || url.hash) return;
  event.preventDefault();
  if (link.download) download(link);
  else visit(url);
});

history.scrollRestoration = "manual";
addEventListener("popstate", () => location.hash || visit(location.href, null));

// Starts the page: logs in by a link or with the stored key, and wires the buttons that are no form.

import { toast } from "./forms.js";
import "./keys.js";
import "./live.js";
import { announce, visit } from "./navigation.js";
import { hasKey, logIn, logOut } from "./session.js";

const root = document.documentElement;
const THEME = "roboco.theme";

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem(THEME, (root.dataset.theme = dark ? "light" : "dark"));
}

addEventListener("click", ({ target }) => {
  const { opens, does } = target.closest("button")?.dataset ?? {};
  if (opens) document.getElementById(opens).showModal();
  else if (does === "close") target.closest("dialog").close();
  else if (does === "switch-theme") switchTheme();
  else if (does === "log-out") logOut().catch((refusal) => toast(refusal.guidance, "bad"));
});

async function enter() {
  const link = new URLSearchParams(location.hash.slice(1));
  if (location.pathname === "/login" && link.has("code")) {
    history.replaceState(null, "", "/login");
    try {
      await logIn(link.get("code"));
    } catch (refusal) {
      if (!hasKey()) return void (document.querySelector(".door p").textContent = refusal.guidance);
    }
    // After the origin, a path such as //example.org is still a path.
    const next = link.get("next") ?? "";
    await visit(location.origin + (next.startsWith("/") ? next : "/"), "replaceState");
  } else if (document.querySelector(".door") && hasKey()) await visit(location.href, "replaceState");
  else {
    if (document.querySelector("[data-tail]")) scrollTo(0, root.scrollHeight);
    announce("roboco:shown");
  }
}

addEventListener("hashchange", () => location.pathname === "/login" && enter());
root.dataset.theme = localStorage.getItem(THEME) ?? "";
await enter();
root.classList.add("entered");

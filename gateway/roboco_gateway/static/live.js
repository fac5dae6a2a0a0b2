// Keeps the page current: it is fetched again on each event of the trail, and a transcript grows as it is written.

import { keepingEnd, refresh } from "./navigation.js";
import { events, send } from "./session.js";

const RETRY = 2000;
const QUIET = 15000;
// A busy company would keep the gateway rendering, so a burst of refreshes is followed by one a second.
const BURST = 6;
const BURST_WINDOW = 4000;

const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
const root = document.documentElement;
const isInside = () => !document.hidden && document.querySelector("main[data-live]");

let stale = false;
let refreshing = false;
let recent = [];

async function changed() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  try {
    while (stale) {
      recent = [...recent.filter((time) => time > Date.now() - BURST_WINDOW), Date.now()];
      if (recent.length > BURST) await pause(1000);
      stale = false;
      await refresh();
    }
  } finally {
    refreshing = false;
  }
}

// Holds one stream open for as long as `wanted` gives the same thing. Hidden tabs hold none: a browser
// has only six connections to a host.
function holding(wanted, read) {
  let held, stop;
  return async () => {
    const subject = wanted();
    if (subject === held) return;
    stop?.abort();
    const { signal } = (stop = new AbortController());
    for (held = subject; subject && !signal.aborted; await pause(RETRY)) {
      if (await read(subject, signal).catch(() => false)) return;
    }
  };
}

const watchTrail = holding(
  () => Boolean(isInside()),
  async (_, signal) => {
    let first = true;
    try {
      for await (const data of events("/api/v1/WatchTrail", signal)) {
        root.dataset.stream = "live";
        // The first answer covers whatever happened while nothing was listening.
        if (first || JSON.parse(data).entries.length) changed();
        first = false;
      }
    } finally {
      if (!signal.aborted) {
        root.dataset.stream = "lost";
        changed();
      }
    }
  },
);

const followTranscript = holding(
  () => isInside() && document.querySelector("[data-follow]"),
  async (list, signal) => {
    const after = list.lastElementChild?.dataset.number ?? 0;
    for await (const html of events(`${list.dataset.follow}?after=${after}`, signal)) {
      keepingEnd(() => list.insertAdjacentHTML("beforeend", html));
    }
    // A stream also ends when its gateway stops.
    return !("running" in list.parentNode.dataset);
  },
);

// An element with data-src gets its content when it comes into view.
const asked = new WeakSet();
const nearby = new IntersectionObserver(
  (sightings) => sightings.filter((sighting) => sighting.isIntersecting).forEach(({ target }) => fill(target)),
  { rootMargin: "400px" },
);

async function fill(place) {
  nearby.unobserve(place);
  const response = await send(place.dataset.src).catch(() => null);
  if (response?.ok) {
    place.innerHTML = await response.text();
    watchPlaces();
  } else {
    const page = new DOMParser().parseFromString((await response?.text()) ?? "", "text/html");
    place.textContent = page.querySelector("[data-refused] p")?.textContent ?? "This could not be loaded.";
    asked.delete(place);
  }
}

function watchPlaces() {
  for (const place of document.querySelectorAll("[data-src]")) {
    if (!asked.has(place)) nearby.observe(place);
    asked.add(place);
  }
}

function keepUp() {
  watchTrail();
  followTranscript();
  watchPlaces();
}

document.addEventListener("roboco:shown", keepUp);
document.addEventListener("visibilitychange", keepUp);

// Ages and health change without an event, and so does the end of an outage.
setInterval(() => isInside() && changed(), QUIET);
setInterval(() => !document.hidden && document.querySelector(".offline, [data-outage]") && changed(), RETRY);

// Requests as the CEO. The cookie opens nothing without the key that this origin keeps.

const KEY = "roboco.key";

export const hasKey = () => localStorage.getItem(KEY) !== null;

export function send(url, { headers, ...options } = {}) {
  return fetch(url, { ...options, headers: { ...headers, "X-RoboCo-Key": localStorage.getItem(KEY) ?? "" } });
}

// Gives the answer, or throws the refusal: {guidance, missing}.
export async function call(url, data, method = "POST") {
  let response, answer;
  try {
    response = await send(url, { method, body: JSON.stringify(data), headers: { "Content-Type": "application/json" } });
    answer = await response.json();
  } catch {
    const cause = response ? `RoboCo answered ${response.status} ${response.statusText}.` : "RoboCo does not answer.";
    throw { guidance: `${cause} What you typed is still here.`, missing: [] };
  }
  if (!response.ok) throw answer;
  return answer;
}

export async function logIn(code) {
  localStorage.setItem(KEY, (await call("/api/sessions", { code })).key);
}

export async function logOut() {
  await call("/api/sessions", {}, "DELETE");
  localStorage.removeItem(KEY);
  location.assign("/");
}

// Server-sent events. EventSource would do, if it could send a header.
export async function* events(url, signal) {
  const response = await send(url, { signal });
  if (!response.ok) throw response;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let chunk, rest = ""; !(chunk = await reader.read()).done; ) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      if (block.startsWith("event: refused")) throw block;
      yield block.split("\n").map((line) => line.replace(/^data: ?/, "")).join("\n");
    }
  }
}

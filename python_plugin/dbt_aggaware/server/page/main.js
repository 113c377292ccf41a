// Talks to the service, and says when to draw.

import { byId } from "./dom.js";
import { showCatalog, showRewrite, showUsage } from "./views.js";

const TYPING_PAUSE_MS = 200;
const REFRESH_MS = 5000;

async function call(path, body) {
  const posted = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(path, posted).catch(() => null);
  if (!response) throw new Error("The service does not answer.");
  if (response.status === 413) throw new Error("That query is too large to send.");
  if (!response.ok) throw new Error((await response.json()).detail);
  return response.json();
}

const troubles = new Map();

/** Shows what the task throws, until it next succeeds. */
const reportingTrouble = (task) => async () => {
  troubles.set(task, await task().catch((error) => error.message));
  const trouble = [...troubles.values()].find(Boolean);
  byId("trouble").textContent = trouble ?? "";
  byId("trouble").hidden = !trouble;
};

let latest = null;
let asked = 0;

const explain = reportingTrouble(async () => {
  const turn = ++asked;
  const query = { sql: byId("sql").value, approximate: byId("approximate").checked };
  let rewrite = null;
  try {
    if (query.sql.trim()) rewrite = await call("explain", query);
  } finally {
    // A slow answer must not replace that of a later query.
    if (turn === asked) showRewrite((latest = rewrite));
  }
});

function tryQuery(sql) {
  byId("sql").value = sql;
  byId("sql").focus();
  explain();
}

let drawnUsage = null;

// The catalog is read only when traffic has moved, as a live one asks the warehouse for freshness.
const refresh = reportingTrouble(async () => {
  const usage = await call("usage");
  if (usage.queries === drawnUsage?.queries) return;
  showUsage(usage, tryQuery);
  showCatalog(await call("catalog"), usage);
  drawnUsage = usage;
});

let typing;
byId("sql").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(explain, TYPING_PAUSE_MS);
});
byId("approximate").addEventListener("change", explain);
byId("copy").addEventListener("click", () => {
  getSelection().selectAllChildren(byId("result").querySelector("pre"));
  navigator.clipboard?.writeText(latest.sql);
});
addEventListener("focus", () => {
  drawnUsage = null;
  refresh();
});
setInterval(() => document.hidden || refresh(), REFRESH_MS);
explain();
refresh();

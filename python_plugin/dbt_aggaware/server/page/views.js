// Draws the service's answers.

import { ago, brief, byId, counted, element, highlighted, percent, prose, whole } from "./dom.js";

export function showRewrite(rewrite) {
  const changed = rewrite && rewrite.rollups.length + rewrite.preaggregated.length > 0;
  byId("copy").hidden = !changed;
  byId("try").dataset.state = !rewrite ? "empty" : changed ? "routed" : "missed";
  byId("verdict").replaceChildren(...(rewrite ? verdict(rewrite) : ["Its rewrite"]));
  const parts = !rewrite ? [] : changed ? [highlighted(rewrite.sql), ...reasons(rewrite)] : whyNot(rewrite);
  byId("result").replaceChildren(...parts);
}

function verdict({ rollups, preaggregated, rows_before, rows_after, approximate, expected_error }) {
  if (!rollups.length) {
    return [preaggregated.length ? `Aggregates ${preaggregated.join(", ")} early` : "Left as it is"];
  }
  const notes = [];
  if (rows_before != null && rows_after != null) {
    notes.push(`${counted(rows_after, "row")} instead of ${whole(rows_before)}`);
  }
  if (approximate) notes.push(expected_error ? `estimate, ±${percent(expected_error)}` : "estimate");
  return [`Reads ${rollups.join(", ")} `, element("span", "quiet", notes.join(" · "))];
}

const reasons = (rewrite) => rewrite.reasons.map((text) => element("p", "reason", ...prose(text)));

function whyNot(rewrite) {
  const misses = rewrite.near_misses.map(({ rollup, reason, advice }) =>
    element(
      "li",
      "",
      element("strong", "", rollup),
      element("p", "", ...prose(reason)),
      advice && element("p", "advice", ...prose(advice)),
    ),
  );
  const repeats = (text) => rewrite.near_misses.some(({ reason }) => text.includes(reason));
  const others = rewrite.reasons.filter((text) => !repeats(text));
  return [...reasons({ reasons: others }), element("ul", "near-misses", ...misses)];
}

export function showCatalog(catalog, usage) {
  const mode = catalog.live ? "live" : `snapshot written ${ago(catalog.written_at)}`;
  byId("mode").textContent = `${catalog.dialect} · ${mode}`;
  const hits = new Map(Object.entries(usage.rollups));
  const trees = catalog.bases.map((base) =>
    element(
      "div",
      "base",
      element("h3", "", base.name, element("span", "quiet", rowCount(base.rows))),
      element("ul", "", ...base.rollups.map((one) => branch(one, base, hits, catalog.live))),
    ),
  );
  const none = prose("None is built yet. `aggaware advise` proposes rollups from a query log.");
  byId("bases").replaceChildren(...(trees.length ? trees : [element("p", "empty", ...none)]));
}

const rowCount = (rows) => (rows == null ? "" : counted(rows, "row"));

function branch(rollup, base, hits, live) {
  const grain = rollup.grain?.map((key) => element("span", "key", key));
  const name = element("strong", "", rollup.name);
  name.title = `${rollup.relation}\nholds ${rollup.measures.join(", ")}`;
  return element(
    "li",
    rollup.problem ? "rollup unused" : "rollup",
    element(
      "div",
      "identity",
      name,
      rollup.joins.length > 0 && element("span", "quiet", ` with ${rollup.joins.join(", ")}`),
      element("div", "grain", ...(grain?.length ? grain : [grain ? "one total" : "row level"])),
    ),
    size(rollup.rows, base.rows),
    element(
      "div",
      "freshness",
      element("span", "state", rollup.problem ? "not used" : live ? "fresh" : "not checked"),
      element("p", "quiet", rollup.built_at && `built ${ago(rollup.built_at)}`),
    ),
    element("div", "hits", counted(hits.get(rollup.name) ?? 0, "hit")),
    rollup.problem && element("p", "problem", ...prose(rollup.problem)),
  );
}

function size(rows, baseRows) {
  if (rows == null || !baseRows) return element("div", "size", rowCount(rows));
  // On a linear scale nearly every rollup would be an empty bar.
  const bar = element("span", "fill");
  bar.style.width = `${Math.min(100, (100 * Math.log1p(rows)) / Math.log1p(baseRows))}%`;
  const track = element("div", "track", bar);
  track.title = "Rows against the base's, on a log scale";
  const share = element("span", "quiet", percent(rows / baseRows));
  return element("div", "size", element("p", "", rowCount(rows), share), track);
}

export function showUsage(usage, tryQuery) {
  byId("since").textContent = `since ${ago(usage.since)}`;
  byId("hit-rate").textContent = usage.queries ? percent(usage.routed / usage.queries) : "–";
  byId("rows-saved").textContent = brief(usage.rows_saved);
  byId("queries").textContent = brief(usage.queries);
  const items = usage.misses.map(({ reason, queries, example }) => {
    const text = element("span", "", ...prose(reason));
    const button = element("button", "", element("span", "count", brief(queries)), text);
    button.disabled = !example;
    button.title = "Try the latest such query";
    button.onclick = () => tryQuery(example);
    return element("li", "", button);
  });
  const none = usage.queries ? "Every query has routed." : "Queries sent to `POST /rewrite` count here.";
  byId("misses").replaceChildren(...(items.length ? items : [element("li", "empty", ...prose(none))]));
}

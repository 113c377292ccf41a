// Draws the service's answers.

import { ago, brief, byId, counted, dated, element, highlighted, percent, prose, whole } from "./dom.js";

export function showRewrite(rewrite) {
  const changed = rewrite && rewrite.rollups.length + rewrite.preaggregated.length > 0;
  byId("copy").hidden = !changed;
  byId("try").dataset.state = !rewrite ? "empty" : changed ? "routed" : "missed";
  byId("verdict").replaceChildren(...(rewrite ? verdict(rewrite) : ["Its rewrite"]));
  byId("result").replaceChildren(...(!rewrite ? [] : changed ? listing(rewrite) : whyNot(rewrite)));
}

// The rewrite opens with a comment that repeats the original, which here stands beside it.
const listing = ({ sql }) => [highlighted(sql.replace(/^\/\* aggaware:[^]*?\*\/\s*/, ""))];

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

function whyNot(rewrite) {
  const alike = Map.groupBy(rewrite.near_misses, ({ reason }) => reason);
  const misses = [...alike].map(([reason, group]) =>
    element(
      "li",
      "",
      element("strong", "", group.map(({ rollup }) => rollup).join(", ")),
      element("p", "", ...prose(reason)),
      group[0].advice && element("p", "advice", ...prose(group[0].advice)),
    ),
  );
  const repeats = (text) => rewrite.near_misses.some(({ reason }) => text.includes(reason));
  const others = rewrite.reasons.filter((text) => !repeats(text));
  const paragraphs = others.map((text) => element("p", "reason", ...prose(text)));
  return [...paragraphs, element("ul", "near-misses", ...misses)];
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
  const bar = element("span", "fill");
  bar.style.width = `${Math.min(100, (100 * rows) / baseRows)}%`;
  const track = element("div", "track", bar);
  track.title = "Its share of the base's rows";
  const share = element("span", "quiet", percent(rows / baseRows));
  return element("div", "size", element("p", "", rowCount(rows), share), track);
}

export function showUsage(usage, tryQuery) {
  byId("since").textContent = `since ${dated(usage.since)}`;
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

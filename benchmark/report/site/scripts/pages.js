// A render function per page. Each takes the state, and the selection that main.js derives from it.

import * as charts from "rulbench/charts";
import {
  formatCount, formatDuration, formatPercent, formatRange, formatSigned,
} from "rulbench/format";
import { computeMean, computeMedian, computeRank, rankMethods } from "rulbench/ranking";
import { createElement, renderTable } from "rulbench/table";

const MIN_PLOTTED_COST = 0.001;
const COST_TITLES = { fit_seconds: "Fit (s)", latency_ms: "Latency (ms)" };

const getElement = (id) => document.getElementById(id);
const findMethod = (items, method) => items.find((item) => item.method === method);
const createColumn = (title, getCell, options) => ({ title, getCell, ...options });
const createSkillCell = (skill) => ({ skill, text: formatPercent(skill) });

const RANK_COLUMN = createColumn("#", (row) => `${row.rank ?? ""}`);
const METHOD_COLUMN = createColumn(
  "Method",
  ({ method, flags }) => ({
    text: method,
    flags,
    link: { page: "method", method: method.split(":")[0] }, // Variants share a page.
  }),
  { isText: true, isRowHeader: true },
);
const TASK_COLUMN = createColumn(
  "Task",
  ({ task }) => ({ text: task.name, flags: task.flags, link: { page: "task", task: task.name } }),
  { isText: true, isRowHeader: true },
);
const COST_COLUMNS = Object.entries(COST_TITLES).map(([cost, title]) =>
  createColumn(title, (row) => formatDuration(row[cost])),
);

export function showNotice(text) {
  getElement("notices").append(createElement("p", {}, text));
}

/** Draw the figure with this `id`, or hide it if it has no `items`. */
function renderFigure(id, items, draw, ...options) {
  const figure = getElement(id);
  figure.hidden = !items.length;
  if (items.length) draw(figure.lastElementChild, items, ...options);
}

/** Reduce each kind of timing in `results` to one number. */
function reduceTimings(results, reduce) {
  const reduceCost = (cost) => [cost, reduce(results.flatMap((result) => result.timings[cost]))];
  return Object.fromEntries(Object.keys(COST_TITLES).map(reduceCost));
}

/** Rank the selected methods across the selected tasks. */
function rankAcrossTasks({ data, rankings, suite, isShown }) {
  const tasks = rankings.map(({ task, rows, baseline }) => {
    const ranked = rows.filter((row) => row.rank && isShown(row));
    const losses = new Map(ranked.map((row) => [row.method, row.loss]));
    return { ...task, losses, baselineLoss: baseline.loss };
  });
  return rankMethods(suite.isRanked ? tasks : [], data.ratioRange).map((entry) => {
    const rankedOn = tasks.filter((task) => task.losses.has(entry.method));
    const results = rankedOn.map((task) => findMethod(task.results, entry.method));
    const timings = reduceTimings(results, computeMedian);
    return { ...entry, ...timings, ...findMethod(suite.methods, entry.method) };
  });
}

/** Rank the selected methods among themselves, on the one selected task. */
function rankOnTask({ rankings: [ranking], isShown }) {
  const rows = ranking?.rows.filter((row) => row.cells && isShown(row)) ?? [];
  const losses = rows.filter((row) => row.rank).map((row) => row.loss);
  return rows.map((row) => {
    const result = findMethod(ranking.task.results, row.method);
    const rank = row.rank && computeRank(row.loss, losses);
    return { ...row, ...reduceTimings([result], computeMean), rank };
  });
}

function renderOverall(state, selection) {
  const { rankings, suite, isShown } = selection;
  const entries = rankAcrossTasks(selection);
  if (!suite.isRanked) showNotice("These tasks enter no ranking across tasks.");
  else if (!entries.length) showNotice("No selected method has a result on a selected task.");
  const formatMissing = (count) => (count ? `${count} of ${rankings.length}` : "0");
  const columns = [
    createColumn("Skill", (entry) => ({ ...createSkillCell(entry.skill), className: "bar" })),
    createColumn("Ranks", (entry) => formatRange(...entry.rankRange)),
    createColumn("Win rate", (entry) => formatPercent(entry.winRate)),
    createColumn("Missing", (entry) => formatMissing(entry.missingCount)),
    ...COST_COLUMNS,
    createColumn("Origin", (entry) => entry.origin, { isText: true }),
  ];
  renderTable("ranking", [RANK_COLUMN, METHOD_COLUMN, ...columns], entries, state);

  const summaryColumns = Object.keys(rankings[0]?.summary ?? {}).map((title, index) =>
    createColumn(title, (ranking) => ranking.summary[title], { isText: index < 2 }),
  );
  renderTable("tasks", [TASK_COLUMN, ...summaryColumns], rankings, state);

  const familyColumns = [...(entries[0]?.familySkills.keys() ?? [])].map((family) =>
    createColumn(family, (entry) => createSkillCell(entry.familySkills.get(family))),
  );
  renderTable("families", [METHOD_COLUMN, ...familyColumns], entries, state);
  getElement("family-section").hidden = familyColumns.length < 2;

  const taskColumns = rankings.map(({ task, rows }) =>
    createColumn(task.name, ({ method }) => {
      const row = findMethod(rows, method);
      if (!row) return "";
      return { text: row.skillText, skill: row.skill, className: row.tiesLeader ? "strong" : "" };
    }),
  );
  const unranked = suite.methods.filter((m) => isShown(m) && !findMethod(entries, m.method));
  renderTable("skills", [METHOD_COLUMN, ...taskColumns], [...entries, ...unranked], state);
}

function renderTask(state, selection) {
  const [ranking] = selection.rankings;
  const rows = rankOnTask(selection);
  if (ranking && !ranking.rows.every(selection.isShown)) {
    showNotice("Ranks are among the selected methods. The summary and tests cover all methods.");
  }
  const columns = (ranking?.columns ?? []).map((title, index) =>
    createColumn(title, (row) => row.cells[index], { isText: title.endsWith("?") }), // A verdict.
  );
  renderTable("results", [RANK_COLUMN, METHOD_COLUMN, ...columns], rows, state);
  const points = rows.filter((row) => row.rank).map((row) => ({
    label: row.method,
    value: row.loss,
    interval: row.interval,
    color: row.tiesLeader ? "first" : "muted",
    tooltip: row.lossText,
  }));
  renderFigure("intervals", points, charts.drawIntervals, ranking?.title, ranking?.baseline.loss);
}

/** Find the comparison of `a` with `b`. Python stores each pair with the higher loss first. */
function findComparison(ranking, a, b) {
  const rows = [ranking.baseline, ...ranking.rows];
  const [indexA, indexB] = [a, b].map((method) => rows.findIndex((row) => row.method === method));
  const findPair = (i, j) => ranking.comparisons.find((pair) => pair[0] === i && pair[1] === j);
  const isReversed = !findPair(indexA, indexB);
  const pair = isReversed ? findPair(indexB, indexA) : findPair(indexA, indexB);
  if (!pair) return [];
  const [, , difference, low, high, p, pTwoSided, countA, countB, verdictIndex] = pair;
  const oriented = isReversed
    ? { difference: -difference, interval: [-high, -low], wins: [countB, countA], lower: "A" }
    : { difference, interval: [low, high], wins: [countA, countB], lower: "B" };
  const winner = verdictIndex === 0 ? oriented.lower : null;
  const losses = { A: rows[indexA], B: rows[indexB] };
  return { ...ranking, ...oriented, losses, p, pTwoSided, verdictIndex, winner };
}

function renderCompare(state, { data, rankings }) {
  const { a, b } = state;
  const rows = rankings.flatMap((ranking) => findComparison(ranking, a, b));
  const omitted = rankings.filter(({ task }) => !rows.some((row) => row.task === task));
  if (a === b) showNotice("Choose two different methods.");
  else if (omitted.length) {
    const names = omitted.map(({ task }) => task.name).join(", ");
    showNotice(`No test on ${names}: it needs both methods’ results, on two independent units.`);
  }
  const countWins = (winner) => rows.filter((row) => row.winner === winner).length;
  const total = formatCount(rows.length, "task");
  getElement("comparison-summary").textContent = rows.length
    ? `${a} (A) is significantly better on ${countWins("A")} of ${total}, ` +
      `and ${b} (B) on ${countWins("B")}.`
    : "";

  const formatInterval = (row) => row.interval.map(formatSigned).join(" to ");
  const createLossColumn = (side) =>
    createColumn(side, ({ losses }) => ({
      text: losses[side].lossText,
      flags: losses[side].flags,
    }));
  const createVerdictCell = ({ winner, verdictIndex }) => ({
    text: data.verdicts[verdictIndex].replace("{}", winner),
    className: winner ? "strong" : "",
  });
  const columns = [
    createColumn("Verdict", createVerdictCell, { isText: true }),
    ...["A", "B"].map(createLossColumn),
    createColumn("A − B", (row) => formatSigned(row.difference)),
    createColumn("95% CI", formatInterval),
    createColumn("p, one-sided", (row) => row.p.toFixed(4)),
    createColumn("p, two-sided", (row) => row.pTwoSided.toFixed(4)),
    createColumn("Groups won (A:B)", (row) => `${row.wins.join(":")} of ${row.groupCount}`),
    createColumn("Metric, view", (row) => row.title, { isText: true }),
  ];
  renderTable("comparison", [TASK_COLUMN, ...columns], rows, state);

  // Relative to the higher loss, every task's difference is between -100% and 100%.
  const toPercent = (value, { A, B }) => (100 * value) / (Math.max(A.loss, B.loss) || 1);
  const points = rows.map((row) => ({
    label: row.task.name,
    value: toPercent(row.difference, row.losses),
    interval: row.interval.map((bound) => toPercent(bound, row.losses)),
    color: { A: "first", B: "second" }[row.winner] ?? "muted",
    tooltip: `${formatSigned(row.difference)} (${formatInterval(row)})`,
  }));
  renderFigure("differences", points, charts.drawIntervals, "A − B (% of higher error)", 0);
}

function renderCost(state, selection) {
  const { scope, cost } = state;
  const toLoss = ({ skill }) => ({ loss: 100 * (1 - skill), lossText: formatPercent(1 - skill) });
  const entries = scope
    ? rankOnTask(selection).filter((row) => row.rank)
    : rankAcrossTasks(selection).map((entry) => ({ ...entry, ...toLoss(entry) }));
  const [ranking] = selection.rankings;
  const lossTitle = scope ? (ranking?.title ?? "") : "Error (% of baseline’s)";
  const dominates = (a, b) =>
    a[cost] <= b[cost] && a.loss <= b.loss && (a[cost] < b[cost] || a.loss < b.loss);
  const rows = entries.map((entry) => ({
    ...entry,
    cost: Math.max(entry[cost], MIN_PLOTTED_COST),
    tooltip: `${entry.lossText}; ${COST_TITLES[cost]}: ${formatDuration(entry[cost])}`,
    isParetoOptimal: Number.isFinite(entry[cost]) && !entries.some((e) => dominates(e, entry)),
  }));
  const columns = [
    createColumn(scope ? lossTitle : "Error", (row) => row.lossText),
    ...COST_COLUMNS,
    createColumn("Pareto front", (row) => (row.isParetoOptimal ? "yes" : ""), { isText: true }),
  ];
  renderTable("costs", [RANK_COLUMN, METHOD_COLUMN, ...columns], rows, state);

  const points = rows.filter((row) => Number.isFinite(row.cost));
  if (!points.length) showNotice("The selection has no ranked method with a timing.");
  const baseline = scope ? ranking?.baseline.loss : 100;
  const titles = [COST_TITLES[cost], lossTitle];
  renderFigure("pareto", points, charts.drawLossAgainstCost, ...titles, baseline);
}

function renderTrajectories(state, { tasks: [task] }) {
  const results = [];
  for (const [method, color] of [[state.a, "first"], [state.b, "second"]]) {
    const result = findMethod(task.results, method);
    const flags = result?.flags.length ? ` (${result.flags.join(", ")})` : "";
    getElement(`legend-${color}`).textContent = method + flags;
    if (result?.trajectories.length) results.push({ ...result, color });
    else showNotice(`${method} has no trajectory on the current data of ${task.name}.`);
  }
  const units = results.length ? task.plottedUnits : [];
  const figures = units.map(({ id }) => {
    const caption = createElement("figcaption", {}, `Unit ${id}`);
    return createElement("figure", {}, caption, createElement("div"));
  });
  getElement("trajectories").replaceChildren(...figures);
  units.forEach(({ life }, index) => {
    const curves = results.map((result) => ({ ...result, ...result.trajectories[index] }));
    charts.drawTrajectories(figures[index].lastChild, curves, life, task);
  });
  const withPredictions = results.filter((result) => result.lastPredictions.length);
  renderFigure("last-predictions", withPredictions, charts.drawLastPredictions, task);
}

export const RENDERERS = {
  overall: renderOverall,
  task: renderTask,
  compare: renderCompare,
  cost: renderCost,
  trajectories: renderTrajectories,
};

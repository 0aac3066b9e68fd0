// The entry point: it renders the page that the URL fragment describes, whenever that changes.

import { removeCharts } from "rulbench/charts";
import { formatCount } from "rulbench/format";
import { RENDERERS, showNotice } from "rulbench/pages";
import { formatLink, loadState, queryAll, saveControl } from "rulbench/state";

const data = JSON.parse(document.getElementById("data").text);

/** Get a task's ranking. An empty view or metric stands for the task's own. */
function getRanking(task, { view, metric }) {
  const ranking = task.rankings[`${view || task.view}/${metric || task.metric}`];
  return ranking ? { ...ranking, task } : null;
}

function selectTasks(state, suite) {
  const name = { task: state.task, trajectories: state.task, cost: state.scope }[state.page];
  if (name) return data.tasks.filter((task) => task.name === name);
  const isSelected = (task) => !state.parameters.has("hide-task", task.name);
  return data.tasks.filter((task) => task.suite === suite.name && isSelected(task));
}

/** Show each element with `data-when` only if the state has one of the values that it lists. */
function updateVisibility(state) {
  for (const element of queryAll("[data-when]")) {
    const conditions = Object.entries(JSON.parse(element.dataset.when));
    element.hidden = !conditions.every(([name, values]) => [values].flat().includes(state[name]));
  }
}

function updateControls(state, tasks) {
  for (const link of queryAll("a[data-link]")) {
    link.href = formatLink(JSON.parse(link.dataset.link));
  }
  for (const link of queryAll("nav a")) {
    link.ariaCurrent = link.dataset.page === state.page ? "page" : null;
  }
  for (const option of queryAll("#view option, #metric option")) {
    const choice = { ...state, [option.parentElement.name]: option.value };
    option.disabled = option.value !== "" && !tasks.some((task) => getRanking(task, choice));
  }
  const counts = queryAll("#filters > :not([hidden])[data-noun]").map((group) => {
    const [all, checked] = ["[name]", "[name]:checked"].map((s) => queryAll(s, group).length);
    return `${checked} of ${formatCount(all, group.dataset.noun)}`;
  });
  document.getElementById("filter-counts").textContent = counts.join(", ");
}

const findHeading = () => queryAll("h2").find((element) => element.checkVisibility());

/** Render, and then keep the reader's position, unless a link led to another page. */
function navigate() {
  const [focused, scrollPosition, oldHeading] = [document.activeElement, scrollY, findHeading()];
  render();
  const heading = findHeading();
  document.title = `${heading.textContent} · rulbench leaderboard`;
  if (!oldHeading) return;
  if (heading === oldHeading || focused.matches("select, nav a")) {
    if (focused.id) document.getElementById(focused.id)?.focus(); // A sort button was replaced.
    scrollTo(0, scrollPosition);
  } else {
    heading.tabIndex = -1;
    heading.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

function render() {
  const state = loadState();
  const suite = data.suites.find(({ name }) => name === state.suite);
  const tasks = selectTasks(state, suite);
  const rankings = tasks.flatMap((task) => getRanking(task, state) ?? []);
  const isOneTask = state.page === "cost" && state.scope !== "";
  const isSimulated = tasks.some((task) => task.flags.includes("simulated"));
  updateVisibility({ ...state, isOneTask, isSimulated, ranking: rankings[0]?.key });
  updateControls(state, tasks);

  document.getElementById("notices").replaceChildren();
  for (const value of state.unknownValues) showNotice(`This site has no ${value}.`);
  const omitted = tasks.filter((task) => !getRanking(task, state)).map((task) => task.name);
  if (omitted.length && document.getElementById("metric").checkVisibility()) {
    showNotice(`This metric and view cannot rank ${omitted.join(", ")}.`);
  }
  removeCharts();
  const isShown = ({ method }) => !state.parameters.has("hide-method", method);
  RENDERERS[state.page]?.(state, { data, suite, tasks, rankings, isShown });
}

addEventListener("hashchange", navigate);
addEventListener("change", (event) => saveControl(event.target));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", navigate);
navigate();

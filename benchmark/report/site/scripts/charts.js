// The charts, which Plotly draws in the colors of the style sheet.

import { createElement } from "rulbench/table";

const LABEL_HEIGHT = 13;
const CHARACTER_WIDTH = 7;

/** Escape text for Plotly, which interprets some HTML tags and entities in every label. */
const escapeText = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const truncateText = (text, max) => (text.length > max ? `${text.slice(0, max)}…` : text);
const getColor = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const createTitle = (text) => ({ text: escapeText(text), standoff: 8 });

function createReferenceLine(axis, value, text) {
  const other = axis === "x" ? "y" : "x";
  const position = { [`${axis}0`]: value, [`${axis}1`]: value, [`${other}0`]: 0, [`${other}1`]: 1 };
  const label = { text, textposition: "end", yanchor: "bottom", font: { size: 11 } };
  const line = { color: getColor("muted"), width: 1, dash: "dash" };
  return { type: "line", ...position, [`${other}ref`]: "paper", line, label, opacity: 1 };
}

function drawChart(element, traces, { xaxis, yaxis, ...layout }) {
  if (!window.Plotly) {
    // Plotly is evaluated on first use, so that a page of tables opens faster.
    document.head.append(createElement("script", {}, document.getElementById("plotly").text));
  }
  const gridcolor = getColor("grid");
  const axis = { gridcolor, zeroline: false, automargin: true, minorloglabels: "complete" };
  const style = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: getColor("text") },
    paper_bgcolor: getColor("surface"),
    plot_bgcolor: getColor("surface"),
    margin: { t: 30, r: 16, b: 48, l: 56 },
    showlegend: false,
    hovermode: "closest",
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A touch must scroll.
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
  };
  element.style.height = `${layout.height}px`;
  Plotly.newPlot(element, traces, { ...style, ...layout }, {
    responsive: true,
    displaylogo: false,
    modeBarButtons: [["resetScale2d", "toImage"]],
    toImageButtonOptions: { format: "svg", filename: "rulbench" },
  });
}

/** Remove every chart, with the listeners that Plotly added to the window for it. */
export function removeCharts() {
  for (const element of document.querySelectorAll(".js-plotly-plot")) Plotly.purge(element);
}

/** Choose a logarithmic axis for positive values that span more than a factor of 30. */
function chooseScale(values) {
  const [min, max] = [Math.min(...values), Math.max(...values)];
  return min > 0 && max > 30 * min ? "log" : "linear";
}

/** Draw a row per point, each with a `label`, `value`, `interval`, `color` and `tooltip`. */
export function drawIntervals(element, points, title, reference) {
  const y = points.map((_, index) => index);
  const lines = points.map(({ interval, color }, index) => ({
    x: interval,
    y: [index, index],
    mode: "lines+markers",
    line: { color: getColor(color), width: 2 },
    marker: { symbol: "line-ns-open", size: 7 },
    hoverinfo: "skip",
  }));
  const markers = {
    x: points.map((point) => point.value),
    y,
    mode: "markers",
    marker: { size: 9, color: points.map((point) => getColor(point.color)) },
    hoverinfo: "text",
    hovertext: points.map((point) => escapeText(`${point.label}: ${point.tooltip}`)),
  };
  const maxLength = Math.floor(element.clientWidth / 3 / CHARACTER_WIDTH);
  const ticktext = points.map((point) => escapeText(truncateText(point.label, maxLength)));
  const type = chooseScale([reference ?? markers.x[0], ...markers.x]);
  drawChart(element, [...lines, markers], {
    height: 100 + 24 * points.length,
    xaxis: { title: createTitle(title), type },
    yaxis: { tickvals: y, ticktext, range: [points.length - 0.5, -0.5], fixedrange: true },
    shapes: reference === null ? [] : [createReferenceLine("x", reference)],
  });
}

/** Draw `points`, each with a `method`, `cost`, `loss`, `tooltip` and `isParetoOptimal`. */
export function drawLossAgainstCost(element, points, xTitle, yTitle, baseline) {
  const height = 560;
  const frontier = points.filter((p) => p.isParetoOptimal).sort((a, b) => a.cost - b.cost);
  const ordered = [...frontier, ...points.filter((point) => !point.isParetoOptimal)];
  const type = chooseScale([baseline ?? points[0].loss, ...points.map((point) => point.loss)]);
  const line = {
    x: frontier.map((point) => point.cost),
    y: frontier.map((point) => point.loss),
    mode: "lines",
    line: { shape: "hv", color: getColor("first"), width: 1.5 },
    hoverinfo: "skip",
  };
  const colors = ordered.map((point) => getColor(point.isParetoOptimal ? "first" : "muted"));
  const markers = {
    x: ordered.map((point) => point.cost),
    y: ordered.map((point) => point.loss),
    mode: "markers+text",
    marker: { size: 9, color: colors },
    textposition: ordered.map(chooseLabelPosition),
    textfont: { size: 11, color: colors },
    cliponaxis: false,
    hoverinfo: "text",
    hovertext: ordered.map((point) => escapeText(`${point.method}: ${point.tooltip}`)),
  };
  const x = scaleToPixels(markers.x.map(Math.log), element.clientWidth - 120);
  const y = scaleToPixels(type === "log" ? markers.y.map(Math.log) : markers.y, height - 130);
  const labels = ordered.map((point) => truncateText(point.method, 24));
  markers.text = dropOverlaps(labels, x, y, markers.textposition).map(escapeText);
  drawChart(element, [line, markers], {
    height,
    xaxis: { title: createTitle(xTitle), type: "log", tickformat: ",~g", nticks: 6 },
    yaxis: { title: createTitle(yTitle), type },
    shapes: baseline === null ? [] : [createReferenceLine("y", baseline, "sensor-free baseline")],
  });
}

/** Label the Pareto front from below, where the chart is empty. Its first point is by the axis. */
function chooseLabelPosition(point, index) {
  if (!point.isParetoOptimal) return "top center";
  return index ? "bottom left" : "bottom right";
}

function scaleToPixels(values, size) {
  const [min, max] = [Math.min(...values), Math.max(...values)];
  return values.map((value) => (size * (value - min)) / (max - min || 1));
}

/** Blank each label that would cover a point or an earlier label. Plotly does not check that. */
function dropOverlaps(labels, x, y, positions) {
  const boxes = x.map((_, i) => ({ x: x[i], y: y[i], width: 6, height: 4 }));
  return labels.map((label, i) => {
    const [width, height] = [CHARACTER_WIDTH * label.length, LABEL_HEIGHT];
    const [vertical, horizontal] = positions[i].split(" ");
    const dx = { left: -width / 2, center: 0, right: width / 2 }[horizontal];
    const box = { x: x[i] + dx, y: y[i] + (vertical === "top" ? height : -height), width, height };
    const overlaps = (other) =>
      2 * Math.abs(box.x - other.x) < width + other.width &&
      2 * Math.abs(box.y - other.y) < height + other.height;
    if (boxes.some(overlaps)) return "";
    boxes.push(box);
    return label;
  });
}

function createTruthTrace(x, y) {
  const line = { color: getColor("text"), width: 1.2, dash: "dash" };
  return { x, y, mode: "lines", line, hoverinfo: "skip" };
}

function createPredictionTrace({ method, color }, x, y, mode) {
  const hovertext = y.map((rul) => escapeText(`${method}: ${rul}`));
  return { x, y, mode, line: { color: getColor(color) }, hoverinfo: "x+text", hovertext };
}

/** Draw one unit's true RUL, and `curves`: each has a `method`, a `color` and a trajectory. */
export function drawTrajectories(element, curves, life, { rulLimit, timeUnit }) {
  const firstAge = curves[0].age[0];
  const firstRul = Math.min(life - firstAge, rulLimit ?? Infinity);
  const maxRul = Math.max(firstRul, ...curves.flatMap((curve) => curve.rul));
  const top = 1.15 * Math.min(maxRul, 4 * firstRul);
  const bands = curves.filter((curve) => !curve.low.includes(null)).map((curve) => ({
    x: [...curve.age, ...curve.age.toReversed()],
    y: [...curve.high.map((high) => high ?? top), ...curve.low.toReversed()], // null is unbounded.
    mode: "none",
    fill: "toself",
    fillcolor: getColor(curve.color),
    opacity: 0.16,
    hoverinfo: "skip",
  }));
  const lines = curves.map((curve) => createPredictionTrace(curve, curve.age, curve.rul, "lines"));
  const truth = createTruthTrace([firstAge, life - firstRul, life], [firstRul, firstRul, 0]);
  drawChart(element, [...bands, ...lines, truth], {
    height: 300,
    hovermode: "x",
    xaxis: { title: createTitle(`Age (${timeUnit})`) },
    yaxis: { title: createTitle(`RUL (${timeUnit})`), range: [0, top] },
  });
}

/** Draw each test unit's last prediction, with the units sorted by true RUL. */
export function drawLastPredictions(element, results, { lastTrueRul, timeUnit }) {
  const order = [...lastTrueRul.keys()].sort((a, b) => lastTrueRul[a] - lastTrueRul[b]);
  const x = order.map((_, index) => index + 1);
  const reorder = (values) => order.map((index) => values[index]);
  const traces = results.map((result) =>
    createPredictionTrace(result, x, reorder(result.lastPredictions), "markers"),
  );
  drawChart(element, [...traces, createTruthTrace(x, reorder(lastTrueRul))], {
    height: 340,
    xaxis: { title: createTitle("Test units, by true RUL") },
    yaxis: { title: createTitle(`RUL (${timeUnit})`), rangemode: "tozero" },
  });
}

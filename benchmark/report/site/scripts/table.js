// Sortable tables. Text is added only as text nodes, so it is never parsed as HTML.

import { formatLink } from "rulbench/state";

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * Fill the table with this `id`, sorted as the state says.
 * A column has a `title`, `getCell(row)`, and optionally `isText` and `isRowHeader`. A cell is a
 * string, or has a `text` and optionally `className`, `link`, `flags` and a `skill` to shade.
 */
export function renderTable(id, columns, rows, state) {
  const parameter = `sort-${id}`;
  const [, direction, title] = state.parameters.get(parameter)?.match(/^(asc|desc):(.*)/s) ?? [];
  const sortColumn = columns.find((column) => column.title === title);
  const sign = direction === "desc" ? -1 : 1;
  const headers = columns.map((column, index) => {
    const button = createElement("button", { type: "button", id: `${id}-${index}` }, column.title);
    const next = column === sortColumn && sign === 1 ? "desc" : "asc";
    button.onclick = () => (location.hash = formatLink({ [parameter]: `${next}:${column.title}` }));
    const ariaSort = column === sortColumn ? (sign === 1 ? "ascending" : "descending") : null;
    return createElement("th", { scope: "col", className: getClassName(column), ariaSort }, button);
  });
  const getValue = (row) => getSortValue(sortColumn, row);
  if (sortColumn) rows = rows.toSorted((a, b) => compareValues(getValue(a), getValue(b), sign));
  const body = rows.map((row) =>
    createElement("tr", {}, ...columns.map((column) => createCell(column, row))),
  );
  const table = document.getElementById(id);
  table.tHead.replaceChildren(createElement("tr", {}, ...headers));
  table.tBodies[0].replaceChildren(...body);
  table.parentElement.hidden = !rows.length;
}

function getCell(column, row) {
  const cell = column.getCell(row);
  return typeof cell === "string" ? { text: cell } : cell;
}

/** Get a cell's text or, in a numeric column, the first number that it shows. */
function getSortValue(column, row) {
  const { text } = getCell(column, row);
  return column.isText ? text : parseFloat(text.replace(/[,<>]/g, ""));
}

/** Compare two sort values. A missing one comes last in both directions. */
function compareValues(a, b, sign) {
  const [lacksA, lacksB] = [a, b].map((x) => x === "" || Number.isNaN(x));
  if (lacksA || lacksB) return lacksA - lacksB;
  return sign * (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
}

function getClassName(column) {
  if (column.isRowHeader) return "name";
  return column.isText ? "text" : "number";
}

function createCell(column, row) {
  const { text, className = "", link, flags = [], skill } = getCell(column, row);
  const cell = createElement(
    column.isRowHeader ? "th" : "td",
    { className: `${getClassName(column)} ${className}` },
    link ? createElement("a", { href: formatLink(link) }, text) : text,
    ...flags.flatMap((flag) => [" ", createElement("span", { className: "flag" }, flag)]),
  );
  if (column.isRowHeader) cell.scope = "row";
  if (Number.isFinite(skill)) {
    cell.classList.add(skill < 0 ? "negative" : "positive");
    cell.style.setProperty("--magnitude", Math.min(Math.abs(skill), 1));
  }
  return cell;
}

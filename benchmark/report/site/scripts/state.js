// The state of the page, which is stored in the URL fragment and shown by the controls.

export const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const readFragment = () => new URLSearchParams(location.hash.slice(1));

/** Format a link to the current state with `changes`. An empty array removes a parameter. */
export function formatLink(changes) {
  const parameters = readFragment();
  // An empty fragment would scroll to the top, so `page` is always present.
  if (!parameters.has("page")) parameters.set("page", "overall");
  for (const [name, value] of Object.entries(changes)) {
    if (Array.isArray(value)) {
      parameters.delete(name);
      for (const item of value) parameters.append(name, item);
    } else parameters.set(name, value);
  }
  return `#${parameters}`;
}

/** Read the state from the URL fragment, and set every control to match. */
export function loadState() {
  const parameters = readFragment();
  const state = { parameters, unknownValues: [] };
  const readChoice = (name, choices, defaultValue) => {
    const value = parameters.get(name) ?? defaultValue;
    if (!choices.includes(value)) state.unknownValues.push(`${name} “${value}”`);
    return (state[name] = choices.includes(value) ? value : defaultValue);
  };
  readChoice("page", queryAll("nav a").map((link) => link.dataset.page), "overall");
  for (const select of queryAll("select")) {
    const options = [...select.options];
    const defaultOption = options.find((option) => option.defaultSelected) ?? options[0];
    select.value = readChoice(select.name, options.map((o) => o.value), defaultOption.value);
  }
  for (const checkbox of queryAll("input[name]")) {
    checkbox.checked = !parameters.has(checkbox.name, checkbox.value);
  }
  for (const toggle of queryAll("input:not([name])")) {
    const members = getMembers(toggle);
    toggle.checked = members.every((checkbox) => checkbox.checked);
    toggle.indeterminate = !toggle.checked && members.some((checkbox) => checkbox.checked);
  }
  return state;
}

/** Store a changed control in the URL fragment. A checkbox with no name toggles its group. */
export function saveControl(control) {
  if (control instanceof HTMLSelectElement) {
    location.hash = formatLink({ [control.name]: control.value });
    return;
  }
  const checkboxes = control.name ? [control] : getMembers(control);
  for (const checkbox of checkboxes) checkbox.checked = control.checked;
  const { name } = checkboxes[0];
  const hidden = queryAll(`input[name=${name}]:not(:checked)`).map((checkbox) => checkbox.value);
  location.hash = formatLink({ [name]: hidden });
}

const getMembers = (toggle) => queryAll("input[name]", toggle.closest("[role=group]"));

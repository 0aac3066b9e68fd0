// Formats for the few values that the browser computes. They match rulbench.report.markdown.

const createFormat = (options) =>
  new Intl.NumberFormat("en-US", { roundingMode: "halfEven", ...options }).format;
const formatInteger = createFormat({ maximumFractionDigits: 0, signDisplay: "negative" });
const formatTwoDigits = createFormat({ maximumSignificantDigits: 2 });

const MISSING_VALUE = "n/a";
export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const formatRange = (low, high) => (low === high ? `${low}` : `${low} to ${high}`);

export function formatPercent(fraction) {
  return Number.isFinite(fraction) ? `${formatInteger(100 * fraction)}%` : MISSING_VALUE;
}

export function formatDuration(value) {
  if (!Number.isFinite(value)) return MISSING_VALUE;
  // Python rounds the exact binary value, and Intl would round the shortest decimal.
  return value < 0.01 ? "<0.01" : formatTwoDigits(value.toPrecision(30));
}

/** Format a difference with its sign. Python has already rounded it. */
export function formatSigned(value) {
  const text = Math.abs(value) < 1e6 ? `${value}` : value.toExponential();
  return value >= 0 ? `+${text}` : text;
}

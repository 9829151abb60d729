// Numbers, times and durations as text.

export const MISSING = "–";
export const SECONDS_PER_UNIT = { second: 1, minute: 60, hour: 3600, day: 86_400 };

export const formatCount = (count) => Math.round(count).toLocaleString("en");

function formatFixed(value, decimals, options) {
  if (value === null || value === undefined) return MISSING;
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return value.toLocaleString("en", { ...digits, ...options }).replace("-", "−");
}

export const formatPercent = (value) => formatFixed(value, 1, { style: "percent" });

export function formatRelativeLift(value) {
  const decimals = value && Math.abs(value) < 0.01 ? 2 : 1;
  return formatFixed(value, decimals, { style: "percent", signDisplay: "exceptZero" });
}

/** Formatters for a metric's means and differences, with enough digits to tell its arms apart. */
export function createMetricFormat(estimates, isRate) {
  const scale = isRate ? 100 : 1;
  const means = estimates.filter(({ mean }) => mean !== null).map(({ mean }) => mean * scale);
  const ranked = [...new Set(means)].sort((a, b) => b - a);
  const countDecimals = (value, digits) => digits - 1 - Math.floor(Math.log10(value));
  const decimalsForSize = Math.max(0, countDecimals(Math.max(0, ...means.map(Math.abs)) || 1, 3));
  const decimalsForGap = ranked.length > 1 ? countDecimals(ranked[0] - ranked[1], 2) : 0;
  const decimals = Math.min(Math.max(decimalsForSize, decimalsForGap), decimalsForSize + 4, 12);
  const formatValue = (value, suffix, options) =>
    value === null || value === undefined
      ? MISSING
      : formatFixed(value * scale, decimals, options) + suffix;
  return {
    formatMean: (value) => formatValue(value, isRate ? "%" : ""),
    formatDifference: (value) =>
      formatValue(value, isRate ? " pp" : "", { signDisplay: "exceptZero" }),
  };
}

export function formatInterval(interval, formatEnd) {
  return interval?.every(Number.isFinite) ? interval.map((end) => formatEnd(end)).join(" to ") : "";
}

/** The largest time unit of which `seconds` holds at least `minCount`. */
export function selectTimeUnit(seconds, minCount = 1) {
  const units = Object.entries(SECONDS_PER_UNIT);
  return units.findLast(([, length]) => seconds >= minCount * length) ?? units[0];
}

export function formatDuration(seconds) {
  const [unit, length] = selectTimeUnit(seconds);
  const options = { style: "unit", unit, unitDisplay: "long", maximumSignificantDigits: 2 };
  return (seconds / length).toLocaleString("en", options);
}

export function formatTime(seconds) {
  return new Date(1000 * seconds).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
}

export const formatIdentifier = (name) => name.replaceAll("_", " ");

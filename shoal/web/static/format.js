// Formats numbers and times in the browser's locale.

const NUMBER_FORMAT = new Intl.NumberFormat();
const TIME_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** Return `value` with digit grouping, such as "1,200". */
export function formatNumber(value) {
  return NUMBER_FORMAT.format(value);
}

/** Return the ISO 8601 `timestamp` as a local date and time. */
export function formatTime(timestamp) {
  return TIME_FORMAT.format(new Date(timestamp));
}

/** Return `count` followed by the singular `noun` or its plural, such as "2 topics". */
export function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Return `fraction` (0 to 1) as an integer percentage; "<1%" if a positive value would round to 0. */
export function formatPercent(fraction) {
  return fraction > 0 && fraction < 0.005 ? "<1%" : `${Math.round(100 * fraction)}%`;
}

/** Return a description of the activity window: its count of `documents` and, if known, `start` and `end`. */
export function formatWindow({ documents, start, end }) {
  const timeRange = start && end ? `, ${TIME_FORMAT.formatRange(new Date(start), new Date(end))}` : "";
  return `the latest ${formatCount(documents, "document")}${timeRange}`;
}

/* global profile */
/* exported METRICS, CANNOT_TELL, NO_WAITS, FILTERS, IS_SELECTIVE, TIME_RANGE, sentence,
   duration, percent, count, interval, isThin, threadLabel */

const CANNOT_TELL = "Cannot tell whether threads wait for locks";
// The command line's filters, as they were given.
const FILTERS = [
  ...profile.threadFilter.map(pattern => `--thread ${pattern}`),
  ...profile.lockFilter.map(pattern => `--lock ${pattern}`),
  profile.from > 0 && `--from ${profile.from}s`,
  profile.to > 0 && `--to ${profile.to}s`,
].filter(filter => filter);
const IS_SELECTIVE = profile.threadFilter.length + profile.lockFilter.length > 0;
const TIME_RANGE = profile.to > 0 ? `, from ${profile.from} s to ${profile.to} s`
  : profile.from > 0 ? `, from ${profile.from} s on` : "";

const NO_WAITS = profile.doubt ? `${CANNOT_TELL}: ${profile.doubt}.`
  : FILTERS.length ? "No wait for a lock matches the filters." : "No thread was seen waiting for a lock.";

const METRICS = {
  wait: {title: "Wait", noun: "wait", means: "Time that threads waited for a lock, asleep or spinning."},
  spin: {title: "Spin", noun: "spin", means: "The part of wait that was spent on a CPU."},
  blame: {title: "Blame", noun: "blame", means: "The waiters' time, charged to the code that held the lock."},
  idleness: {title: "Idleness", noun: "idleness", means: "Idle workers' time, charged to the code still working."},
  work: {title: "Work", noun: "work", means: "Time that threads were neither idle nor waiting, on a CPU or off."},
  blocked: {title: "Blocked", noun: "blocked time", means: "Time spent waiting for events, or in unclassified waits."},
};

// The same unit as scale, so that the two ends of an interval can be compared.
function inUnit(seconds, scale) {
  const [factor, unit] = scale >= 1 || !scale ? [1, "s"] : scale >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  const size = scale * factor;
  const digits = size >= 100 || !size ? 0 : size >= 10 ? 1 : 2;
  const options = {minimumFractionDigits: digits, maximumFractionDigits: digits};
  return [(seconds * factor).toLocaleString("en", options), unit];
}

function duration(seconds) {
  return inUnit(seconds, seconds).join(" ");
}

function percent(part, whole) {
  const value = whole > 0 ? 100 * part / whole : 0;
  return value > 0 && value < 0.1 ? "<0.1%" : `${value.toFixed(value > 0 && value < 9.95 ? 1 : 0)}%`;
}

function sentence(clause) {
  return `${clause[0].toUpperCase()}${clause.slice(1)}.`;
}

function count(number, noun, plural = `${noun}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

function interval({seconds, low, high}) {
  if (low === null || high === null)
    return "too short to tell";
  return `${inUnit(low, seconds)[0]}–${inUnit(high, seconds).join(" ")}`;
}

function isThin({samples}) {
  return samples > 0 && samples < profile.enoughSamples;
}

function threadLabel({thread, tid}) {
  return tid ? `${thread || "thread"} (${tid})` : thread;
}

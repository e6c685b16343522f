// Numbers and times, for people.

export const number = (n) => n.toLocaleString("en", { maximumFractionDigits: 2 });

export const short = (n) =>
  n !== 0 && Math.abs(n) < 0.001 ? n.toExponential(1) : n.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.5) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  if (whole < 86400) return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
  return `${Math.floor(whole / 86400)} d ${Math.floor((whole % 86400) / 3600)} h`;
}

export function elapsed({ started, ended }) {
  return started ? duration(Math.max(0, (ended ? new Date(ended) : Date.now()) - new Date(started)) / 1000) : "";
}

// utc writes a time as ticks are named.
export const utc = (time) => new Date(time).toISOString().replace(/T(.{5})(?::00|(:..))\..*/, " $1$2 UTC");

export function relative(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  const [unit, size] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, size]) => Math.abs(seconds) >= size) ?? ["s", 1];
  const amount = Math.round(Math.abs(seconds) / size);
  if (amount === 0) return "now";
  return seconds > 0 ? `in ${amount} ${unit}` : `${amount} ${unit} ago`;
}

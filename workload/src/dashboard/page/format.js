// Figures and reasons as people read them.

/** A limit this high is no limit. */
const UNLIMITED = 2 ** 32 - 1;

/** Stands for a figure that is not known. */
const DASH = '–';

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

const count = (value) => (value < 100_000 ? value.toLocaleString('en') : compact.format(value));
const limit = (value) => (value >= UNLIMITED ? '∞' : count(value));
const outOf = (value, most) => `${count(value)} / ${limit(most)}`;
const rounded = (value) => (value < 10 ? String(+value.toFixed(1)) : count(Math.round(value)));
const rate = (perSecond) => (isNaN(perSecond) ? DASH : `${rounded(perSecond)}/s`);
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;

/** With its date, unless that is today's. @param {number} moment Seconds since the Unix epoch. */
function clockTime(moment) {
  const date = new Date(moment * 1000);
  const day = date.toLocaleDateString('en-GB', { dateStyle: 'medium' });
  return `${date.toDateString() === new Date().toDateString() ? '' : `${day}, `}${date.toLocaleTimeString('en-GB')}`;
}

/** A setting is not rounded. @param {number} seconds */
function exactDuration(seconds) {
  const micros = Math.round(seconds * 1e6);
  const [size, unit] = [[6e7, 'min'], [1e6, 's'], [1e3, 'ms'], [1, 'µs']].find(([size]) => micros % size === 0);
  return `${micros / size}\u00a0${unit}`;
}

function duration(seconds) {
  if (isNaN(seconds)) return DASH;
  if (seconds === 0) return '0\u00a0ms';
  const units = [[3600, 'h'], [60, 'min'], [1, 's'], [1e-3, 'ms'], [1e-6, 'µs']];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? units.at(-1);
  return `${rounded(seconds / size)}\u00a0${unit}`;
}

/** The outcomes that are refusals. */
const REFUSALS = {
  queue_full: 'queue full',
  evicted: 'evicted by other work',
  max_latency: 'waited past max_latency',
  deadline: 'past the caller’s deadline',
  stale: 'stale in the queue',
  handlers_behind: 'error handlers behind',
  no_thread: 'the OS refused a thread',
  rate_limited: 'over the rate',
  breaker_open: 'breaker open',
  too_costly: 'over max_cost',
  route_overloaded: 'route overloaded',
  shut_down: 'shutting down',
};

/** @param {Overload} overload */
const reasonsOf = ({ refusals }) =>
  refusals.map(([outcome, number]) => `${REFUSALS[outcome] ?? outcome} (${count(number)})`).join(', ');

/** @param {ObservedOverload} overload */
function observedSigns({ would_refuse: refused, longest_wait: wait }) {
  const signs = [refused > 0 && `${count(refused)} would have been refused`, wait !== null && `work waited for up to ${duration(wait)}`];
  return `Only observed: ${signs.filter(Boolean).join(', and ')}`;
}

/** What an empty list says. @param {Reading} reading @param {string} text */
const nothing = ({ filter }, text) => (filter ? `Nothing listed here matches the filter “${filter}”.` : `${text}.`);

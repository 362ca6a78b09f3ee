// Polls the data, and wires up the controls.

const source = `${location.origin}${location.pathname.replace(/\/+$/, '')}/data.json`;
const [connection, filter, pause, json] =
  ['connection', 'filter', 'pause', 'json'].map((id) => document.getElementById(id));

const processes = new Processes();
const advice = new AdvicePanel(document.querySelector('.advice'));
const now = () => Date.now() / 1000;

/** @type {'connecting' | 'live' | 'paused' | 'lost'} */
let contact = 'connecting';
let heardAt = 0;
let isFrozen = false;

class SignedOut extends Error {}

/** @returns {?string} */
function staleness() {
  const since = `${clockTime(heardAt)}, ${duration(Math.round(now() - heardAt))} ago`;
  if (contact === 'live') return null;
  return contact === 'lost' ? `No contact since ${since}` : `Not updated since ${since}`;
}

function show() {
  if (!processes.shown) return;
  advice.keepInPlace(() => patch(document.querySelector('main'), page(processes, filter.value.trim(), staleness())));
  advice.show(processes.shown.reading.advice);
  const [tone, headline] = staleness() ? ['unknown', 'no news'] : verdict(processes.shown.reading);
  document.title = tone === 'healthy' ? 'workload' : `(${headline}) workload`;
}

/** @param {typeof contact} state @param {string} text */
function report(state, text) {
  document.body.dataset.connection = contact = state;
  if (connection.textContent !== text) connection.textContent = text;
  show();
}

/** A proxy asks for a sign-in with a status, a redirect or a page. @returns {Promise<Reading>} */
async function read() {
  const response = await fetch(source, { signal: AbortSignal.timeout(5000), redirect: 'manual' });
  const isPage = response.ok && !response.headers.get('content-type')?.includes('json');
  if (isPage || response.type === 'opaqueredirect' || [401, 403, 407].includes(response.status)) {
    throw new SignedOut();
  }
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

async function poll() {
  try {
    const reading = isFrozen ? null : await read();
    if (reading && !isFrozen) {
      heardAt = now();
      processes.hear(reading, performance.now() / 1000);
      report('live', 'Live');
    }
  } catch (error) {
    const text = error instanceof SignedOut ? 'Sign in again, then reload' : `No answer (${error.message}); retrying`;
    if (!isFrozen) report('lost', text);
  } finally {
    setTimeout(poll, 1000);
  }
  if (isFrozen) show();
}

pause.addEventListener('click', () => {
  isFrozen = !isFrozen;
  pause.textContent = isFrozen ? 'Resume' : 'Pause';
  report(isFrozen ? 'paused' : 'connecting', isFrozen ? 'Paused' : 'Connecting');
});
filter.addEventListener('input', show);
json.href = source;
poll();

// Polls the data, and wires up the controls.

const source = `${location.origin}${location.pathname.replace(/\/+$/, '')}/data.json`;
const [connection, filter, pause, json] =
  ['connection', 'filter', 'pause', 'json'].map((id) => document.getElementById(id));

let latest = null;
let isPaused = false;

function show() {
  if (!latest) return;
  patch(document.querySelector('main'), page(latest, filter.value.trim()));
  const overloaded = latest.pipelines.filter(({ state }) => state === 'overloaded').length;
  document.title = overloaded ? `(${overloaded} overloaded) workload` : 'workload';
}

function report(state, text) {
  document.body.dataset.connection = state;
  if (connection.textContent !== text) connection.textContent = text;
}

async function read() {
  const response = await fetch(source, { signal: AbortSignal.timeout(5000) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

async function poll() {
  try {
    const data = isPaused ? null : await read();
    if (data && !isPaused) {
      latest = remember(data, performance.now() / 1000);
      report('live', 'Live');
      show();
    }
  } catch (error) {
    if (!isPaused) report('lost', `No answer (${error.message}); retrying`);
  }
  setTimeout(poll, 1000);
}

pause.addEventListener('click', () => {
  isPaused = !isPaused;
  pause.textContent = isPaused ? 'Resume' : 'Pause';
  report('paused', isPaused ? 'Paused' : 'Connecting');
});
filter.addEventListener('input', show);
json.href = source;
poll();

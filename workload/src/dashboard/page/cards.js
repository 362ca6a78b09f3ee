// A card for each lane and each pipeline.

/** @type {Record<State, string>} */
const STATES = {
  overloaded: 'Overloaded', stuck: 'Stuck', paused: 'Paused', unprotected: 'Unprotected',
  queueing: 'Queueing', healthy: 'Healthy', idle: 'Idle',
};

/** A higher limit would flatten its chart. */
const DRAWN_LIMIT = 100_000;

/** @param {Lane} lane */
function laneCard(lane) {
  const threads = `${plural(lane.threads, 'thread')}, peak ${count(lane.peak_threads)}`;
  const load = lane.limit === 0 ? 'paused' : outOf(lane.running, lane.limit);
  return html(
    'article.panel.lane',
    html('div.heading', html('h3', lane.name), html('span', load)),
    meter(lane.running, lane.limit),
    html('p.note', `${count(lane.queued)} queued · ${threads}`),
  );
}

/** @param {Pipeline} pipeline */
function charts(pipeline) {
  const { stats, timeline } = pipeline;
  const figure = (kind, label, value, drawing) =>
    html(`figure.${kind}`, html('figcaption', html('span', label), html('b', value)), drawing);
  const running = timeline.points((it) => it.stats.running);
  const ceiling = timeline.points((it) => (it.capacity < DRAWN_LIMIT ? it.capacity : NaN));
  return html(
    'div.charts',
    figure('load', 'Running / limit', outOf(stats.running, capacity(pipeline)),
      chart(running, { ceiling, floor: 1, format: count })),
    figure('wait', 'Mean wait', duration(timeline.latestWait()),
      chart(timeline.waits(), { floor: 0.01, format: duration })),
    figure('refused', 'Refused', rate(timeline.rate(refusals)),
      chart(timeline.refusalRates(), { floor: 1, format: rate })),
  );
}

/** @param {Workload} workload @param {boolean} inFleet Whether its pipeline is. */
function workloadRow({ name, elastic, observed, stats, limits, open_breakers: open, partitions }, inFleet) {
  const hasRun = stats.run_time.max > 0;
  const tags = [
    elastic && html('span.tag', 'elastic'),
    stats.limit === 0 && !stats.fleet && !inFleet && html('span.tag.bad', 'paused'),
    observed && html('span.tag', 'observed'),
    ...limits.map((text) => html('span.tag', text)),
    partitions > 0 && html('span.tag', plural(partitions, 'partition')),
    open > 0 && html('span.tag.bad', plural(open, 'open breaker')),
    stats.retries > 0 && html('span.tag', `${count(stats.retries)} retried`),
    stats.retries_denied > 0 && html('span.tag.bad', `${count(stats.retries_denied)} over the retry budget`),
    stats.timed_out > 0 && html('span.tag.bad', `${count(stats.timed_out)} timed out`),
    stats.panicked > 0 && html('span.tag.bad', `${count(stats.panicked)} panicked`),
  ];
  return [
    [named(name), tags.filter(Boolean).map((tag) => [' ', tag])],
    outOf(stats.running, stats.limit),
    duration(hasRun || stats.wait_time.max > 0 ? stats.wait_time.p99 : NaN),
    duration(hasRun ? stats.run_time.p99 : NaN),
    count(stats.completed),
    count(refusals(stats)),
  ];
}

/** @param {string} name @param {Fleet} fleet */
function fleetNote(name, { store, replicas, shares }) {
  const share = ({ of, own, total, limit }) =>
    `${of}: ${rounded(own)} here, ${rounded(total)} of ${rounded(limit)} in all`;
  const parts = [plural(replicas, 'replica'), ...shares.map(share), `store ${store.toLowerCase()}`];
  return html(store === 'Lost' ? 'p.note.bad' : 'p.note', 'Fleet of ', named(name), ` · ${parts.join(' · ')}`);
}

/** @param {Pipeline} pipeline */
function notes(pipeline) {
  const { stats, binding_limit: binding } = pipeline;
  const { would_wait: wait, would_refuse: refuse, would_time_out: late, executor_delay: delay } = stats;
  const texts = [
    isShortOfThreads(pipeline) &&
      `Its lane gives it ${plural(pipeline.most_threads, 'thread')}, below its ${limit(stats.limit)} slots.`,
    binding && pipeline.state !== 'stuck' && `Work waits because ${binding}.`,
    [pipeline, ...pipeline.workloads].some((it) => it.observed) &&
      `Under observe: ${count(wait)} would wait, ${count(refuse)} be refused, ${count(late)} time out.`,
    stats.load > 0 && `Demand is ${count(Math.round(100 * stats.load))}% of its capacity.`,
    delay.p99 > 0 && `Executor delay, p99: ${duration(delay.p99)}`,
  ];
  const shared = [pipeline, ...pipeline.workloads].filter((it) => it.stats.fleet);
  return [texts.filter(Boolean).map((it) => html('p.note', it)), shared.map((it) => fleetNote(it.name, it.stats.fleet))];
}

/** @param {Pipeline} pipeline */
function pipelineCard(pipeline) {
  const { stats, state, max_latency: patience, max_queue_depth: depth } = pipeline;
  const options = [pipeline.lane, pipeline.queue];
  if (patience !== null) options.push(`max_latency\u00a0${exactDuration(patience)}`);
  options.push(...pipeline.limits);
  const blocked = stats.blocked > 0 && ` + ${count(stats.blocked)} blocked`;
  const headings = ['Workload', '#Running', '#~Wait p99', '#~Run p99', '#~Done', '#Refused'];
  return html(
    `article.panel.pipeline.${state}`,
    html('div.heading', html('h3', named(pipeline.name)), html('span.state', STATES[state])),
    html('p.note', pipeline.description !== '' && [html('bdi', pipeline.description), ' · '],
      options.join(' · ')),
    charts(pipeline),
    html('div.queue', html('span', 'Queue'), meter(stats.queued, Math.max(depth, 1)),
      html('b', outOf(stats.queued, depth), blocked)),
    table(headings, workloadsInUse(pipeline).map((it) => workloadRow(it, Boolean(stats.fleet)))),
    pipeline.limited_routes.length > 0 && table(['Limited route', '#Running'],
      pipeline.limited_routes.map((it) => [html('code', named(it.name)), outOf(it.running, it.limit)])),
    html('div.notes', notes(pipeline)),
    pipeline.why && html('p.why', pipeline.why),
  );
}

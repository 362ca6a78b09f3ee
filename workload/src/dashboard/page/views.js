// From a reading to elements.

const STATES = { overloaded: 'Overloaded', queueing: 'Queueing', healthy: 'Healthy', idle: 'Idle' };

const named = (text) => html('bdi.name', text);
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;

/** A heading that starts with `#` is over figures. One with `#~` is left out on a narrow screen. */
function table(headings, rows) {
  const kinds = headings.map((it) => (it[0] === '#' ? '.figure' : '') + (it[1] === '~' ? '.extra' : ''));
  const row = (tag, cells) => html('tr', cells.map((cell, at) => html(tag + kinds[at], cell)));
  const head = row('th', headings.map((heading) => heading.replace(/^#~?/, '')));
  return html('table', html('thead', head), html('tbody', rows.map((cells) => row('td', cells))));
}

function panel(title, headings, rows, ifEmpty) {
  const body = rows.length ? table(headings, rows) : html('p.empty', ifEmpty);
  return html('section', html('h2', title), html('div.panel', body));
}

function why({ timeline }) {
  const reasons = timeline.reasons().map(([reason, perSecond]) => `${reason} (${rate(perSecond)})`);
  return reasons.length ? `Refusing: ${reasons.join(', ')}` : 'No room for new work';
}

function summary(pipelines) {
  const overloaded = pipelines.filter(({ state }) => state === 'overloaded');
  const sumRate = (read) => rate(total(pipelines, ({ timeline }) => timeline.rate(read)));
  const figures = {
    Running: count(total(pipelines, ({ stats }) => stats.running)),
    Queued: count(total(pipelines, ({ stats }) => stats.queued)),
    Completed: sumRate((stats) => stats.completed),
    Refused: sumRate(refusals),
  };
  const verdict = overloaded.length
    ? `${count(overloaded.length)} of ${plural(pipelines.length, 'pipeline')} overloaded`
    : 'No pipeline is overloaded';
  const details = overloaded.slice(0, 4).map((it) => html('p', named(it.name), ' ', why(it)));
  return html(
    `section.summary.${overloaded.length ? 'overloaded' : 'healthy'}`,
    html('div.verdict', html('strong', verdict), details),
    html('dl', Object.entries(figures).map(([k, v]) => html('div', html('dt', k), html('dd', v)))),
  );
}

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

function charts(pipeline) {
  const { stats, timeline } = pipeline;
  const figure = (kind, label, value, drawing) =>
    html(`figure.${kind}`, html('figcaption', html('span', label), html('b', value)), drawing);
  const running = timeline.points((it) => it.stats.running);
  const ceiling = timeline.points((it) => it.capacity).filter(([, most]) => most < UNLIMITED);
  const waits = timeline.waits();
  return html(
    'div.charts',
    figure('load', 'Running / limit', outOf(stats.running, capacity(pipeline)),
      chart(running, { ceiling, floor: 1, format: count })),
    figure('wait', 'Mean wait', duration(waits.at(-1)[1]),
      chart(waits, { floor: 0.01, format: duration })),
    figure('refused', 'Refused', rate(timeline.rate(refusals)),
      chart(timeline.refusalRates(), { floor: 1, format: rate })),
  );
}

function workloadTable(workloads) {
  return table(
    ['Workload', '#Running', '#~Wait p99', '#Run p99', '#~Done', '#Refused'],
    workloads.map(({ name, elastic, stats, limits, open_breakers: open, partitions }) => [
      [
        named(name),
        elastic && html('span.tag', 'elastic'),
        limits.map((text) => html('span.tag', text)),
        partitions > 0 && html('span.tag', plural(partitions, 'partition')),
        open > 0 && html('span.tag.bad', plural(open, 'open breaker')),
        stats.timed_out > 0 && html('span.tag.bad', `${count(stats.timed_out)} timed out`),
        stats.panicked > 0 && html('span.tag.bad', `${count(stats.panicked)} panicked`),
      ],
      outOf(stats.running, stats.limit),
      duration(stats.wait_time.p99),
      duration(stats.run_time.p99),
      count(stats.completed),
      count(refusals(stats)),
    ]),
  );
}

function pipelineCard(pipeline) {
  const { stats, state, max_latency: patience, max_queue_depth: depth } = pipeline;
  const options = [pipeline.lane, pipeline.queue];
  if (patience !== null) options.push(`max_latency\u00a0${duration(patience)}`);
  options.push(...pipeline.limits);
  const { p99: delay } = stats.executor_delay;
  const blocked = stats.blocked > 0 && ` + ${count(stats.blocked)} blocked`;
  return html(
    `article.panel.pipeline.${state}`,
    html('div.heading', html('h3', named(pipeline.name)), html('span.state', STATES[state])),
    html('p.note', pipeline.description !== '' && [html('bdi', pipeline.description), ' · '],
      options.join(' · ')),
    charts(pipeline),
    html('div.queue', html('span', 'Queue'), meter(stats.queued, Math.max(depth, 1)),
      html('b', outOf(stats.queued, depth), blocked)),
    workloadTable(workloadsInUse(pipeline)),
    pipeline.limited_routes.length > 0 && table(['Limited route', '#Running'],
      pipeline.limited_routes.map((it) => [html('code', named(it.name)), outOf(it.running, it.limit)])),
    delay > 0 && html('p.note', `Executor delay, p99: ${duration(delay)}`),
    state === 'overloaded' && html('p.why', why(pipeline)),
  );
}

function longestRunning(pipelines) {
  const all = pipelines.flatMap((it) => it.longest_running.map((work) => ({ ...work, in: it.name })));
  const rows = all.sort((a, b) => b.elapsed - a.elapsed).slice(0, 6).map((work) =>
    [named(work.name), named(work.in), named(work.tenant ?? '–'), duration(work.elapsed)]);
  return panel('Longest running', ['Work', 'Pipeline', 'Tenant', '#For'], rows, 'Nothing is running.');
}

function routeTable(mappings) {
  const rows = mappings.map(({ kind, pattern, pipeline, workload }) => [
    [html('code', named(pattern)), kind === 'key' && html('span.tag', 'key')],
    named(pipeline),
    named(workload ?? '–'),
  ]);
  return panel('Routes', ['Route or key', 'Pipeline', 'Workload'], rows, 'Nothing is mapped.');
}

function strategyTable(strategies) {
  const rows = strategies.map(({ name, pipeline, instances, jobs }) =>
    [named(name), named(pipeline), ...[instances, jobs.pc, jobs.pic, jobs.pec, jobs.epc].map(count)]);
  const headings = ['Strategy', 'Pipeline', '#~Live', '#PC', '#PIC', '#PEC', '#EPC'];
  return rows.length > 0 && panel('Jobs by mode', headings, rows);
}

/** More than this would slow the page. The overloaded come first, and the filter finds the rest. */
const MAX_SHOWN = { pipelines: 48, mappings: 200 };

function firstOf(items, kind) {
  const hidden = items.length - MAX_SHOWN[kind];
  const rest = hidden > 0 && html('p.empty', `${count(hidden)} more ${kind}: filter to see them.`);
  return [items.slice(0, MAX_SHOWN[kind]), rest];
}

function page(data, filter) {
  const matches = (...names) => names.some((it) => it?.toLowerCase().includes(filter.toLowerCase()));
  const urgency = ({ state }) => Number(state === 'overloaded');
  const found = data.pipelines
    .filter((it) => matches(it.name, it.lane, ...it.workloads.map(({ name }) => name)))
    .sort((a, b) => urgency(b) - urgency(a));
  const [pipelines, morePipelines] = firstOf(found, 'pipelines');
  const [mappings, moreMappings] =
    firstOf(data.mappings.filter((it) => matches(it.pattern, it.pipeline, it.workload)), 'mappings');
  return html(
    'main',
    summary(data.pipelines),
    html('section', html('h2', 'Pipelines'), html('div.pipelines', pipelines.map(pipelineCard)),
      !found.length && html('p.empty', filter ? 'No pipeline matches.' : 'There are no pipelines.'),
      morePipelines),
    html('section', html('h2', 'Lanes'), html('div.lanes', data.lanes.map(laneCard))),
    html('div.pair', longestRunning(found), html('div', routeTable(mappings), moreMappings)),
    strategyTable(data.strategies.filter((it) => matches(it.name, it.pipeline))),
  );
}

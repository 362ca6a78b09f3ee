// The lists below the cards.

const MOST_ROWS = 8;

/** @param {string} title @param {string[]} headings @param {unknown[][]} rows @param {string} [ifEmpty] */
function panel(title, headings, rows, ifEmpty) {
  const body = rows.length ? table(headings, rows) : html('p.empty', ifEmpty);
  return (rows.length > 0 || ifEmpty !== undefined) && html('section', html('h2', title), html('div.panel', body));
}

/**
 * The first few of one list of all pipelines, each with its pipeline's name as `in`.
 * @param {Pipeline[]} pipelines @param {string} list @param {(a: any, b: any) => number} order
 */
function gathered(pipelines, list, order) {
  const all = pipelines.flatMap((it) => it[list].map((item) => ({ ...item, in: it.name })));
  return all.sort(order).slice(0, MOST_ROWS);
}

/** Why the adaptive layer changed its limits. @param {Overload} overload */
function limitChanges({ limit_changes: changes }) {
  const line = ({ at, routes, other_routes: others, from, to, reason }) => html('li',
    `${clockTime(at)} `, named(routes.join(', ')), others > 0 && ` and ${count(others)} more`,
    `: ${from ?? 'no limit'} → ${to ?? 'no limit'}; ${reason}`);
  return changes.length > 0 && html('ul.changes', changes.map(line));
}

/** @param {Reading} reading */
function overloadTable({ pipelines, process }) {
  const rows = gathered(pipelines, 'overloads', (a, b) => b.ended - a.ended).map((it) => {
    const end = it.ongoing ? 'going on' : `ended ${duration(Math.round(process.now - it.ended))} ago`;
    const [worst] = [...it.tenants, ...it.partitions];
    return [
      named(it.in),
      [`${clockTime(it.began)} for ${duration(Math.ceil(it.ended - it.began))}, `, end],
      [reasonsOf(it), worst && ['; most of all ', named(worst.name)], limitChanges(it)],
    ];
  });
  return panel('Recent overloads', ['Pipeline', 'When', 'Refused'], rows, 'Nothing has been refused.');
}

/** @param {Change[]} changes */
function changeTable(changes) {
  const rows = changes.slice(0, MOST_ROWS).map(({ at, call, accepted, details }) => [
    [`${clockTime(at)} ${call} `, !accepted && html('span.tag.bad', 'refused')],
    details.map((text) => html('p', html('bdi', text))),
  ]);
  return panel('Changes of configuration', ['When', 'What'], rows);
}

/** @param {Pipeline[]} pipelines @param {'Tenant' | 'Partition'} kind */
function callerTable(pipelines, kind) {
  const order = (a, b) => b.refused - a.refused || b.slot_time - a.slot_time;
  const rows = gathered(pipelines, `${kind.toLowerCase()}s`, order).map((it) =>
    [named(it.name), named(it.in), count(it.calls), duration(it.calls ? it.slot_time : NaN), count(it.refused)]);
  return panel(`${kind}s, last 1 to 2 minutes`, [kind, '~Pipeline', '#Calls', '#~Slot time', '#Refused'], rows);
}

/** @param {Pipeline[]} pipelines @param {'running' | 'waiting'} doing */
function workTable(pipelines, doing) {
  const rows = gathered(pipelines, `longest_${doing}`, (a, b) => b.elapsed - a.elapsed).map((work) =>
    [named(work.name), named(work.in), named(work.tenant ?? DASH), duration(work.elapsed)]);
  return panel(`Longest ${doing}`, ['Work', '~Pipeline', 'Tenant', '#For'], rows, `Nothing is ${doing}.`);
}

/** @param {Mapping[]} mappings */
function routeTable(mappings) {
  const rows = mappings.map(({ kind, pattern, pipeline, workload, hit }) => [
    [html('code', named(pattern)), kind === 'key' && [' ', html('span.tag', 'key')], !hit && [' ', html('span.tag', 'never hit')]],
    named(pipeline),
    named(workload ?? DASH),
  ]);
  return panel('Routes', ['Route or key', 'Pipeline', '~Workload'], rows, 'Nothing is mapped.');
}

/** @param {Strategy[]} strategies */
function strategyTable(strategies) {
  const rows = strategies.map(({ name, pipeline, instances, jobs }) =>
    [named(name), named(pipeline), ...[instances, jobs.pc, jobs.pic, jobs.pec, jobs.epc].map(count)]);
  return panel('Jobs by mode', ['Strategy', '~Pipeline', '#~Live', '#PC', '#PIC', '#PEC', '#EPC'], rows);
}

/** @param {Reading['advice']} advice */
function advicePanel({ file, warnings }) {
  const proposal = file.split('\n').filter((line) => !line.startsWith('# Warning: ')).join('\n');
  const items = warnings.slice(0, 2 * MOST_ROWS).map((text) => html('li', html('bdi', text)));
  return html('section.advice', html('h2', 'Advice'), html('div.panel', items.length > 0 && html('ul', items), html('pre', proposal)));
}

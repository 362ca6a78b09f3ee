// The lists below the cards.

const MOST_ROWS = 8;
/** A caller with less than this part of an overload's refusals is not blamed for it. */
const LARGE_PART = 1 / 8;

/**
 * @param {string} title @param {string[]} headings @param {unknown[][]} rows
 * @param {{ifEmpty?: string, more?: string | false}} notes It is left out if it is empty and has nothing to say of that.
 */
function panel(title, headings, rows, { ifEmpty, more } = {}) {
  const body = rows.length ? [table(headings, rows), more && html('p.empty', more)] : html('p.empty', ifEmpty);
  return (rows.length > 0 || ifEmpty !== undefined) && html('section', html('h2', title), html('div.panel', body));
}

/**
 * The first few of what `list` gives for each pipeline, each with its pipeline's name as `in`.
 * @template T
 * @param {Pipeline[]} pipelines @param {(pipeline: Pipeline) => T[]} list @param {(a: T, b: T) => number} order
 * @returns {(T & {in: string})[]}
 */
function gathered(pipelines, list, order) {
  const all = pipelines.flatMap((it) => list(it).map((item) => ({ ...item, in: it.name })));
  return all.sort(order).slice(0, MOST_ROWS);
}

/** A narrow screen has no column for the pipeline, so that goes below. @param {{name: string, in: string}} item */
const nameAndPipeline = (item) => [[named(item.name), html('p.note.narrow', named(item.in))], named(item.in)];

/** Why the adaptive layer changed its limits. @param {Overload} overload */
function limitChanges({ limit_changes: changes }) {
  const line = ({ at, routes, other_routes: others, from, to, reason }) => html('li',
    `${clockTime(at)} `, named(routes.join(', ')), others > 0 && ` and ${count(others)} more`,
    `: ${from ?? 'no limit'} → ${to ?? 'no limit'}; ${reason}`);
  return changes.length > 0 && html('ul.changes', changes.map(line));
}

/** @param {Reading} reading */
function overloadTable(reading) {
  const both = (it) => [...it.overloads, ...it.observed_overloads];
  const refused = (it) => {
    const [worst] = [...it.tenants, ...it.partitions];
    const isLarge = worst?.refused >= total(it.refusals, ([, number]) => number) * LARGE_PART;
    return [reasonsOf(it), isLarge && ['; most of all ', named(worst.name)], limitChanges(it)];
  };
  const rows = gathered(reading.pipelines, both, (a, b) => b.ended - a.ended).map((it) => {
    const end = it.ongoing ? 'going on' : `ended ${duration(Math.round(reading.process.now - it.ended))} ago`;
    const when = `${clockTime(it.began)} for ${duration(Math.ceil(it.ended - it.began))}, ${end}`;
    return [named(it.in), when, 'refusals' in it ? refused(it) : observedSigns(it)];
  });
  const ifEmpty = nothing(reading, 'Nothing has been refused');
  return panel('Recent overloads', ['Pipeline', 'When', 'Refused'], rows, { ifEmpty });
}

/** @param {Change[]} changes */
function changeTable(changes) {
  const rows = changes.slice(0, MOST_ROWS).map(({ at, call, accepted, details }) => [
    [`${clockTime(at)} ${call} `, !accepted && html('span.tag.bad', 'refused')],
    details.map((text) => html('p', html('bdi', text))),
  ]);
  return panel('Changes of configuration', ['When', 'What'], rows);
}

/** Each with its `part` of its pipeline's slot time, or of its refusals, which count double. @param {Caller[]} callers */
function withParts(callers) {
  const [time, refused] = ['slot_time', 'refused'].map((key) => total(callers, (it) => it[key]) || 1);
  return callers.map((it) => ({ ...it, part: Math.max(it.slot_time / time, (2 * it.refused) / refused) }));
}

/** @param {Pipeline[]} pipelines @param {'Tenant' | 'Partition'} kind */
function callerTable(pipelines, kind) {
  const list = `${kind.toLowerCase()}s`;
  const order = (a, b) => b.part - a.part || b.slot_time - a.slot_time;
  const rows = gathered(pipelines, (it) => withParts(it[list]), order).map((it) =>
    [...nameAndPipeline(it), count(it.calls), duration(it.calls ? it.slot_time : NaN), count(it.refused)]);
  const hasMore = total(pipelines, (it) => it[list].length) > rows.length || pipelines.some((it) => it[`more_${list}`]);
  const more = hasMore && `There are more ${list}. These have the largest parts of their pipelines.`;
  return panel(`${kind}s, last 1 to 2 minutes`, [kind, '~Pipeline', '#Calls', '#~Slot time', '#Refused'], rows, { more });
}

/** @param {Reading} reading @param {'running' | 'waiting'} doing */
function workTable(reading, doing) {
  const rows = gathered(reading.pipelines, (it) => it[`longest_${doing}`], (a, b) => b.elapsed - a.elapsed).map((work) =>
    [...nameAndPipeline(work), named(work.tenant ?? DASH), duration(work.elapsed)]);
  const ifEmpty = nothing(reading, `Nothing is ${doing}`);
  return panel(`Longest ${doing}`, ['Work', '~Pipeline', 'Tenant', '#For'], rows, { ifEmpty });
}

/** @param {Reading} reading */
function routeTable(reading) {
  const rows = reading.mappings.map(({ kind, pattern, pipeline, workload, hit }) => [
    [html('code', named(pattern)), kind === 'key' && [' ', html('span.tag', 'key')], !hit && [' ', html('span.tag', 'never hit')]],
    named(pipeline),
    named(workload ?? DASH),
  ]);
  return panel('Routes', ['Route or key', 'Pipeline', '~Workload'], rows, { ifEmpty: nothing(reading, 'Nothing is mapped') });
}

/** @param {Strategy[]} strategies */
function strategyTable(strategies) {
  const rows = strategies.map(({ name, pipeline, instances, jobs }) =>
    [named(name), named(pipeline), ...[instances, jobs.pc, jobs.pic, jobs.pec, jobs.epc].map(count)]);
  return panel('Jobs by mode', ['Strategy', '~Pipeline', '#~Live', '#PC', '#PIC', '#PEC', '#EPC'], rows);
}

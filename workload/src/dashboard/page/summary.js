// The headline: whether anything is wrong, and what.

/** @param {Pipeline} pipeline @returns {Stats[]} */
const statsOfItems = ({ stats, workloads }) => [stats, ...workloads.map((it) => it.stats)];

/** @param {Reading} reading @returns {[tone: string, headline: string]} */
function verdict({ pipelines, lanes }) {
  const among = (state) => pipelines.filter((it) => it.state === state).length;
  const part = (state) => `${count(among(state))} of ${plural(pipelines.length, 'pipeline')} ${state}`;
  const paused = lanes.find((lane) => lane.limit === 0);
  if (among('overloaded')) return ['overloaded', part('overloaded')];
  if (among('stuck')) return ['stuck', part('stuck')];
  if (among('unprotected')) return ['unprotected', part('unprotected')];
  if (paused) return ['paused', `Lane ${paused.name} is paused`];
  if (among('paused')) return ['paused', part('paused')];
  if (pipelines.flatMap(statsOfItems).some(({ fleet }) => fleet?.store === 'Lost')) {
    return ['stuck', 'The fleet’s store does not answer'];
  }
  return ['healthy', 'No pipeline is overloaded'];
}

/** @param {Reading} reading */
function details({ pipelines, process }) {
  const line = (pipeline, text) => html('p', named(pipeline.name), ' ', text);
  const troubled = pipelines.filter(isInTrouble).map((it) => line(it, it.why));
  const [last] = pipelines.filter((it) => it.overloads.length).sort((a, b) => b.overloads[0].ended - a.overloads[0].ended);
  const ago = (overload) => `${duration(Math.round(process.now - overload.ended))} ago`;
  return [
    ...troubled,
    !troubled.length && last && line(last, `last refused work ${ago(last.overloads[0])}: ${reasonsOf(last.overloads[0])}`),
  ].slice(0, 4);
}

/**
 * @param {Processes} processes
 * @param {?string} staleness What to say in place of the verdict, if that may no longer hold.
 */
function summary({ shown: { reading }, others }, staleness) {
  const { pipelines, process } = reading;
  const sumRate = (read) => rate(total(pipelines, ({ timeline }) => timeline.rate(read)));
  const figures = {
    Running: count(total(pipelines, ({ stats }) => stats.running)),
    Queued: count(total(pipelines, ({ stats }) => stats.queued)),
    Completed: sumRate((stats) => stats.completed),
    Refused: sumRate(refusals),
  };
  const [tone, headline] = staleness ? ['unknown', staleness] : verdict(reading);
  const origin = `Process ${process.pid} (${process.id.slice(0, 6)}), up for ${duration(Math.floor(process.uptime))}.`;
  const company = others > 0 && ` ${others + 1} processes answer at this address, and these figures are of one.`;
  return html(
    `section.summary.${tone}`,
    html('div.verdict', html('strong', headline), !staleness && details(reading), html('p.note.process', origin, company)),
    html('dl', Object.entries(figures).map(([k, v]) => html('div', html('dt', k), html('dd', v)))),
  );
}

/** @param {Reading} reading */
function reloadNotice({ failed_reload: failed }) {
  return failed && html('section.panel.notice.bad',
    html('strong', `The configuration file was refused at ${clockTime(failed.at)}. The old settings are in force.`),
    failed.details.map((text) => html('p', html('bdi', text))));
}

// From a reading to the whole page.

/** More than this would slow the page. Those in trouble come first, and the filter finds the rest. */
const MAX_SHOWN = { pipelines: 48, mappings: 200 };

/** @template T @param {T[]} items @param {keyof MAX_SHOWN} kind @returns {[T[], Element | false]} */
function firstOf(items, kind) {
  const hidden = items.length - MAX_SHOWN[kind];
  const rest = hidden > 0 && html('p.empty', `${count(hidden)} more ${kind}: filter to see them.`);
  return [items.slice(0, MAX_SHOWN[kind]), rest];
}

/** @param {Processes} processes @param {string} filter @param {?string} staleness */
function page(processes, filter, staleness) {
  const reading = filtered(processes.shown.reading, filter);
  const found = reading.pipelines.toSorted((a, b) => isInTrouble(b) - isInTrouble(a));
  const [pipelines, morePipelines] = firstOf(found, 'pipelines');
  const [mappings, moreMappings] = firstOf(reading.mappings, 'mappings');
  const pair = (...parts) => parts.some(Boolean) && html('div.pair', parts);
  return html(
    'main',
    reloadNotice(reading),
    summary(processes, staleness),
    html('section', html('h2', 'Pipelines'), html('div.pipelines', pipelines.map(pipelineCard)),
      !found.length && html('p.empty', nothing(reading, 'There are no pipelines')),
      morePipelines),
    html('section', html('h2', 'Lanes'), html('div.lanes', reading.lanes.map(laneCard))),
    pair(overloadTable(reading), changeTable(reading.changes)),
    pair(callerTable(found, 'Tenant'), callerTable(found, 'Partition')),
    pair(workTable(reading, 'running'), workTable(reading, 'waiting')),
    pair(html('div', routeTable({ ...reading, mappings }), moreMappings), strategyTable(reading.strategies)),
  );
}

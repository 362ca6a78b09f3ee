// What belongs to the text in the filter.

/**
 * A name of a pipeline, lane, workload or route, or a path that it serves, finds the whole pipeline. A tenant or a partition finds
 * the pipeline with only its own rows.
 * @param {Reading} reading
 * @param {string} text
 * @returns {Reading}
 */
function filtered(reading, text) {
  if (text === '') return reading;
  const matches = (...names) => names.some((it) => it?.toLowerCase().includes(text.toLowerCase()));
  const serving = servingPath(reading, text);
  const isMeant = (mapping) => matches(mapping.pattern) || serving.mappings.includes(mapping);
  const routed = new Set([...reading.mappings.filter(isMeant).map((it) => it.pipeline), ...serving.pipelines]);
  const isNamed = (it) => matches(it.name, it.lane, ...[...it.workloads, ...it.routes].map(({ name }) => name));
  const callers = (all) => all.filter(({ name }) => matches(name));
  const work = (all) => all.filter(({ tenant }) => matches(tenant));

  const pipelines = reading.pipelines.flatMap((it) => {
    if (isNamed(it) || routed.has(it.name)) return [it];
    const own = {
      tenants: callers(it.tenants),
      partitions: callers(it.partitions),
      longest_running: work(it.longest_running),
      longest_waiting: work(it.longest_waiting),
      overloads: it.overloads.filter((it) => callers([...it.tenants, ...it.partitions]).length),
      observed_overloads: [],
    };
    return Object.values(own).some((rows) => rows.length) ? [{ ...it, ...own, more_tenants: false, more_partitions: false }] : [];
  });
  const names = new Set(pipelines.filter((it) => isNamed(it) || !routed.has(it.name)).map((it) => it.name));
  return {
    ...reading,
    filter: text,
    pipelines,
    lanes: reading.lanes.filter(({ name }) => matches(name) || pipelines.some((it) => it.lane === name)),
    mappings: reading.mappings.filter((it) => isMeant(it) || names.has(it.pipeline)),
    strategies: reading.strategies.filter((it) => matches(it.name, it.pipeline) || names.has(it.pipeline)),
    changes: reading.changes.filter((it) => matches(...it.details)),
  };
}

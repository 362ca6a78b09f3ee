// What the page remembers of one pipeline of one process.

/** Seconds that the charts span. */
const SPAN = 60;
/** Seconds over which rates are taken. */
const RECENT = 5;
/** Nothing is known of the time between readings that are further apart than this. */
const GAP = 3.5;

/** @param {Stats} stats */
const refusals = (stats) => stats.rejected + stats.expired;
/** @type {<T>(items: T[], read: (item: T) => number) => number} */
const total = (items, read) => items.reduce((sum, item) => sum + read(item), 0);

/**
 * The first is work submitted to the pipeline itself, which many pipelines never have.
 * @param {Pipeline} pipeline
 */
function workloadsInUse({ workloads: [own, ...declared] }) {
  return own.stats.submitted > 0 || !declared.length ? [own, ...declared] : declared;
}

/** @param {Pipeline} pipeline */
function isShortOfThreads({ stats, most_threads: threads }) {
  return stats.peak_threads > 0 && threads < stats.limit && stats.running <= stats.threads;
}

/**
 * The most that can run, which the lane or the workloads may hold below the pipeline's limit.
 * @param {Pipeline} pipeline
 */
function capacity(pipeline) {
  const own = isShortOfThreads(pipeline) ? pipeline.most_threads : pipeline.stats.limit;
  return Math.min(own, total(workloadsInUse(pipeline), (it) => it.stats.limit));
}

/** @typedef {{time: number, stats: Stats, capacity: number, oldestWait: ?number}} Sample */

class Timeline {
  /** @type {Sample[][]} Each stretch has no gap. */
  #stretches = [];

  /** @param {number} time The process's uptime. @param {Pipeline} pipeline */
  add(time, pipeline) {
    const isShown = (sample) => sample.time > time - SPAN - 2;
    this.#stretches = this.#stretches.map((it) => it.filter(isShown)).filter((it) => it.length);
    if (!(time - this.#stretches.at(-1)?.at(-1).time <= GAP)) this.#stretches.push([]);
    const oldestWait = pipeline.longest_waiting[0]?.elapsed ?? null;
    this.#stretches.at(-1).push({ time, stats: pipeline.stats, capacity: capacity(pipeline), oldestWait });
  }

  /**
   * How fast a count has grown lately, per second. It is NaN until there are two readings.
   * @param {(stats: Stats) => number} read
   */
  rate(read) {
    const samples = this.#stretches.at(-1);
    const last = samples.at(-1);
    const first = samples.findLast(({ time }) => time <= last.time - RECENT) ?? samples[0];
    return (read(last.stats) - read(first.stats)) / (last.time - first.time);
  }

  /**
   * The points of each stretch, without those for which `read` gives NaN.
   * @param {(sample: Sample, before: Sample) => number} read
   * @returns {Point[][]}
   */
  points(read) {
    const now = this.#stretches.at(-1).at(-1).time;
    const point = (it, index, all) => [now - it.time, read(it, all[index - 1] ?? it)];
    const stretches = this.#stretches.map((it) => it.map(point).filter(([, value]) => !isNaN(value)));
    return stretches.filter((points) => points.length);
  }

  refusalRates() {
    return this.points((it, before) => (refusals(it.stats) - refusals(before.stats)) / (it.time - before.time));
  }

  waits() {
    return this.points((it, before) => Timeline.#wait(it, before) || (it === before ? NaN : 0));
  }

  latestWait() {
    const samples = this.#stretches.at(-1);
    return Timeline.#wait(samples.at(-1), samples.at(-2) ?? samples.at(-1));
  }

  /** The mean wait of what started. If nothing did, the wait of what is stuck at the front. */
  static #wait({ stats, oldestWait }, { stats: { wait_time: before } }) {
    const started = stats.wait_time.count - before.count;
    return started > 0 ? (stats.wait_time.sum - before.sum) / started : oldestWait ?? NaN;
  }

  /** @param {Pipeline} pipeline @param {boolean} isPaused @param {number} now A moment. @returns {State} */
  state({ overloaded, observed_overloads: [observed], last_end: lastEnd, stats }, isPaused, now) {
    const recent = this.#stretches.at(-1).slice(-2);
    const { oldestWait } = recent.at(-1);
    const hasJustEnded = lastEnd !== null && now - lastEnd < RECENT;
    // The rate is unknown at first, and where replicas take turns to answer.
    const isStill = oldestWait > RECENT && !hasJustEnded && !(this.rate((it) => it.wait_time.count) > 0);
    if (overloaded) return 'overloaded';
    if (oldestWait !== null && (isPaused || isStill)) return 'stuck';
    if (isPaused) return 'paused';
    if (observed?.ongoing) return 'unprotected';
    if (recent.every((it) => it.stats.queued > 0)) return 'queueing';
    return stats.running > 0 || hasJustEnded ? 'healthy' : 'idle';
  }
}

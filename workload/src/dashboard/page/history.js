// What the page remembers of each pipeline. The server keeps no history for it.

/** Seconds that the charts span. */
const SPAN = 60;
/** Seconds over which rates are taken, and for which a refusal marks its pipeline. */
const RECENT = 5;

const refusals = (stats) => stats.rejected + stats.expired;
const total = (items, read) => items.reduce((sum, item) => sum + read(item), 0);

/** The first is work submitted to the pipeline itself, which many pipelines never have. */
function workloadsInUse({ workloads: [own, ...declared] }) {
  return own.stats.submitted > 0 || !declared.length ? [own, ...declared] : declared;
}

/** The most that can run, which the workloads' limits may hold below the pipeline's. */
function capacity(pipeline) {
  return Math.min(pipeline.stats.limit, total(workloadsInUse(pipeline), (it) => it.stats.limit));
}

class Timeline {
  samples = [];

  add(time, pipeline) {
    // Counts only fall when the process has restarted.
    if (pipeline.stats.submitted < this.samples.at(-1)?.stats.submitted) this.samples = [];
    this.samples = this.samples.filter((sample) => sample.time > time - SPAN - 2);
    const oldestWait = pipeline.longest_waiting[0]?.elapsed ?? 0;
    this.samples.push({ time, stats: pipeline.stats, capacity: capacity(pipeline), oldestWait });
  }

  /** How fast a count has grown lately, per second. */
  rate(read) {
    const last = this.samples.at(-1);
    const first = this.samples.findLast(({ time }) => time <= last.time - RECENT) ?? this.samples[0];
    return first === last ? 0 : (read(last.stats) - read(first.stats)) / (last.time - first.time);
  }

  /** `[seconds ago, value]` for each sample, where `read` also gets the one before. */
  points(read) {
    const now = this.samples.at(-1).time;
    return this.samples.map((it, index) => [now - it.time, read(it, this.samples[index - 1] ?? it)]);
  }

  refusalRates() {
    return this.points((it, before) =>
      (refusals(it.stats) - refusals(before.stats)) / (it.time - before.time || 1));
  }

  /** The mean wait of what started. If nothing did, the wait of what is stuck at the front. */
  waits() {
    return this.points(({ stats, oldestWait }, { stats: { wait_time: before } }) => {
      const started = stats.wait_time.count - before.count;
      return started > 0 ? (stats.wait_time.sum - before.sum) / started : oldestWait;
    });
  }

  /** `[reason, per second]`, the commonest first. */
  reasons() {
    const all = Object.entries(REFUSALS);
    const rates = all.map(([outcome, text]) => [text, this.rate((it) => it.outcomes[outcome])]);
    return rates.filter(([, perSecond]) => perSecond > 0).sort((a, b) => b[1] - a[1]);
  }

  state(isFull) {
    const recent = this.samples.slice(-RECENT);
    if (isFull || this.rate(refusals) > 0) return 'overloaded';
    if (recent.slice(-2).every(({ stats }) => stats.queued > 0)) return 'queueing';
    const isActive = recent.at(-1).stats.running > 0 || this.rate((it) => it.submitted) > 0;
    return isActive ? 'healthy' : 'idle';
  }
}

let timelines = new Map();

/** Records a reading, and gives each of its pipelines a `timeline` and a `state`. */
function remember(data, time) {
  const known = timelines;
  timelines = new Map();
  for (const pipeline of data.pipelines) {
    // A pipeline may be named as its lane's own queue is.
    let key = `${pipeline.lane}/${pipeline.name}`;
    while (timelines.has(key)) key += '\n';
    pipeline.timeline = known.get(key) ?? new Timeline();
    pipeline.timeline.add(time, pipeline);
    pipeline.state = pipeline.timeline.state(pipeline.overloaded);
    timelines.set(key, pipeline.timeline);
  }
  return data;
}

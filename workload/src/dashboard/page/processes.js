// Several processes may answer at one address. Each has its own history, and the page shows one.

/** Seconds after which a process that has not answered counts as gone. */
const SILENCE = 6;

class Process {
  /** @type {Reading} */
  reading;
  /** Seconds on the page's clock. */
  heardAt = 0;
  /** @type {Map<string, Timeline>} */
  #timelines = new Map();

  /** Gives each pipeline its `timeline`, `state` and `why`. @param {Reading} reading @param {number} now */
  hear(reading, now) {
    const known = this.#timelines;
    [this.reading, this.heardAt, this.#timelines] = [reading, now, new Map()];
    for (const pipeline of reading.pipelines) {
      // A pipeline may be named as its lane's own queue is.
      let key = `${pipeline.lane}/${pipeline.name}`;
      while (this.#timelines.has(key)) key += '\n';
      pipeline.timeline = known.get(key) ?? new Timeline();
      pipeline.timeline.add(reading.process.uptime, pipeline);
      pipeline.state = pipeline.timeline.state(pipeline, isPaused(pipeline, reading), reading.process.now);
      pipeline.why = isInTrouble(pipeline) ? why(pipeline) : null;
      this.#timelines.set(key, pipeline.timeline);
    }
  }

  get isInTrouble() {
    return this.reading.pipelines.some(isInTrouble);
  }
}

/** @param {Pipeline} pipeline */
const isInTrouble = ({ state }) => ['overloaded', 'stuck', 'unprotected'].includes(state);

/** What its trouble is. @param {Pipeline} pipeline */
function why(pipeline) {
  const { state, timeline, overloads: [latest], longest_waiting: [oldest], binding_limit: limit } = pipeline;
  if (state === 'unprotected') {
    const wouldRefuse = timeline.rate((it) => it.would_refuse);
    return observedSigns(pipeline.observed_overloads[0]) + (wouldRefuse > 0 ? `. It would refuse ${rate(wouldRefuse)}` : '');
  }
  if (state === 'stuck') return `Work has waited for ${duration(oldest?.elapsed)}${limit ? `: ${limit}` : ''}`;
  if (!latest?.ongoing) return 'No room for new work';
  const rates = latest.refusals.map(([outcome]) => [outcome, timeline.rate((it) => it.outcomes[outcome])]);
  const present = rates.filter(([, perSecond]) => perSecond > 0).sort((a, b) => b[1] - a[1]);
  const reasons = present.map(([outcome, perSecond]) => `${REFUSALS[outcome]} (${rate(perSecond)})`);
  return `Refusing: ${reasons.join(', ') || reasonsOf(latest)}`;
}

/** A fleet's share is none while it is not needed. @param {Pipeline} pipeline @param {Reading} reading */
function isPaused(pipeline, { lanes }) {
  const { lane, stats, workloads } = pipeline;
  const hasNoSlots = ({ stats: own }) => own.limit === 0 && !own.fleet && !stats.fleet;
  const { limit, queued } = lanes.find(({ name }) => name === lane);
  const lacksThreads = limit === 0 && (stats.peak_threads > 0 || (queued > 0 && stats.queued > 0));
  return lacksThreads || workloadsInUse(pipeline).every(hasNoSlots) || workloads.some((it) => hasNoSlots(it) && it.stats.queued > 0);
}

class Processes {
  /** @type {Map<string, Process>} */
  #all = new Map();
  /** @type {?Process} */
  shown = null;
  /** How many others have answered lately. */
  others = 0;

  /** @param {Reading} reading @param {number} now */
  hear(reading, now) {
    const { id, uptime } = reading.process;
    const process = this.#all.get(id) ?? new Process();
    process.hear(reading, now);
    this.#all.set(id, process);
    for (const [key, other] of this.#all) if (now - other.heardAt > SPAN) this.#all.delete(key);
    // One that was last heard before this one started has been replaced by it.
    const live = [...this.#all.values()].filter((it) => now - it.heardAt <= Math.min(SILENCE, uptime));
    const candidates = [this.shown, process, ...live].filter((it) => live.includes(it));
    this.shown = candidates.find((it) => it.isInTrouble) ?? candidates[0];
    this.others = live.length - 1;
  }
}

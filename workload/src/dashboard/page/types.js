// The shape of data.json, as far as the page's types need it. This file is not served.
// Times are in seconds, and moments in seconds since the Unix epoch.

/**
 * @typedef {{p99: number, max: number, count: number, sum: number}} Times
 * @typedef {{of: string, own: number, total: number, limit: number}} Share
 * @typedef {{store: string, replicas: number, shares: Share[]}} Fleet
 * @typedef {Record<string, number> & {outcomes: Record<string, number>, fleet: ?Fleet, load: ?number,
 *   retries: number, retries_denied: number, wait_time: Times, run_time: Times, executor_delay: Times}} Stats
 * @typedef {{name: string, calls: number, slot_time: number, refused: number}} Caller
 * @typedef {{began: number, ended: number, ongoing: boolean, refusals: [string, number][],
 *   tenants: Caller[], partitions: Caller[], limit_changes: LimitChange[]}} Overload
 * @typedef {{began: number, ended: number, ongoing: boolean, would_refuse: number,
 *   longest_wait: ?number}} ObservedOverload
 * @typedef {{at: number, routes: string[], other_routes: number, from: ?number, to: ?number,
 *   reason: string}} LimitChange
 * @typedef {{name: string, tenant: ?string, elapsed: number}} Work
 * @typedef {{name: string, elastic: boolean, observed: boolean, limits: string[],
 *   open_breakers: number, partitions: number, stats: Stats}} Workload
 * @typedef {'overloaded' | 'stuck' | 'paused' | 'unprotected' | 'queueing' | 'healthy' | 'idle'} State
 * @typedef {{name: string, running: number, queued: number, limit: number, threads: number,
 *   peak_threads: number}} Lane
 * @typedef {{kind: string, pattern: string, pipeline: string, workload: ?string, hit: boolean}} Mapping
 * @typedef {{at: number, call: string, accepted: boolean, details: string[]}} Change
 * @typedef {{name: string, pipeline: string, instances: number, jobs: Record<string, number>}} Strategy
 */

/**
 * @typedef {object} Pipeline
 * @property {string} name
 * @property {string} description
 * @property {string} lane
 * @property {string} queue
 * @property {number} max_queue_depth
 * @property {?number} max_latency
 * @property {string[]} limits
 * @property {{name: string, running: number, limit: number}[]} limited_routes
 * @property {boolean} overloaded Whether it has just refused work, or has no room for more.
 * @property {boolean} observed
 * @property {number} most_threads
 * @property {?string} binding_limit
 * @property {Stats} stats
 * @property {Workload[]} workloads
 * @property {Overload[]} overloads
 * @property {ObservedOverload[]} observed_overloads
 * @property {{name: string, requests: number, refused: number}[]} routes Those of the adaptive layer.
 * @property {?number} last_end
 * @property {boolean} more_tenants
 * @property {boolean} more_partitions
 * @property {Caller[]} tenants
 * @property {Caller[]} partitions
 * @property {Work[]} longest_running
 * @property {Work[]} longest_waiting
 * @property {Timeline} timeline Added by the page.
 * @property {State} state Added by the page.
 * @property {?string} why Added by the page, if it is in trouble.
 */

/**
 * @typedef {object} Reading
 * @property {{id: string, pid: number, uptime: number, now: number}} process
 * @property {Lane[]} lanes
 * @property {Pipeline[]} pipelines
 * @property {Mapping[]} mappings
 * @property {Strategy[]} strategies
 * @property {Change[]} changes
 * @property {?Change} failed_reload
 * @property {?string} default_pipeline
 * @property {string} [filter] Added by the page, if it has left anything out.
 * @property {{file: string, warnings: string[]}} advice
 */

/** @typedef {[ago: number, value: number]} Point */
/** @typedef {Record<string, string | number | boolean>} Attributes */
/** @typedef {Node | string | false | null | undefined | Child[]} Child */

// Which route serves a path.

/** As in `GET /orders/7`, or without the method. @param {string} text */
function parseRoute(text) {
  const [, method, exact, path] = text.match(/^(?:(\w+)\s+)?(=?)(\/[^?]*)/) ?? [];
  return path && { method: method?.toUpperCase(), isExact: exact !== '', segments: path.split('/').filter(Boolean) };
}

/**
 * How well a route fits a request, as text that sorts: by its segments, and then by its leftmost literal.
 * @param {string} pattern
 * @param {ReturnType<typeof parseRoute>} request
 * @param {boolean} coversRest Whether it takes what lies below it, as a mapping does and a router's pattern does not.
 * @returns {?string}
 */
function fit(pattern, request, coversRest) {
  const route = parseRoute(pattern);
  if (!route || (route.method && request.method && route.method !== request.method)) return null;
  const isParameter = (segment) => segment.includes('{');
  const takesRest = (coversRest && !route.isExact) || route.segments.at(-1)?.includes('*');
  const rest = request.segments.length - route.segments.length;
  const fits = route.segments.every((it, at) => isParameter(it) || it === request.segments[at]);
  if (!fits || rest < 0 || (rest > 0 && !takesRest)) return null;
  return String(route.segments.length).padStart(3, '0') + route.segments.map((it) => +!isParameter(it)).join('');
}

/**
 * @template T
 * @param {T[]} routes @param {(route: T) => ?string} fitOf
 * @returns {T[]} Several, if they differ only in their methods.
 */
function bestFitting(routes, fitOf) {
  const best = routes.map(fitOf).filter(Boolean).sort().at(-1);
  return routes.filter((it) => best && fitOf(it) === best);
}

/**
 * What serves the text, if that is a path: its mappings, and the names of its pipelines.
 * @param {Reading} reading @param {string} text
 * @returns {{mappings: Mapping[], pipelines: string[]}}
 */
function servingPath({ mappings, pipelines, default_pipeline: fallback }, text) {
  const request = parseRoute(text);
  if (!request) return { mappings: [], pipelines: [] };
  const mapped = bestFitting(mappings, (it) => (it.kind === 'route' ? fit(it.pattern, request, true) : null));
  if (mapped.length) return { mappings: mapped, pipelines: mapped.map((it) => it.pipeline) };
  const adaptive = pipelines.filter((it) => it.routes.some(({ name }) => fit(name, request, false)));
  return { mappings: [], pipelines: adaptive.length ? adaptive.map((it) => it.name) : [fallback].filter(Boolean) };
}

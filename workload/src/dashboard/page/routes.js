// Which route serves a path.

/** As in `GET /orders/7`, or without the method. @param {string} text */
function parseRoute(text) {
  const [, method, exact, path] = text.match(/^(?:(\w+)\s+)?(=?)(\/[^?]*)/) ?? [];
  return path && { method: method?.toUpperCase(), isExact: exact !== '', segments: path.split('/').filter(Boolean) };
}

/**
 * How well a route fits a request, as text that sorts: by its segments, its leftmost literal, its method, and then by being exact.
 * @param {string} pattern
 * @param {ReturnType<typeof parseRoute>} request
 * @param {boolean} coversRest Whether it takes what lies below it, as a mapping does and a router's pattern does not.
 * @returns {?string}
 */
function fit(pattern, request, coversRest) {
  const route = parseRoute(pattern);
  const methods = [undefined, request.method === 'HEAD' && 'GET', request.method];
  if (!route || (request.method && !methods.includes(route.method))) return null;
  const isParameter = (segment) => segment.includes('{');
  const takesRest = (coversRest && !route.isExact) || route.segments.at(-1)?.includes('*');
  const rest = request.segments.length - route.segments.length;
  const fits = route.segments.every((it, at) => isParameter(it) || it === request.segments[at]);
  if (!fits || rest < 0 || (rest > 0 && !takesRest)) return null;
  const literals = route.segments.map((it) => +!isParameter(it));
  return [String(literals.length).padStart(3, '0'), ...literals, methods.indexOf(route.method), +route.isExact].join('');
}

/**
 * @param {Mapping[]} mappings @param {ReturnType<typeof parseRoute>} request
 * @returns {Mapping[]} For a request without a method, the best for each method.
 */
function bestFitting(mappings, request) {
  const routes = mappings.filter((it) => it.kind === 'route');
  const methods = new Set(request.method ? [request.method] : ['GET', ...routes.map((it) => parseRoute(it.pattern)?.method ?? 'GET')]);
  return [...methods].flatMap((method) => {
    const fits = routes.map((it) => fit(it.pattern, { ...request, method }, true));
    const best = fits.filter(Boolean).sort().at(-1);
    return routes.filter((_, at) => fits[at] === best);
  });
}

/**
 * What serves the text, if that is a path: its mappings, and the names of its pipelines.
 * @param {Reading} reading @param {string} text
 * @returns {{mappings: Mapping[], pipelines: string[]}}
 */
function servingPath({ mappings, pipelines, default_pipeline: fallback }, text) {
  const request = parseRoute(text);
  if (!request) return { mappings: [], pipelines: [] };
  const mapped = bestFitting(mappings, request);
  if (mapped.length) return { mappings: mapped, pipelines: mapped.map((it) => it.pipeline) };
  const adaptive = pipelines.filter((it) => it.routes.some(({ name }) => fit(name, request, false)));
  return { mappings: [], pipelines: adaptive.length ? adaptive.map((it) => it.name) : [fallback].filter(Boolean) };
}

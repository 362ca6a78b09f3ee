// Small charts, drawn in a box of 100 by 100 that the style sheet stretches.

const peak = (points) => Math.max(0, ...points.map(([, value]) => value));

function stretched(attributes, ...shapes) {
  return svg('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', ...attributes }, shapes);
}

/** `points` as an area, under the dashed line of `ceiling`. The scale is at least `floor`. */
function chart(points, { ceiling = [], floor, format }) {
  const top = Math.max(floor, peak(points), peak(ceiling));
  const x = (ago) => (100 - (100 * ago) / SPAN).toFixed(2);
  const y = (value) => (98 - (92 * value) / top).toFixed(2);
  const path = (all) => `M${all.map(([ago, value]) => `${x(ago)} ${y(value)}`).join('L')}`;
  const summary = `Peak in the last minute: ${format(peak(points))}`;
  return stretched(
    { class: 'chart', role: 'img', 'aria-label': summary },
    svg('title', {}, summary),
    svg('path', { class: 'area', d: `${path(points)}V100H${x(points[0][0])}Z` }),
    svg('path', { class: 'line', d: path(points) }),
    ceiling.length > 0 && svg('path', { class: 'ceiling', d: path(ceiling) }),
  );
}

function meter(value, most) {
  const isFull = value >= most;
  const width = isFull ? 100 : (100 * value) / most;
  const attributes = { class: isFull ? 'meter full' : 'meter', 'aria-hidden': true };
  return stretched(attributes, svg('rect', { width: width.toFixed(1), height: 100 }));
}

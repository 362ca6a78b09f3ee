// Small charts, drawn in a box of 100 by 100 that the style sheet stretches.

/** @param {Point[][]} stretches */
const peak = (stretches) => Math.max(0, ...stretches.flat().map(([, value]) => value));

/** @param {Attributes} attributes @param {...Child} shapes */
function stretched(attributes, ...shapes) {
  return svg('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', ...attributes }, shapes);
}

/**
 * An area for each stretch, under the dashed line of `ceiling`. The scale is at least `floor`.
 * @param {Point[][]} stretches
 * @param {{ceiling?: Point[][], floor: number, format: (value: number) => string}} options
 */
function chart(stretches, { ceiling = [], floor, format }) {
  const top = Math.max(floor, peak(stretches), peak(ceiling));
  const x = (ago) => (100 - (100 * ago) / SPAN).toFixed(2);
  const y = (value) => (98 - (92 * value) / top).toFixed(2);
  const line = (points) => `M${points.map(([ago, value]) => `${x(ago)} ${y(value)}`).join('L')}`;
  const area = (points) => `${line(points)}V100H${x(points[0][0])}Z`;
  const summary = `Peak in the last minute: ${format(peak(stretches))}`;
  return stretched(
    { class: 'chart', role: 'img', 'aria-label': summary },
    svg('title', {}, summary),
    svg('path', { class: 'area', d: stretches.map(area).join('') }),
    svg('path', { class: 'line', d: stretches.map(line).join('') }),
    svg('path', { class: 'ceiling', d: ceiling.map(line).join('') }),
  );
}

/** @param {number} value @param {number} most */
function meter(value, most) {
  const isFull = value >= most;
  const width = isFull ? 100 : (100 * value) / most;
  const attributes = { class: isFull ? 'meter full' : 'meter', 'aria-hidden': true };
  return stretched(attributes, svg('rect', { width: width.toFixed(1), height: 100 }));
}

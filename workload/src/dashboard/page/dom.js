// Building and updating the page. A string only ever becomes a text node or an attribute's value.

/** @param {Element} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

/** `html('p.note', 'text')` is a paragraph of the class `note`. @param {string} selector @param {...Child} children */
function html(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const attributes = classes.length ? { class: classes.join(' ') } : {};
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {...Child} children */
function svg(tag, attributes, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/** Makes `shown` equal to `wanted` in place, so that selections and scroll positions survive. @param {Node} shown @param {Node} wanted */
function patch(shown, wanted) {
  if (shown.nodeName !== wanted.nodeName) return shown.replaceWith(wanted);
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const [old, fresh] = [[...shown.childNodes], [...wanted.childNodes]];
  fresh.forEach((child, index) => (old[index] ? patch(old[index], child) : shown.append(child)));
  old.slice(fresh.length).forEach((child) => child.remove());
}

/** So many characters at the end of a long name are always shown, since names often differ only there. */
const TAIL = 8;

/** A user's text. Its middle may be left out, so it is its own tooltip. @param {string} text */
function named(text) {
  if (text.trim() === '') return html('i.name', text === '' ? '(empty)' : '(blank)');
  const characters = [...new Intl.Segmenter().segment(text)].map((it) => it.segment);
  const parts = [characters.slice(0, -TAIL), characters.slice(-TAIL)].map((it) => html('span', it.join('')));
  return fill(html('bdi.name'), { title: text }, characters.length > 1.5 * TAIL ? parts : [text]);
}

/**
 * A heading that starts with `#` is over figures. One with `~` is left out on a narrow screen.
 * @param {string[]} headings
 * @param {unknown[][]} rows
 */
function table(headings, rows) {
  const kinds = headings.map((it) => (it[0] === '#' ? '.figure' : '') + (it.includes('~') ? '.extra' : ''));
  const row = (tag, cells) => html('tr', cells.map((cell, at) => html(tag + kinds[at], cell)));
  const head = row('th', headings.map((heading) => heading.replace(/^#?~?/, '')));
  return html('table', html('thead', head), html('tbody', rows.map((cells) => row('td', cells))));
}

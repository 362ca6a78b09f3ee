// The advice. It stands apart from the rest of the page, so that it can be read and copied while that changes.

class AdvicePanel {
  #section;

  /** @param {HTMLElement} section */
  constructor(section) {
    this.#section = section;
    const copy = section.querySelector('button');
    copy.addEventListener('click', () => {
      getSelection().selectAllChildren(section.querySelector('pre'));
      // Unlike the clipboard's API, this works on a page without TLS.
      const isCopied = document.execCommand('copy');
      copy.textContent = isCopied ? 'Copied' : 'Selected';
      // A selection keeps newer advice from being shown.
      if (isCopied) getSelection().removeAllRanges();
      setTimeout(() => (copy.textContent = 'Copy'), 2000);
    });
  }

  get #isSelected() {
    return !getSelection().isCollapsed && getSelection().containsNode(this.#section, true);
  }

  /** Keeps the panel where it is on the screen, while what is above it changes. @param {() => void} change */
  keepInPlace(change) {
    const top = () => this.#section.getBoundingClientRect().top;
    const [before, isInUse] = [top(), this.#isSelected || (scrollY > 0 && top() < innerHeight)];
    change();
    if (isInUse) scrollBy(0, top() - before);
  }

  /** @param {Reading['advice']} advice */
  show({ file, warnings }) {
    if (this.#isSelected) return;
    // Any more stay in the text.
    const listed = warnings.slice(0, 2 * MOST_ROWS);
    const proposal = file.split('\n').filter((line) => !listed.some((it) => line === `# Warning: ${it}`)).join('\n');
    const items = listed.map((text) => html('li', html('bdi', text)));
    patch(this.#section.querySelector('.panel'), html('div.panel', html('ul', items), html('pre', proposal)));
    this.#section.hidden = false;
  }
}

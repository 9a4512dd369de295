export const byId = id => document.getElementById(id);

/** Children that are strings become text, never markup. Those that are false or undefined are left out. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(child => child !== false && child !== undefined));
  return node;
}

/** On a small screen the message may lie far from what was pressed. */
export function showError(node, text) {
  node.textContent = text;
  node.scrollIntoView({block: 'nearest'});
}

/** A button that starts and stops would take a double click, or a held key, as both. */
export function ignoreRepeatedPresses() {
  const ignore = event => {
    if (event.target.closest?.('button') == null) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener('click', event => event.detail > 1 && ignore(event), {capture: true});
  addEventListener('keydown', event => event.repeat && event.key === 'Enter' && ignore(event), {capture: true});
}

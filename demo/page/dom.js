export const byId = id => document.getElementById(id);

/** Children that are strings become text, never markup. Those that are false or undefined are left out. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(child => child !== false && child !== undefined));
  return node;
}

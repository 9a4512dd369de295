/** For the script that carries its own tfjs-core. Core keeps its engine on the global object, where the page's TF.js has one too. */
const KEEPS_THEM_PRIVATE = `const namespace = {location: globalThis.location};
const singletons = new Map();

export const getGlobalNamespace = () => namespace;

export function getGlobal(key, make) {
  if (!singletons.has(key)) singletons.set(key, make());
  return singletons.get(key);
}
`;

export const PRIVATE_CORE = {
  name: 'private-core',
  load: {filter: {id: /tfjs-core[\\/]dist[\\/]global_util\.js$/}, handler: () => KEEPS_THEM_PRIVATE},
};

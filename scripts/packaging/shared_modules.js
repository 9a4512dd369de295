/**
 * The ONNX script adds kernels to the backend, and so needs modules of the main script. Copies would number operations and
 * values anew, so the main script offers it the very functions that it imports.
 */
import {rolldown} from 'rolldown';

/** Where they are, in the main script's global. */
export const SHARED = 'WebGPUCustomBackend.sharedWithLoader';
/** The first two are the global itself. The last has no state, and costs less as a copy. */
const NOT_OFFERED = /src[\\/](index|api|arithmetic)\.ts$/;
const PACKAGE = /^[^.\\/]+(\/|$)|^node:/;

/** The entry's code, and all the modules that it imports, other than packages and `external`. */
async function follow(input, external = []) {
  const modules = [];
  const plugins = [{name: 'modules', moduleParsed: ({id}) => void modules.push(id)}];
  const bundle = await rolldown({input, external: [PACKAGE, ...external], plugins, resolve: {symlinks: false}, logLevel: 'silent',
    makeAbsoluteExternalsRelative: false});
  const {output: [{code}]} = await bundle.generate();
  await bundle.close();
  // They are parsed in parallel, and a build must not depend on which came first.
  return {code, modules: modules.sort()};
}

/** The names that the loader imports from each module of the main entry. */
export async function sharedWithLoader(main, loader) {
  const {modules} = await follow(main);
  const {code} = await follow(loader, modules);
  const shared = new Map(modules.filter(path => !NOT_OFFERED.test(path)).map(path => [path, []]));
  for (const [, names, path] of code.matchAll(/^import \{(.*)\} from (".*");$/gm)) {
    shared.get(JSON.parse(path))?.push(...names.split(',').map(name => name.trim().split(' ')[0]));
  }
  // A name that several of the loader's modules import can come under several aliases.
  return new Map([...shared].map(([path, names]) => [path, [...new Set(names)]]));
}

/** A plugin that makes `entry` offer them. */
export function offering(shared, entry) {
  const imports = [...shared].map(([path, names]) => `import {${names}} from ${JSON.stringify(path)};`);
  const offer = `import {WebGPUCustomBackend} from './api';\n${imports.join('\n')}\n${SHARED} = {${[...shared.values()].flat()}};`;
  return {name: 'offering', transform: (code, id) => id === entry ? {code: `${code}\n${offer}`, map: null} : null};
}

/** Builds dist/: ES modules, CommonJS, script-tag bundles, the bundler plugins and types. Only package.json's dependencies are left out. */
import {mkdirSync, rmSync, writeFileSync} from 'node:fs';
import {dirname, join} from 'node:path';
import {gzipSync} from 'node:zlib';
import {build} from 'rolldown';
import {ROOT} from './bundle.js';
import {BUNDLERS, declarationFiles} from './packaging/declarations.js';
import {banner, noticesFile} from './packaging/notices.js';
import {PRIVATE_CORE} from './packaging/private_core.js';
import {parseProgram} from './packaging/program.js';
import {offering, SHARED, sharedWithLoader} from './packaging/shared_modules.js';

const DIST = join(ROOT, 'dist');
const [INDEX, API] = ['src/index.ts', 'src/api.ts'].map(path => join(ROOT, path));
const ENTRIES = {
  'index': INDEX, 'node': 'src/node.ts', 'onnx': 'src/onnx/index.ts', 'onnx-node': 'src/node/onnx.ts',
  'ort': 'src/ort/index.ts', 'ort-node': 'src/node/ort.ts', 'plugin-runtime': 'src/ort/plugin_runtime.ts',
};
const PLUGINS = Object.fromEntries(BUNDLERS.map(name => [name, `src/plugin/${name}.ts`]));
const CORE = '@tensorflow/tfjs-core';
/** Not members of `tf`, as stock's exports are, because `tf` has a `registerBackend` of its own. */
const GLOBALS = {index: 'tfWebGPUCustom', onnx: 'tfWebGPUCustomOnnx'};
const SCRIPT = {format: 'iife', minify: true, comments: false};

/** What a script tag says when a global that it needs is missing. */
const MISSING_GLOBALS = {
  tf: 'needs TF.js as the global tf. Load tfjs before this script. Beside a library that carries its own TF.js, ' +
      'first set window.tf to that one, such as human.tf or faceapi.tf.',
  [GLOBALS.index]: 'needs its main script, tf-backend-webgpu-custom.min.js, to be loaded before the ONNX one.',
};

function guardOf(name) {
  const message = JSON.stringify(`tfjs-backend-webgpu-custom ${MISSING_GLOBALS[name]}`);
  return `if (typeof ${name} === 'undefined') throw new Error(${message});`;
}

function write(path, text) {
  mkdirSync(dirname(join(DIST, path)), {recursive: true});
  writeFileSync(join(DIST, path), text);
}

/** Returns the chunks that it wrote. */
async function bundle(input, output, external = [CORE], plugins = []) {
  const {output: files} = await build({
    cwd: ROOT,
    input,
    plugins,
    external: ['webgpu', /^node:/, ...external],
    transform: {target: 'es2022'},
    // So that the files are the same wherever node_modules really is.
    resolve: {symlinks: false},
    checks: {bundlerTimings: false},
    onwarn: warning => {
      throw new Error(warning.message);
    },
    output: {
      // The banner and the notices file stand for each source file's licence header.
      comments: {legal: false, jsdoc: false}, postBanner: chunk => banner(chunk.moduleIds),
      sourcemap: true, generatedCode: {symbols: false}, ...output,
    },
  });
  return files.filter(file => file.type === 'chunk');
}

function bundleScript(entry, file, {external = [], plugins = []}) {
  const globals = id => id === CORE ? 'tf' : [INDEX, API].includes(id) ? GLOBALS.index : `${GLOBALS.index}.${SHARED}`;
  const guards = ['tf', ...entry === 'index' ? [] : [GLOBALS.index]].map(guardOf).join('\n');
  const output = {...SCRIPT, name: GLOBALS[entry], globals, banner: guards, file: join(DIST, file)};
  return bundle(ENTRIES[entry], output, [CORE, ...external], plugins);
}

rmSync(DIST, {recursive: true, force: true});
for (const [path, text] of Object.entries(declarationFiles(parseProgram()))) write(`types/${path}`, text);

const modules = await bundle(ENTRIES, {format: 'esm', dir: join(DIST, 'esm')});

const commonJs = await bundle(ENTRIES, {
  format: 'cjs', dir: join(DIST, 'cjs'), entryFileNames: '[name].cjs', chunkFileNames: '[name]-[hash].cjs', strict: true, exports: 'named',
});
// In Node, `import` gets the CommonJS too, so an application that also has a `require` of it holds one backend class.
for (const {name, exports} of commonJs.filter(chunk => chunk.isEntry)) {
  const named = `export const {${exports.filter(each => each !== 'default').join(', ')}} = entry;\n`;
  const byDefault = exports.includes('default') ? 'export default entry.default;\n' : '';
  write(`cjs/${name}.mjs`, `import entry from './${name}.cjs';\n\n${named}${byDefault}`);
}

for (const [format, extension] of [['esm', 'js'], ['cjs', 'cjs']]) {
  const names = {entryFileNames: `[name].${extension}`, chunkFileNames: `[name]-[hash].${extension}`};
  await bundle(PLUGINS, {format, dir: join(DIST, 'plugin'), strict: true, ...names}, ['enhanced-resolve', 'unplugin']);
}

const shared = await sharedWithLoader(INDEX, join(ROOT, ENTRIES.onnx));
const [main] = await bundleScript('index', 'tf-backend-webgpu-custom.min.js', {plugins: [offering(shared, INDEX)]});
const [onnx] = await bundleScript('onnx', 'tf-backend-webgpu-custom-onnx.min.js', {external: [INDEX, API, ...shared.keys()]});
// One script is the whole runtime, with the name of onnxruntime-web's global.
const [ort] = await bundle(
    ENTRIES.ort, {...SCRIPT, name: 'ort', exports: 'named', file: join(DIST, 'tf-backend-webgpu-custom-ort.min.js')}, [], [PRIVATE_CORE]);
write('THIRD_PARTY_NOTICES.txt', noticesFile([...modules, ort].flatMap(chunk => chunk.moduleIds)));

const kilobytes = data => (Buffer.byteLength(data) / 1000).toFixed(1);
// Not on stdout, where `npm pack` prints the tarball's name.
for (const {fileName, code} of [main, onnx, ort]) {
  console.error(`${fileName}: ${kilobytes(code)} KB, ${kilobytes(gzipSync(code, {level: 9}))} KB gzipped`);
}

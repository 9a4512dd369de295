/** An application with libraries of every kind, each with a mock onnxruntime-web of its own that only says which it is. */
import {symlinkSync} from 'node:fs';
import {join} from 'node:path';
import {writeFiles} from './bundlers.js';

const mockOf = name => `
  const env = {wasm: {}};
  class Tensor {}
  const InferenceSession = {create: async () => ({inputNames: ['${name} at ' + env.wasm.wasmPaths], outputNames: []})};
  (globalThis.loadedMocks ??= []).push('${name}');`;

function modernMock(folder, name) {
  const exports = {'.': './all.mjs', './wasm': './wasm.mjs', './webgpu': './webgpu.mjs', './ort-wasm.mjs': './ort-wasm.mjs'};
  return {
    [`${folder}/package.json`]: JSON.stringify({name: 'onnxruntime-web', exports}),
    [`${folder}/ort-wasm.mjs`]: 'export default \'no runtime\';',
    ...Object.fromEntries(['all', 'wasm', 'webgpu'].map(part =>
      [`${folder}/${part}.mjs`, `${mockOf(`${name} ${part}`)}\nexport {env, InferenceSession, Tensor};`])),
  };
}

const library = (folder, file, code) => ({[`${folder}/package.json`]: JSON.stringify({main: file}), [`${folder}/${file}`]: code});
const STORE = 'node_modules/.pnpm';

const FILES = {
  ...modernMock('node_modules/onnxruntime-web', 'hoisted'),

  // As transformers.js 4, with its copy where npm nests it.
  ...modernMock('node_modules/feeding/node_modules/onnxruntime-web', 'nested'),
  ...library('node_modules/feeding', 'index.mjs', `import * as ort from 'onnxruntime-web/webgpu';
    ort.env.wasm.wasmPaths = 'feeding/';
    export const feeds = session => session.inputNames.includes("num_logits_to_keep");
    export {ort};`),

  // As vad-web, where pnpm puts it.
  ...modernMock(`${STORE}/onnxruntime-web@1/node_modules/onnxruntime-web`, 'linked'),
  ...library(`${STORE}/requiring@1/node_modules/requiring`, 'index.js', `const ort = require('onnxruntime-web/wasm');
    ort.env.wasm.wasmPaths = 'requiring/';
    exports.ort = ort;`),

  // As @xenova/transformers, whose copy is CommonJS with no exports map.
  'node_modules/old/node_modules/onnxruntime-web/package.json': '{"main": "node.js", "browser": "web.js"}',
  'node_modules/old/node_modules/onnxruntime-web/web.js': `${mockOf('old')}\nmodule.exports = {env, InferenceSession, Tensor};`,
  ...library('node_modules/old', 'index.mjs', 'export const load = async () => (await import(\'onnxruntime-web\')).default;'),

  'src/index.js': `import * as direct from 'tfjs-backend-webgpu-custom/ort';
    import {env, InferenceSession} from 'onnxruntime-web';
    import asset from 'onnxruntime-web/ort-wasm.mjs';
    import {ort as feeding} from 'feeding';
    import {load} from 'old';
    import requiring from 'requiring';

    env.wasm.wasmPaths = 'application/';
    const model = await (await fetch(new URLSearchParams(location.search).get('model'))).arrayBuffer();
    const old = await load();
    const sessions = await Promise.allSettled([
      feeding.InferenceSession.create(new Uint8Array(model), {executionProviders: ['webgpu', 'wasm']}),
      requiring.ort.InferenceSession.create(model, 0),
      old.InferenceSession.create(model, 0, model.byteLength, {freeDimensionOverrides: {}}),
      InferenceSession.create(model),
      direct.InferenceSession.create(model),
    ]);
    // The manual's line for use with no plugin now gives a stand-in.
    direct.env.fallback = () => import('onnxruntime-web');
    sessions.push({value: await direct.InferenceSession.create(model)});
    report({
      asset, loaded: globalThis.loadedMocks ?? [],
      lastInputs: sessions.map(({value, reason}) => value?.inputNames.at(-1) ?? reason.message),
      areSessions: sessions.every(({value}) => value instanceof feeding.InferenceSession),
      isOneEngine: [feeding, requiring.ort, old].every(ort => ort.Tensor === direct.Tensor && ort.env.webgpu === direct.env.webgpu),
    });`,
};

export function writeMockLibraries(folder) {
  writeFiles(folder, FILES);
  const link = (name, from) => symlinkSync(join(folder, STORE, `${name}@1/node_modules`, name), join(folder, from, name), 'junction');
  link('onnxruntime-web', `${STORE}/requiring@1/node_modules`);
  link('requiring', 'node_modules');
}

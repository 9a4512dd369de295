/** What fallback_test.js runs in a page. */
import * as ort from 'tfjs-backend-webgpu-custom/ort';

const {env, InferenceSession, Tensor} = ort;
/** As a library that was written for onnxruntime-web's WebGPU provider. */
const OPTIONS = {executionProviders: ['webgpu'], preferredOutputLocation: 'gpu-buffer'};

/** Runs the model twice at once, and then on an output of its own. */
async function use(address) {
  const progress = [];
  const session = await InferenceSession.create(address, {...OPTIONS, onProgress: fraction => progress.push(fraction)});
  const firsts = await Promise.all([1, 2].map(value => session.run({x: new Tensor('float32', [value, 1], [1, 2])})));
  const {y} = await session.run({x: firsts[1].y});
  const report = {...session.engine, isOurTensor: y instanceof Tensor, location: y.location, values: [...await y.getData()], progress};
  await session.release();
  return report;
}

globalThis.visit = async addresses => {
  let loads = 0;
  Object.assign(env.wasm, {wasmPaths: '/wasm/', numThreads: 1});
  env.fallback = () => import(new URL('ort.min.mjs', location).href).finally(() => loads++);
  const reports = [];
  for (const address of addresses) reports.push({...await use(address).catch(({message}) => ({message})), loads});
  return reports;
};

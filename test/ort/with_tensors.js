/** What an application may do with a decoder's cache, which is on the GPU here and on the host in onnxruntime-web. */
import './local_fetch.js';
import {env, InferenceSession, Tensor} from 'onnxruntime-web';

env.wasm.wasmPaths = new URL('wasm/shared/', location).href;

function posted(value) {
  const {port1, port2} = new MessageChannel();
  port1.postMessage(value);
  return new Promise(resolve => port2.onmessage = ({data}) => resolve(data));
}

const USES = {
  getData: async cache => [...await cache.getData(true), cache.location, ...cache.data],
  reshape: cache => [cache.reshape([3, 4]).dims, [...cache.reshape([12]).data]],
  toImageData: cache => [...cache.toImageData().data],
  toDataURL: cache => cache.toDataURL(),
  async postMessage(cache) {
    const {dataLocation, type, dims, size, cpuData} = await posted(cache);
    return [dataLocation, type, dims, size, [...cpuData]];
  },
};

export async function run() {
  const session = await InferenceSession.create('models/tiny/picture_cache.onnx');
  const past = await Tensor.fromImage(new ImageData(Uint8ClampedArray.from({length: 16}, (_, i) => 17 * i), 2));
  const [results, locations] = [{}, new Set()];
  for (const [name, use] of Object.entries(USES)) {
    const {present} = await session.run({past});
    locations.add(present.location);
    results[name] = await use(present);
  }
  return {results, locations: [...locations], hasOwnData: Object.keys(past).includes('data')};
}

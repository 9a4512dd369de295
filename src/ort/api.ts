/** What `/ort` exports by name, in browsers and in Node. As in onnxruntime-web, the default export holds the same. */
export * from 'onnxruntime-common';
export {env} from './env';

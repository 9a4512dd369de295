/** What `/ort` exports by name, in browsers and in Node. As in onnxruntime-web, the default export holds the same. */
export * from 'onnxruntime-common';
export {type Dispatch, listDispatches, type OnnxNode, whyEager} from '../api';
export {env} from './env';
/** @internal Its type stays onnxruntime's, which is also a namespace. */
export {Tensor} from './tensor';

export interface SessionEngine {
  readonly name: 'webgpu-custom'|'fallback';
  /** Why the session runs on the fallback. Null where it does not. */
  readonly reason: string|null;
}

declare module 'onnxruntime-common' {
  interface InferenceSession {
    /** What the session runs on. Its first run may still move it to `env.fallback`. */
    readonly engine: SessionEngine;
  }

  // eslint-disable-next-line @typescript-eslint/no-namespace -- It is onnxruntime's.
  namespace InferenceSession {
    interface SessionOptions {
      /** Called with the share of `create` that is done, from 0 to 1. */
      onProgress?: (fraction: number) => void;
    }
  }
}

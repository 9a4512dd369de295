/** Offers this engine to onnxruntime-common, whose copy in the bundle is shared with nobody. */
import {type Backend, InferenceSession, registerBackend} from 'onnxruntime-common';
import {offerFlags} from '../backend/register';
import {INSPECTED} from '../capture/sessions';
import type {FileAccess} from '../onnx/load';
import {env} from './env';
import {createHandler, engineOf, inspectorOf} from './router';

/** Libraries name the provider that they were written for, and most of them 'wasm'. */
const PROVIDERS = ['webgpu', 'wasm', 'cpu', 'webgl', 'webnn', 'xnnpack', 'cuda', 'tensorrt', 'dml', 'coreml', 'qnn', 'nnapi'];

export function provide(access: FileAccess): void {
  offerFlags();
  const backend: Backend = {
    // The device is opened with a session, as onnxruntime-common would remember a failure here for ever.
    init: () => Promise.resolve(),
    createInferenceSessionHandler: (source, options = {}) => createHandler(access, source, options, env),
  };
  for (const name of PROVIDERS) registerBackend(name, backend, 0);
  for (const [name, read] of [['engine', engineOf], [INSPECTED, inspectorOf]] as const) {
    Object.defineProperty((InferenceSession as unknown as () => void).prototype, name, {
      get(this: InferenceSession) {
        return read(this);
      },
    });
  }
}

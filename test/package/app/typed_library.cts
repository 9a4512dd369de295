import type {WebGPUCustomBackend} from 'tfjs-backend-webgpu-custom/node';
import type {OnnxModel} from 'tfjs-backend-webgpu-custom/onnx';

export const queueOf = (backend: WebGPUCustomBackend): GPUQueue => backend.queue;
export const inputNames = (model: OnnxModel): string[] => model.inputs.map(({name}) => name);

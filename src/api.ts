/** The whole public API. Unlike index.ts it registers nothing, so `/ort` leaves TF.js's choice of a backend alone. */
export {WebGPUCustomBackend, WebGPUCustomBackend as WebGPUBackend} from './backend/backend';
export {accelerate, type AccelerateOptions, whyEager} from './capture/accelerate/accelerate';
export {capture, type Captured} from './capture/capture';
export {listDispatches} from './capture/list_dispatches';
export type {Dispatch} from './capture/sessions';
export type {OnnxNode} from './runtime/plan';
export {exportTuning, importTuning} from './tuning/file';
export {warmUp, type WarmUpOptions} from './capture/warm_up';
export type {WebGPUMemoryInfo} from './graph/measurements';
export {dropout, randomNormal, randomUniform, truncatedNormal} from './random';
export * from './reductions/index';
export {getMainHeaderString, type ProgramUniforms, type UserProgram as WebGPUProgram} from './programs/custom/user_program';
export {type BackendOptions, registerBackend} from './backend/register';
export * as webgpu_util from './programs/custom/webgpu_util';

/** Importing this module registers 'webgpu-custom'. It is the whole public API. */
import {register} from './register';

export {WebGPUCustomBackend, type WebGPUMemoryInfo} from './backend';
export {capture, type Captured} from './capture/capture';
export {exportTuning, importTuning} from './capture/tuning_file';
export {warmUp, type WarmUpOptions} from './capture/warm_up';
export * from './reductions/index';
export type {WebGPUProgram} from './programs/program';

register();

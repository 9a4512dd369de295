/** Importing this module registers 'webgpu-custom'. It is the whole public API. */
import {register} from './register';

export {WebGPUCustomBackend, type WebGPUMemoryInfo} from './backend';
export type {WebGPUProgram} from './programs/program';

register();

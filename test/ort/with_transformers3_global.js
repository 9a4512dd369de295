/** transformers.js 3 on this engine, through the global. */
import {run as runWith} from './with_transformers3.js';
import * as ort from 'tfjs-backend-webgpu-custom/ort';

export const run = job => runWith(job, ort);

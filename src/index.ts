/** Importing this module registers 'webgpu-custom'. */
import {register} from './backend/register';

export * from './api';

register();

/** Prepares the specs of a bundle for karma-jasmine. */
import 'tfjs-backend-webgpu-custom';
import {installRunChecks} from './run_checks.js';
import {collectShaders} from './shader_collection.js';

installRunChecks(globalThis.testOptions);
const karma = globalThis.__karma__;
if (karma.config.collectsShaders) collectShaders(() => GPUDevice, shader => karma.info({shader}));

/** Karma starts jasmine itself, and sets a spec filter of its own on the way. */
export function start() {
  const env = jasmine.getEnv();
  const {specFilter} = env.configuration();
  const {execute} = env;
  env.execute = (...args) => {
    env.configure({specFilter});
    return execute.apply(env, args);
  };
}

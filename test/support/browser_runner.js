/** Prepares the specs of a bundle for karma-jasmine. */
import 'tfjs-backend-webgpu-custom';
import {installRunChecks} from './run_checks.js';

installRunChecks(globalThis.testOptions);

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

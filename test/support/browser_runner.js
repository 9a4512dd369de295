/** Prepares the specs of a bundle for karma-jasmine. */
import 'tfjs-backend-webgpu-custom';
import {excuseSpec, installRunChecks} from './run_checks.js';
import {collectShaders} from './shader_collection.js';

installRunChecks(globalThis.testOptions);
const karma = globalThis.__karma__;
if (karma.config.collectsShaders) collectShaders(() => GPUDevice, shader => karma.info({shader}));

/** Core's specs that need what a browser may lack. Where it does, they are reported as not run. */
const NEEDS_H264 = /fromPixels for HTMLVideoElement$/;
const hasH264 = document.createElement('video').canPlayType('video/mp4; codecs="avc1.42E01E"') !== '';

function canRun(spec) {
  if (hasH264 || !NEEDS_H264.test(spec.getFullName())) return true;
  karma.info({notRun: `"${spec.getFullName().trim()}", because this browser cannot decode H.264`});
  excuseSpec();
  return false;
}

/** Karma starts jasmine itself, and sets a spec filter of its own on the way. */
export function start() {
  const env = jasmine.getEnv();
  const {specFilter} = env.configuration();
  const {execute} = env;
  env.execute = (...args) => {
    env.configure({specFilter: spec => specFilter(spec) && canRun(spec)});
    return execute.apply(env, args);
  };
}

/** Runs the specs of a bundle under jasmine, over Dawn. */
import './calm_polling.js';
import 'tfjs-backend-webgpu-custom/node';
import jasmineRequire from 'jasmine-core/lib/jasmine-core/jasmine.js';
import {saveShader, SHADER_FOLDER} from '../../scripts/shader_folder.js';
import {NOT_OFFERED} from './optional_paths.js';
import {requestDawnAdapter} from '../../src/node/dawn_adapter';
import {installRunChecks} from './run_checks.js';
import {collectShaders} from './shader_collection.js';

const core = jasmineRequire.core(jasmineRequire);
const env = core.getEnv();
Object.assign(globalThis, jasmineRequire.interface(core, env));
env.configure({random: false});
globalThis.requestTestAdapter = requestDawnAdapter;
installRunChecks(globalThis.testOptions);
if (SHADER_FOLDER !== undefined) collectShaders(async () => (await import('webgpu')).globals.GPUDevice, saveShader);

const SLOW_SPEC_MS = 10000;
const counts = {passed: 0, failed: 0, notRun: 0, pending: 0, excluded: 0};

function printFailures({fullName = 'the run', failedExpectations}) {
  for (const {message, stack} of failedExpectations.slice(0, 3)) {
    const frames = (stack ?? '').split('\n').filter(line => /^\s+at /.test(line) && !/jasmine/.test(line)).slice(0, 4);
    console.log(`FAILED ${fullName}\n  ${message.slice(0, 1500)}\n${frames.join('\n')}`);
  }
}

env.addReporter({
  specDone(result) {
    counts[result.status === 'pending' && result.pendingReason === NOT_OFFERED ? 'notRun' : result.status]++;
    printFailures(result);
    if (result.duration > SLOW_SPEC_MS) console.log(`slow: ${result.fullName} (${Math.round(result.duration / 1000)} s)`);
  },
  suiteDone: printFailures,
  jasmineDone(result) {
    printFailures(result);
    console.log(`${counts.passed} passed, ${counts.failed} failed, ${counts.notRun} not run on this adapter, ${
      counts.pending} disabled by their authors, ${Math.round(result.totalTime / 1000)} s`);
    process.exit(result.overallStatus === 'passed' ? 0 : 1);
  },
});

export function start() {
  // Node would end with success if a spec waited for something that never comes.
  process.exitCode = 1;
  env.execute();
}

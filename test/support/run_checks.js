/** What fails any run beside its specs: a GPU error that nobody caught, a failed check, or too few specs. */
import {Check} from '../../src/runtime/errors/checks';

const gpuErrors = [];
let errorsExpected = 0;

/** Runs a spec's body that provokes GPU errors on purpose. */
export async function expectingGpuErrors(body) {
  errorsExpected++;
  try {
    await body();
    // Error scopes resolve later than the reads that they fail.
    await new Promise(resolve => setTimeout(resolve, 200));
  } finally {
    errorsExpected--;
  }
}

function report(message) {
  if (errorsExpected === 0) gpuErrors.push(message);
}

const watched = new WeakSet();

/** Errors in work that no spec reads would otherwise pass unseen. */
export function watchDevice(device) {
  if (watched.has(device)) return;
  watched.add(device);
  device.addEventListener('uncapturederror', event => report(event.error.message));
  device.lost.then(info => info.reason === 'destroyed' || report(`The device was lost: ${info.message}`));
}

let specsExcused = 0;

/** For a spec that has been reported as not run. */
export function excuseSpec() {
  specsExcused++;
}

export function installRunChecks({grep, fewestSpecs}) {
  const {fail} = Check.prototype;
  Check.prototype.fail = function(...args) {
    fail.apply(this, args);
    report(this.error.message);
  };
  const env = jasmine.getEnv();
  if (grep !== undefined) env.configure({specFilter: spec => new RegExp(grep).test(spec.getFullName().trimStart())});
  jasmine.DEFAULT_TIMEOUT_INTERVAL = 300000;
  let specsRun = 0;
  afterEach(() => {
    specsRun++;
    if (gpuErrors.length > 0) throw new Error(`GPU error: ${gpuErrors.splice(0).join('\n')}`);
  });
  afterAll(async () => {
    await new Promise(resolve => setTimeout(resolve, 500));
    if (gpuErrors.length > 0) throw new Error(`GPU error: ${gpuErrors.join('\n')}`);
    if (specsRun + specsExcused < fewestSpecs) throw new Error(`Only ${specsRun} specs ran, of at least ${fewestSpecs}.`);
  });
}

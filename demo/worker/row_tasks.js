/** Runs the rows of `npm run bench`. */
import {wrapParts} from '../../bench/profiling.js';
import {idOf, referenceIdOf, rowOf, ROWS} from '../../bench/rows/index.js';
import {RECORDED_REFERENCES} from '../../bench/rows/recorded_references.js';
import {loadModel} from '../../bench/site_models.js';
import {makeShadersCold} from './cold_shaders.js';
import {startCpu, startEngine} from './engines.js';
import {areAllZero, withGpuUse} from './evidence.js';

/** The field of a result that says whether a timed part used the GPU. */
const USE_FIELDS = {'steady': 'usedGpu', 'second pass': 'usedGpu', 'captured': 'capturedUsedGpu', 'accelerated': 'acceleratedUsedGpu'};

function checkOf(row) {
  if (row.reference === undefined) return 'sampled elements, worked out in float64';
  return idOf(row) in RECORDED_REFERENCES ? 'the cpu backend’s first three losses, recorded earlier' : 'every output of the cpu backend';
}

export function listRows() {
  return ROWS.map(row => ({
    id: idOf(row), group: row.group, name: row.name, checkedAgainst: checkOf(row),
    tolerance: row.tolerance, needsFeature: row.needsFeature, referenceId: referenceIdOf(row),
  }));
}

export async function rowReference({id}) {
  await startCpu();
  return RECORDED_REFERENCES[id] ?? rowOf(id).reference({loadModel});
}

/** A row throws on a wrong result, so one that returns has passed its check. */
export async function measureRow({id, backend, budgetMs, reference}) {
  const row = rowOf(id);
  makeShadersCold();
  const engine = await startEngine(backend, row.flags);
  const gpuUse = {};
  wrapParts(async (part, work) => {
    const {value, usedGpu} = await withGpuUse(work);
    if (part in USE_FIELDS) gpuUse[USE_FIELDS[part]] = usedGpu;
    return value;
  });
  const result = await engine.guard(row.measure(engine, {budgetMs, reference, loadModel}));
  return {...result, ...gpuUse, check: reference !== undefined && areAllZero(reference) ? 'zeros' : 'passed'};
}

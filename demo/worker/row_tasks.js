/** Runs the rows of `npm run bench`, and one of the page's own, which `start`s engines that are not TF.js backends. */
import {wrapParts} from '../../bench/profiling.js';
import {idOf, referenceIdOf, ROWS as BENCH_ROWS} from '../../bench/rows/index.js';
import {RECORDED_REFERENCES} from '../../bench/rows/recorded_references.js';
import {loadModel} from '../../bench/site_models.js';
import {COLD_ONNX_ROW} from './cold_onnx/row.js';
import {makeShadersCold} from './cold_shaders.js';
import {startCpu, startEngine} from './engines.js';
import {areAllZero, withGpuUse} from './evidence.js';

const ROWS = [COLD_ONNX_ROW, ...BENCH_ROWS];
const rowOf = id => ROWS.find(row => idOf(row) === id);

/** The field of a result that says whether a timed part used the GPU. */
const USE_FIELDS = {'steady': 'usedGpu', 'first pass': 'usedGpu', 'captured': 'capturedUsedGpu', 'accelerated': 'acceleratedUsedGpu'};

function checkOf(row) {
  if (row.reference === undefined) return 'sampled elements, worked out in float64';
  return idOf(row) in RECORDED_REFERENCES ? 'the cpu backend’s first three losses, recorded earlier' : 'every output of the cpu backend';
}

export function listRows() {
  return ROWS.map(row => ({
    id: idOf(row), group: row.group, name: row.name, checkedAgainst: row.checkedAgainst ?? checkOf(row), contenders: row.contenders,
    tolerance: row.tolerance, needsFeature: row.needsFeature, isFromCold: row.isFromCold, referenceId: referenceIdOf(row),
  }));
}

export async function rowReference({id}) {
  await startCpu();
  return RECORDED_REFERENCES[id] ?? rowOf(id).reference({loadModel});
}

/** A row throws on a wrong result, so one that returns has passed its check. */
export async function measureRow({id, key, backend, budgetMs, reference}) {
  const row = rowOf(id);
  makeShadersCold();
  const engine = await (row.start?.(key) ?? startEngine(backend, row.flags));
  const gpuUse = {};
  wrapParts(async (part, work) => {
    const {value, usedGpu} = await withGpuUse(work);
    if (part in USE_FIELDS) gpuUse[USE_FIELDS[part]] = usedGpu;
    return value;
  });
  const result = await engine.guard(row.measure(engine, {budgetMs, reference, loadModel}));
  return {...result, ...gpuUse, check: reference !== undefined && areAllZero(reference) ? 'zeros' : 'passed'};
}

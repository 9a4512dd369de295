/** Runs the rows of `npm run bench`. */
import {idOf, referenceIdOf, rowOf, ROWS} from '../../bench/rows/index.js';
import {RECORDED_REFERENCES} from '../../bench/rows/recorded_references.js';
import {loadModel} from '../../bench/site_models.js';
import {makeShadersCold} from './cold_shaders.js';
import {startCpu, startEngine} from './engines.js';

function checkOf(row) {
  if (row.reference === undefined) return 'sampled elements, worked out in float64';
  return idOf(row) in RECORDED_REFERENCES ? 'the cpu backend’s first three losses, recorded earlier' : 'every output of the cpu backend';
}

export function listRows() {
  return ROWS.map(row => ({
    id: idOf(row), group: row.group, name: row.name, checkedAgainst: checkOf(row),
    referenceId: referenceIdOf(row),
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
  return {...await engine.guard(row.measure(engine, {budgetMs, reference, loadModel})), check: 'passed'};
}

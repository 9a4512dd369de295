/** Rows with WEBGPU_CUSTOM_MIXED_PRECISION set. Stock has no such mode, and runs them in float32. */
import {convertEveryProduct} from '../every_product.js';
import {inputMaker, relativeError, runFrame} from '../frames.js';
import {CUSTOM} from '../backend_names.js';
import {medianMs} from '../timing.js';
import {MODEL_ROWS} from './models.js';
import * as kinds from './operator_kinds.js';
import {operatorRow} from './operators.js';

const OWN_PROCESS = {needsOwnProcess: true, flags: {WEBGPU_CUSTOM_MIXED_PRECISION: true}, needsFeature: 'shader-f16', showsError: true};
/** Far above rounding, which a deep model amplifies, and far below what a wrong product gives. */
const MODEL_TOLERANCE = 0.1;

const OPERATORS = [
  ['matmul 4096³', kinds.matMul(4096, 4096, 4096)],
  ['conv 3x3, 32x56x56x64 to 64', kinds.convolution([32, 56, 56, 64], 3, 64).forward],
];

/** At batch 1 the models' products are too small to be converted, so these rows convert them all, to show the most error. */
function modelRow({group, name, reference}) {
  return {
    group: 'mixed precision in every product', name, reference, referenceId: `${group}/${name}`, tolerance: MODEL_TOLERANCE,
    async measure(engine, {budgetMs, reference, loadModel}) {
      if (engine.name === CUSTOM) convertEveryProduct();
      const model = await loadModel(name);
      const makeInput = inputMaker(model);
      const frame = () => runFrame(input => model.execute(input), makeInput);
      const error = relativeError(await frame(), reference);
      if (!(error <= MODEL_TOLERANCE)) throw new Error(`wrong result, off by ${error}`);
      return {error, ms: await medianMs(frame, budgetMs)};
    },
    async rehearse(engine, {loadModel}) {
      convertEveryProduct();
      const model = await loadModel(name);
      await runFrame(input => model.execute(input), inputMaker(model));
    },
  };
}

export const MIXED_PRECISION_ROWS = [
  ...OPERATORS.map(([name, kind]) => operatorRow('mixed precision', name, kind)),
  ...MODEL_ROWS.map(modelRow),
].map(row => ({...row, ...OWN_PROCESS}));

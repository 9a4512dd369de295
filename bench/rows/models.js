/** Pretrained models at batch 1. A frame makes the input from a typed array, executes, and reads every output. */
import {capture} from 'tfjs-backend-webgpu-custom';
import {inputMaker, relativeError, runFrame} from '../frames.js';
import {CUSTOM} from '../backend_names.js';
import {MODEL_NAMES} from '../model_names.js';
import {profiled} from '../profiling.js';
import {elapsedMs, medianMs} from '../timing.js';

const TOLERANCE = 1e-3;

function modelRow(name) {
  return {
    group: 'models',
    name,
    needsOwnProcess: true,
    async reference({loadModel}) {
      const model = await loadModel(name);
      return (await runFrame(input => model.execute(input), inputMaker(model))).map(values => [...values]);
    },
    async measure(engine, {budgetMs, reference, loadModel}) {
      const model = await loadModel(name);
      const makeInput = inputMaker(model);
      const execute = input => model.execute(input);
      const check = outputs => {
        const error = relativeError(outputs, reference);
        if (!(error <= TOLERANCE)) throw new Error(`wrong result, off by ${error}`);
        return error;
      };
      let outputs;
      const firstMs = await profiled('first frame', () => elapsedMs(async () => outputs = await runFrame(execute, makeInput)));
      const frameMs = (step, part) => medianMs(() => runFrame(step, makeInput), budgetMs, {warmUpMs: budgetMs, part});
      const result = {error: check(outputs), firstMs, ms: await frameMs(execute, 'steady')};
      check(await runFrame(execute, makeInput));
      result.peakBytes = engine.memory.peakBytes;
      if (engine.name === CUSTOM) {
        const step = capture(execute);
        check(await runFrame(step, makeInput));
        result.capturedMs = await frameMs(step, 'captured');
        check(await runFrame(step, makeInput));
      }
      return result;
    },
    async rehearse(engine, {loadModel, heading}) {
      const model = await loadModel(name);
      const execute = input => model.execute(input);
      const captured = capture(execute);
      const steps = {'first frame': execute, 'next frame': execute, 'recording': captured, 'replay': captured};
      for (const [part, step] of Object.entries(steps)) {
        heading(part);
        await runFrame(step, inputMaker(model));
      }
    },
  };
}

export const MODEL_ROWS = MODEL_NAMES.map(modelRow);

/** Pretrained models at batch 1. A frame makes the input from a typed array, executes, and reads every output. */
import * as custom from 'tfjs-backend-webgpu-custom';
import {inputMaker, relativeError, runFrame} from '../frames.js';
import {CUSTOM} from '../backend_names.js';
import {DETECTOR_NAMES, MODEL_NAMES} from '../model_names.js';
import {profiled} from '../profiling.js';
import {runUntilReplaying} from '../replaying.js';
import {elapsedMs, medianMs} from '../timing.js';

const TOLERANCE = 1e-3;

/** `compared` picks what is checked from a frame's outputs. */
function modelRow(group, name, compared = outputs => outputs) {
  return {
    group,
    name,
    needsOwnProcess: true,
    tolerance: TOLERANCE,
    async reference({loadModel}) {
      const model = await loadModel(name);
      return compared(await runFrame(input => model.execute(input), inputMaker(model))).map(values => [...values]);
    },
    async measure(engine, {budgetMs, reference, loadModel}) {
      const model = await loadModel(name);
      const makeInput = inputMaker(model);
      const execute = input => model.execute(input);
      const check = outputs => {
        const error = relativeError(compared(outputs), reference);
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
        const step = custom.capture(execute);
        check(await runFrame(step, makeInput));
        result.capturedMs = await frameMs(step, 'captured');
        check(await runFrame(step, makeInput));
      }
      // An older source tree lacks the export.
      if (engine.name === CUSTOM && custom.accelerate !== undefined) {
        custom.accelerate(model);
        await runUntilReplaying([model], () => runFrame(execute, makeInput));
        result.acceleratedMs = await frameMs(execute, 'accelerated');
        check(await runFrame(execute, makeInput));
      }
      return result;
    },
    async rehearse(engine, {loadModel, heading}) {
      const model = await loadModel(name);
      const execute = input => model.execute(input);
      const captured = custom.capture(execute);
      const steps = {'first frame': execute, 'next frame': execute, 'recording': captured, 'replay': captured};
      for (const [part, step] of Object.entries(steps)) {
        heading(part);
        await runFrame(step, inputMaker(model));
      }
    },
  };
}

/** A prime, so that every channel and column has its turn. */
const SAMPLE_STEP = 101;
const LARGEST_WHOLE_OUTPUT = 50000;

/** A detector's heat map has over a million values, which would make its reference larger than the model. */
function sampled(outputs) {
  return outputs.map(values => values.length <= LARGEST_WHOLE_OUTPUT ? values : values.filter((_, i) => i % SAMPLE_STEP === 0));
}

/** On noise, centernet's 100 best boxes score so alike that rounding may reorder them. Their scores keep their order. */
function sampledWithScores([sizes, heatMap, boxes]) {
  return sampled([sizes, heatMap, boxes.filter((_, i) => i % 6 === 4)]);
}

export const MODEL_ROWS = MODEL_NAMES.map(name => modelRow('models', name));
export const DETECTOR_ROWS = DETECTOR_NAMES.map(name => modelRow('detectors', name, name === 'centernet' ? sampledWithScores : sampled));

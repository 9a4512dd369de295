/** What the driver can ask of a process or a page. Each of those starts one backend, with the flags of its first row. */
import * as tf from '@tensorflow/tfjs-core';
import '@tensorflow/tfjs-backend-cpu';
import {enableProfiles} from '../profiling.js';
import {HUMAN_ROW} from '../rows/human.js';
import {idOf, referenceIdOf, ROWS as PAGE_ROWS} from '../rows/index.js';
import {DETECTOR_ROWS} from '../rows/models.js';
import {RANDOM_ROWS} from '../rows/random.js';
import {RECORDED_REFERENCES} from '../rows/recorded_references.js';
import {recordDispatches} from './recorder.js';

/** The added rows would double what the benchmark page downloads, or need more memory than many GPUs have. */
const ROWS = [...PAGE_ROWS, ...DETECTOR_ROWS, HUMAN_ROW, ...RANDOM_ROWS];
const rowOf = id => ROWS.find(row => idOf(row) === id);

export function makeTasks({startEngine, loadModel}) {
  let engine;
  let recorder;
  return {
    list: () => ROWS.map(row => ({
      id: idOf(row), referenceId: referenceIdOf(row), group: row.group, name: row.name,
      flops: row.flops, showsError: row.showsError, needsOwnProcess: row.needsOwnProcess,
    })),

    async reference({id, anew}) {
      if (!anew && id in RECORDED_REFERENCES) return RECORDED_REFERENCES[id];
      // This keeps the cpu backend from advertising tfjs-node.
      tf.env().set('IS_NODE', false);
      await tf.setBackend('cpu');
      return rowOf(id).reference({loadModel});
    },

    async measure({id, backend, budgetMs, reference, isProfiled}) {
      const row = rowOf(id);
      engine ??= await startEngine(backend, row.flags);
      if (isProfiled) enableProfiles(id);
      const measuring = row.measure(engine, {budgetMs, reference, loadModel});
      return {...await (engine.guard?.(measuring) ?? measuring), adapter: engine.adapter};
    },

    async record({id, backend}) {
      const row = rowOf(id);
      engine ??= await startEngine(backend, row.flags);
      recorder ??= recordDispatches(tf.backend().device);
      await row.rehearse(engine, {loadModel, heading: recorder.heading});
      return {files: recorder.takeFiles()};
    },
  };
}

/** Answers the driver's calls in a process of Node. */
import {readFile} from 'node:fs/promises';
import {join} from 'node:path';
import {CUSTOM, startEngine} from '../../engines.js';
import {importOnnxRuntime} from './onnxruntime_in_node.js';
import {makeTasks} from './tasks.js';

const tasks = makeTasks({
  startBackend: () => startEngine(CUSTOM), importOnnxRuntime: () => importOnnxRuntime(join(__dirname, '..')), readFile,
});
process.on('message', async ({task, options}) => {
  try {
    process.send({value: await tasks[task](options), profiles: []});
  } catch (error) {
    process.send({failure: error.message ?? String(error)});
  }
});
process.on('disconnect', () => process.exit());

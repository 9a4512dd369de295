/** All TF.js work happens in a worker, which answers one message at a time. The page starts a new one for each measurement. */
import {inspectOwnModel, measureOwnModel, ownModelReference} from './own_model_tasks.js';
import {findPose, startPose} from './pose_tasks.js';
import {listRows, measureRow, rowReference} from './row_tasks.js';

const TASKS = {listRows, rowReference, measureRow, inspectOwnModel, ownModelReference, measureOwnModel, startPose, findPose};

const fail = error => postMessage({failure: String(error?.message ?? error)});

onmessage = async ({data: {task, options}}) => {
  try {
    postMessage({value: await TASKS[task](options)});
  } catch (error) {
    fail(error);
  }
};
// A backend can fail in a promise that nothing awaits, and leave its task waiting for ever.
addEventListener('unhandledrejection', event => fail(event.reason));

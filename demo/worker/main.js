/** All TF.js work happens in a worker, which answers one message at a time. The page starts a new one for each measurement. */

/** Each is loaded only when it is called, because a race starts many workers. */
const MODULES = {
  rows: () => import('./row_tasks.js'),
  own: () => import('./own_model_tasks.js'),
  pose: () => import('./pose_tasks.js'),
  text: () => import('./text_tasks.js'),
  selfTest: () => import('./self_test/tasks.js'),
};

const fail = error => postMessage({failure: String(error?.message ?? error)});

onmessage = async ({data: {task, options}}) => {
  try {
    const [module, name] = task.split('.');
    postMessage({value: await (await MODULES[module]())[name](options, news => postMessage({news}))});
  } catch (error) {
    fail(error);
  }
};
// A backend can fail in a promise that nothing awaits, and leave its task waiting for ever.
addEventListener('unhandledrejection', event => fail(event.reason));

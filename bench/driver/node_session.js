/**
 * A session runs the tasks of worker/tasks.js with one version of the backend, in a process of its own. It has
 * `call(task, options)`, for one call at a time, and `close()`.
 */
import {fork} from 'node:child_process';
import {once} from 'node:events';
import {join} from 'node:path';
import {CURRENT} from './options.js';

/** First frames are timed with the NVIDIA driver's shader cache off. */
export const COLD_ENVIRONMENT = {...process.env, __GL_SHADER_DISK_CACHE: '0'};

export function openNodeSession(folder, version, {onProfile} = {}) {
  const child = fork(join(folder, 'versions', `${version}.cjs`), [join(folder, 'models')], {env: COLD_ENVIRONMENT});
  const exited = once(child, 'exit');
  return {
    async call(task, options) {
      const ended = exited.then(([status, signal]) => [{failure: `the process ended early, with ${signal ?? `status ${status}`}`}]);
      child.send({task, options}, () => {});
      const [{value, failure, profiles}] = await Promise.race([once(child, 'message'), ended]);
      if (failure !== undefined) throw new Error(failure);
      for (const {title, profile} of profiles) onProfile(title, profile);
      return value;
    },
    async close() {
      child.kill('SIGKILL');
      await exited;
    },
  };
}

/** Runs one task that needs no GPU. */
export function inNode(folder, task, options) {
  const session = openNodeSession(folder, CURRENT);
  return session.call(task, options).finally(session.close);
}

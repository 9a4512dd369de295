/** A copy of tfjs-core and tfjs-layers beside the one that the specs import. */
import {readFileSync} from 'node:fs';
import {createRequire} from 'node:module';
import {resolve} from 'node:path';
import * as tf from '@tensorflow/tfjs-core';

function evaluate(name, core) {
  const path = resolve(`node_modules/@tensorflow/tfjs-${name}/dist/tf-${name}.node.js`);
  const exports = {};
  const require = id => id === '@tensorflow/tfjs-core' ? core : createRequire(path)(id);
  new Function('exports', 'require', readFileSync(path, 'utf8'))(exports, require);
  return exports;
}

/** Each call gives classes that nothing has patched. */
export function newCopy() {
  // Loading tfjs-layers registers all gradients again, which the other specs must not see.
  const gradients = globalThis._tfGlobals.get('gradRegistry');
  const before = [...gradients];
  const core = evaluate('core');
  const copy = {...core, ...evaluate('layers', core)};
  for (const [name, config] of before) gradients.set(name, config);
  expect([copy.Optimizer === tf.Optimizer, copy.engine() === tf.engine()]).toEqual([false, true]);
  return copy;
}

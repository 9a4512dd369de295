/** Specs for the shader paths that only some adapters can run. With REQUIRE_EVERY_PATH set, a missing one is a failure. */
import * as tf from '@tensorflow/tfjs-core';

/** Whether a device's profile leads to each path, and what the path's shaders contain. */
export const PATHS = {
  subgroups: {name: 'subgroups', isOffered: profile => profile.subgroups !== null, marker: /subgroupShuffle\w*\(/},
  f16: {name: 'f16', isOffered: profile => profile.mixedPrecision !== null, marker: /vec4<f16>/},
  subgroupMatrix: {
    name: 'subgroup matrices',
    isOffered: profile => profile.matrixUnits !== null,
    marker: /subgroupMatrixMultiplyAccumulate/,
  },
};

/** The reason by which a reporter tells these specs from those that their authors disabled. */
export const NOT_OFFERED = 'the adapter does not offer its path';

const reported = new Set();

/** Ends the spec as not run, which is neither passed nor failed, unless the active backend can run the path. */
function requirePath(path) {
  if (path.isOffered(tf.backend().graph.profile)) return;
  if (globalThis.process?.env.REQUIRE_EVERY_PATH) throw new Error(`This adapter does not offer ${path.name}.`);
  if (!reported.has(path.name)) console.log(`not run: the specs for ${path.name}, which this adapter does not offer`);
  reported.add(path.name);
  pending(NOT_OFFERED);
}

/** Like `it`, where the adapter offers the path. */
export function itWhereOffered(path, name, body) {
  it(name, () => {
    requirePath(path);
    return body();
  });
}

/** Like `itWhereOffered`, and fails unless a shader of the path ran. */
export function itOnPath(path, name, body) {
  itWhereOffered(path, name, async () => {
    const run = spyOn(tf.backend().graph.runtime, 'run').and.callThrough();
    await body();
    const didRun = run.calls.allArgs().some(([plan]) => plan.steps.some(step => path.marker.test(step.code)));
    expect(didRun).withContext(`a shader with ${path.name} ran`).toBeTrue();
  });
}

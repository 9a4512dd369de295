/** Finds lavapipe: Mesa's software Vulkan driver, which unlike SwiftShader has f16 and subgroup matrices. */
import {existsSync, readdirSync} from 'node:fs';
import {delimiter, join} from 'node:path';
import {ROOT} from './bundle.js';

/** The environment in which Dawn uses the lavapipe of a conda prefix, or undefined if there is none. */
export function lavapipeEnvironment() {
  const prefix = process.env.LAVAPIPE_PREFIX ?? join(ROOT, 'build/lavapipe');
  const folder = join(prefix, 'share/vulkan/icd.d');
  const manifest = existsSync(folder) ? readdirSync(folder).find(name => name.startsWith('lvp_icd')) : undefined;
  if (manifest === undefined) {
    if (process.env.LAVAPIPE_PREFIX !== undefined) throw new Error(`LAVAPIPE_PREFIX is set, but ${folder} has no lavapipe.`);
    return undefined;
  }
  return {
    VK_DRIVER_FILES: join(folder, manifest),
    // The specs spend their time compiling, not running.
    GALLIVM_PERF: 'nopt',
    LD_LIBRARY_PATH: [join(prefix, 'lib'), process.env.LD_LIBRARY_PATH].filter(Boolean).join(delimiter),
  };
}

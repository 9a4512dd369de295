/** Installs the libraries of test/ort/packages into build/. They are kept apart, so that each has the onnxruntime-web that it pins. */
import {execSync} from 'node:child_process';
import {cpSync, existsSync, readFileSync, renameSync, rmSync} from 'node:fs';
import {join} from 'node:path';
import {ROOT} from '../../scripts/bundle.js';

const SOURCE = join(ROOT, 'test/ort/packages');
const lockIn = folder => readFileSync(join(folder, 'package-lock.json'), 'utf8');

/** Returns the folder that has node_modules. It gets its name only when it is complete. */
export function installPackages({withWeights}) {
  const folder = join(ROOT, 'build', withWeights ? 'ort_packages_with_weights' : 'ort_packages');
  if (existsSync(folder) && lockIn(folder) === lockIn(SOURCE)) return folder;
  const unfinished = `${folder}.unfinished`;
  for (const old of [folder, unfinished]) rmSync(old, {recursive: true, force: true});
  cpSync(SOURCE, unfinished, {recursive: true});
  execSync(`npm ci --ignore-scripts --no-audit --no-fund --omit=optional --${withWeights ? 'include' : 'omit'}=dev`, {cwd: unfinished});
  renameSync(unfinished, folder);
  return folder;
}

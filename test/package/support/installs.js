/** Makes an application outside the checkout, and installs the package in it as a user would. */
import {cpSync, existsSync, mkdtempSync, readFileSync, realpathSync, symlinkSync, writeFileSync} from 'node:fs';
import {tmpdir} from 'node:os';
import {join} from 'node:path';
import {pathToFileURL} from 'node:url';
import {ROOT} from '../../../scripts/bundle.js';
import {writeModelFiles} from './model_files.js';
import {run} from './processes.js';

const {devDependencies, overrides} = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

export const temporaryFolder = () => realpathSync(mkdtempSync(join(tmpdir(), 'webgpu-custom-')));

/** Commits the working tree, as it is now, to a new repository. Returns its URL. */
export function makeRepository(folder) {
  for (const file of run(ROOT, 'git', 'ls-files', '--cached', '--others', '--exclude-standard').split('\n')) {
    if (existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(folder, file));
  }
  const git = (...args) =>
    run(folder, 'git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false', ...args);
  git('init', '--quiet');
  git('add', '--all');
  git('commit', '--quiet', '--message', 'The working tree');
  return `git+${pathToFileURL(folder)}`;
}

/** Packs the checkout's dist/ in such a repository: npm 10 builds whatever it is told, and other tests are reading dist/. */
export function pack(folder) {
  cpSync(join(ROOT, 'dist'), join(folder, 'dist'), {recursive: true});
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'), 'junction');
  return join(folder, run(folder, 'npm', 'pack', '--ignore-scripts', '--silent'));
}

export function install(folder, ...packages) {
  run(folder, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...packages);
}

const asInCheckout = names => names.map(name => `${name}@${devDependencies[name]}`);

/** With transformers.js and every bundler. No page needs onnxruntime-node, which is a large download. */
export function makeWebApplication(folder, tarball) {
  const manifest = {private: true, type: 'module', overrides: {'onnxruntime-node': overrides['onnxruntime-node']}};
  writeFileSync(join(folder, 'package.json'), JSON.stringify(manifest));
  install(folder, tarball, ...asInCheckout([
    '@tensorflow/tfjs-core', '@huggingface/transformers', 'typescript', '@types/node', 'vite', 'webpack', 'webpack-cli', 'esbuild',
    'rollup', '@rollup/plugin-node-resolve', '@rollup/plugin-commonjs',
  ]));
}

export function makeApplication(folder, tarball) {
  cpSync(new URL('../app', import.meta.url), folder, {recursive: true});
  writeFileSync(join(folder, 'package.json'), '{"private": true}');
  writeModelFiles(folder);
  install(folder, tarball, ...asInCheckout(['@tensorflow/tfjs', 'webgpu']));
}

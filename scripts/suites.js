/** The test suites, and their bundles for Node and for a browser. */
import {readdirSync} from 'node:fs';
import {join} from 'node:path';
import {bundle, ROOT} from './bundle.js';

/** How many of tfjs-core 4.22's specs apply to each platform: it declares some only for Chrome. A run of fewer fails. */
const CORE_SPECS = {node: 4225, browser: 4370, firefox: 4351};

function specFiles(platform, suite, only) {
  // Most ONNX specs need Node, so a browser runs only those that are named.
  const own = platform === 'node' ? ['unit', 'gpu', 'node', 'onnx'] : ['gpu', 'browser', ...only === undefined ? [] : ['onnx']];
  const folders = suite === 'pretrained' ? [suite] : own;
  return folders.flatMap(folder => readdirSync(join(ROOT, 'test', folder)).map(file => `./test/${folder}/${file}`))
      .filter(file => file.endsWith('_test.js') && (only === undefined || new RegExp(only).test(file)));
}

/**
 * `suite` is 'core' for tfjs-core's specs, 'own' for the project's, or 'pretrained'. Options: `flags` for TF.js, `grep` for spec
 * names, `files` for the project's spec files, and `name` for the bundle. Core's suite also takes a list of `flags`, and
 * runs once with each. `platform` is 'node', 'browser' for Chromium, or 'firefox'.
 */
export async function bundleSuite(platform, suite, {flags = {}, grep, files, name = `${suite}_${process.pid}`} = {}) {
  const isWhole = grep === undefined && files === undefined;
  const options = {flags, grep, fewestSpecs: suite === 'core' && isWhole ? CORE_SPECS[platform] * [flags].flat().length : 1};
  const target = platform === 'node' ? 'node' : 'browser';
  const specs = suite === 'core' ? ['./test/support/core_suite.js'] : specFiles(platform, suite, files);
  const source = [
    `globalThis.testOptions = ${JSON.stringify(options)};`,
    `const runner = require('./test/support/${target}_runner.js');`,
    ...specs.map(file => `require('${file}');`),
    'runner.start();',
  ];
  return bundle(source.join('\n'), `test/${name}.${platform === 'node' ? 'cjs' : 'js'}`, target);
}

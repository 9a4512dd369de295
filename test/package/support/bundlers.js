/** Builds an application's src/ into a site, with each bundler's own command. */
import {mkdirSync, writeFileSync} from 'node:fs';
import {dirname, join} from 'node:path';
import {run} from './processes.js';
import {codeBlocks} from './samples.js';

const readmeBlock = text => codeBlocks('README.md', 'js').find(({code}) => code.includes(text)).code;
export const README_PAGE = readmeBlock('\'@huggingface/transformers\'');

/** The README's configuration, changed as its comment says. */
export const readmeConfig = bundler => readmeBlock('webgpuCustom()').replace(/\/vite';$/m, `/${bundler}';`);

export const pageWith = script => `<!doctype html><script type="module" src="${script}"></script>`;

export function writeFiles(folder, files) {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), {recursive: true});
    writeFileSync(join(folder, path), text);
  }
}

/** Each has the README's configuration, and what the manual's table adds to it. */
const SET_UPS = {
  vite: () => [{'index.html': pageWith('/src/index.js')}, 'vite', 'build', '--outDir', 'site'],
  webpack: mode => [{}, 'webpack', '--mode', mode, '--output-path', 'site'],
  esbuild: () => [{'build.js': `import {build} from 'esbuild';
    import config from './esbuild.config.js';
    await build({...config, entryPoints: {main: 'src/index.js'}, outdir: 'site', bundle: true, format: 'esm', splitting: true});`},
  'node', 'build.js'],
  rollup: () => [{'whole.config.js': `import commonjs from '@rollup/plugin-commonjs';
    import {nodeResolve} from '@rollup/plugin-node-resolve';
    import config from './rollup.config.js';
    const plugins = [nodeResolve({browser: true}), commonjs(), ...config.plugins];
    export default {input: {main: 'src/index.js'}, output: {dir: 'site'}, plugins};`}, 'rollup', '--config', 'whole.config.js'],
};

export const BUNDLERS = Object.keys(SET_UPS);

/** `folder` lies in the one where the bundlers are installed. Returns the site's folder. */
export function buildSite(folder, bundler, {options = '', mode = 'production'} = {}) {
  const [files, command, ...args] = SET_UPS[bundler](mode);
  writeFiles(folder, {...files, [`${bundler}.config.js`]: readmeConfig(bundler).replace('webgpuCustom()', `webgpuCustom(${options})`)});
  run(folder, command === 'node' ? process.execPath : join(folder, '../node_modules/.bin', command), ...args);
  if (bundler !== 'vite') writeFiles(folder, {'site/index.html': pageWith('main.js')});
  return join(folder, 'site');
}

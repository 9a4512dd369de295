/** gzip looks back only 32 KiB, so a bundle is 3% smaller with like modules together than in the order of their imports. */
import {relative, sep} from 'node:path';
import ts from 'typescript';
import {ROOT} from '../bundle.js';

const LAYERS = ['wgsl', 'shader_preprocessor', 'programs', 'tuning', 'runtime', 'graph', 'backend', 'capture', 'kernels'];

/** Imports that put the cpu backend's kernels first, and then the source, layer by layer. */
export function orderingImports(program) {
  const filesOf = layer => program.getRootFileNames().filter(path => relative(ROOT, path).split(sep)[1].replace('.ts', '') === layer);
  const own = LAYERS.flatMap(layer => filesOf(layer).sort());
  const fromCpu = own.flatMap(path => ts.preProcessFile(program.getSourceFile(path).text).importedFiles)
      .map(({fileName}) => fileName).filter(name => name.startsWith('@tensorflow/tfjs-backend-cpu/'));
  return [...fromCpu.sort(), ...own].map(name => `import ${JSON.stringify(name)};`).join('\n');
}

/** Checks that no default shader spills registers on the GPUs that Mesa can compile for. See docs/development.md. */
import {mkdirSync, readFileSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {parseArgs} from 'node:util';
import {bundle, ROOT} from '../../scripts/bundle.js';
import {ABSENT_GPUS, MESA_PREFIX, runOnAbsentGpu} from '../../scripts/mesa.js';

const {values: options} = parseArgs({options: {
  gpu: {type: 'string'}, family: {type: 'string'}, grep: {type: 'string', default: ''}, table: {type: 'boolean', default: false},
}});
if (options.gpu !== undefined && !Object.hasOwn(ABSENT_GPUS, options.gpu)) {
  throw new Error(`--gpu is '${options.gpu}', but must be one of ${Object.keys(ABSENT_GPUS).join(', ')}.`);
}

const FOLDER = join(ROOT, 'build/registers');
mkdirSync(FOLDER, {recursive: true});
const script = await bundle('import \'./test/registers/on_gpu.js\';', 'registers/on_gpu.cjs', 'node');

/** A shader's figures hold as long as Mesa and Dawn stay the same. */
const CACHE = join(MESA_PREFIX, `figures_${JSON.parse(readFileSync(join(ROOT, 'node_modules/webgpu/package.json'), 'utf8')).version}`);

function shadersOf(gpu, family, pattern) {
  const env = {SHADER_FIGURES: join(FOLDER, `figures_${process.pid}.json`), FIGURES_CACHE: join(CACHE, gpu)};
  const {name, spills} = ABSENT_GPUS[gpu];
  const lines = runOnAbsentGpu(ABSENT_GPUS[gpu], [script, family, pattern], env).split('\n').filter(line => line.startsWith('{'));
  if (lines.length === 0) throw new Error(`No workload matches /${pattern}/.`);
  return lines.map(line => JSON.parse(line)).map(shader => {
    if (shader.figures[spills] === undefined) throw new Error(`The compiler for ${name} no longer reports "${spills}".`);
    return {...shader, spills: shader.figures[spills]};
  });
}

/** Prints what spills, and returns whether nothing does. */
function check(gpu, family) {
  const {name, instructions, others} = ABSENT_GPUS[gpu];
  const shaders = shadersOf(gpu, family, options.grep);
  for (const [i, {workload, code, figures, spills}] of shaders.entries()) {
    if (spills === 0 && !options.table) continue;
    const file = `${gpu}_${family}_${i}.wgsl`;
    writeFileSync(join(FOLDER, file), code);
    const more = [instructions, ...others].map(figure => `${figure} ${figures[figure]}`).join(', ');
    console.log(`${spills > 0 ? 'FAILED ' : ''}${workload}: ${spills} spills, ${more} (build/registers/${file})`);
  }
  const failed = shaders.filter(({spills}) => spills > 0).length;
  const most = failed > 0 ? `, with up to ${Math.max(...shaders.map(({spills}) => spills))} spills` : '';
  console.log(`${name}, family ${family}: ${shaders.length - failed} passed, ${failed} failed${most}`);
  return failed === 0;
}

if (options.family === undefined && !shadersOf('intel', 'nvidia', '^matMul 4096x512x144$').some(({spills}) => spills > 0)) {
  throw new Error('NVIDIA\'s tiles do not spill on Iris Xe, so nothing shows that this check can fail.');
}
const gpus = options.gpu === undefined ? Object.keys(ABSENT_GPUS) : [options.gpu];
const results = gpus.flatMap(gpu => (options.family === undefined ? [gpu, 'default'] : [options.family]).map(family => check(gpu, family)));
process.exit(results.every(Boolean) ? 0 : 1);

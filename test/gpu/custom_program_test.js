import * as tf from '@tensorflow/tfjs-core';
import {capture, webgpu_util, WebGPUBackend} from 'tfjs-backend-webgpu-custom';
import {assertValues, BACKEND, countWork, describeOnGpu} from '../support/backends.js';
import {random} from '../support/inputs.js';
import {expectingGpuErrors} from '../support/run_checks.js';
import {run} from '../support/stock.js';

class Mapping {
  variableNames = ['x'];
  workgroupSize = [64, 1, 1];

  constructor(outputShape, body, fields = {}) {
    this.outputShape = outputShape;
    this.dispatch = webgpu_util.computeDispatch(webgpu_util.flatDispatchLayout(outputShape), outputShape, this.workgroupSize);
    Object.assign(this, {body}, fields);
  }

  getUserCode() {
    return `fn main(index: i32) {\n  if (index >= uniforms.size) { return; }\n  ${this.body}\n}`;
  }
}

const scale = (x, factor) => run(
    new Mapping(x.shape, 'setOutputAtIndex(index, getXByOutputIndex(index) * uniforms.factor);', {uniforms: 'factor: f32'}), [x], 'float32',
    [{type: 'float32', data: [factor]}]);

describeOnGpu('a custom program', {}, () => {
  it('neither compiles nor plans again when a uniform changes', async () => {
    const x = tf.tensor1d([1, 2]);
    const shift = by => run(new Mapping([2], 'store(index, loadX(index) + uniforms.by.y);',
        {getUniforms: () => ({by: {type: 'f32', values: [0, by]}})}), [x]);
    const step = async i => assertValues(await tf.tidy(() => scale(x, i).add(scale(x, -3)).add(shift(i))).data(), [2 * i - 2, 3 * i - 4]);
    await step(0);
    const {plansMade, pipelinesCreated} = await countWork(async () => {
      for (let i = 1; i < 5; i++) await step(i);
    });
    expect([plansMade, pipelinesCreated]).toEqual([0, 0]);
  });

  it('compiles nothing for a new size, and takes a snapshot of the program', async () => {
    await scale(random([3, 5]), 2).data();
    expect((await countWork(() => scale(random([9, 40]), 2).data())).pipelinesCreated).toBe(0);
    const program = new Mapping([2], 'store(index, -loadX(index));');
    const y = run(program, [tf.tensor1d([1, 2])]);
    program.outputShape[0] = program.dispatch[0] = 0;
    expect(await y.array()).toEqual([-1, -2]);
  });

  it('finds zeros where it writes nothing, in a recycled buffer', async () => {
    for (const [body, fields] of [['if (index == 1) { setOutputAtIndex(1, 5.); }'], ['if (index == 1) { result[1] += 5; }'],
      ['if (index > 0 && index < 6) { atomicAdd(&result[1], 1); }', {atomic: true}]]) {
      const x = tf.range(1, 41, 1, 'int32');
      const litter = [1, 2, 3, 4].map(i => x.cast('float32').add(i));
      tf.backend().flush();
      tf.dispose(litter);
      assertValues(await run(new Mapping([40], body, fields), [x]).data(), Array.from({length: 40}, (_, i) => i === 1 ? 5 : 0));
    }
    assertValues(await run(new Mapping([3], ''), [tf.ones([3])]).data(), [0, 0, 0]);
  });

  it('takes part in fusion when it says so', async () => {
    const x = tf.tensor2d(Array.from({length: 40}, (_, i) => i), [5, 8]);
    const fields = {loadFusion: 'any', storeFusion: true};
    const bodies = [['setOutputAtIndex(index, getXByOutputIndex(index) * 2.);', 1], ['result[index] = x[index] * 2.;', 3]];
    for (const [body, dispatches] of bodies) {
      let y;
      const work = await countWork(() => y = tf.tidy(() => run(new Mapping([8, 5], body, fields), [x.transpose().neg()]).add(1)));
      expect(work.dispatches).toBe(dispatches);
      assertValues(await y.data(), Array.from({length: 40}, (_, i) => 1 - 2 * (i % 5 * 8 + Math.floor(i / 5))));
    }
  });

  it('keeps its own functions apart from those of fused ops', async () => {
    const program = {
      ...new Mapping([2], '', {storeFusion: true}),
      getUserCode: () => `fn isNan(a: f32) -> bool { return true; } fn max(a: f32, b: f32) -> f32 { return a + b; }
        fn main(i: i32) { if (isNan(0.)) { store(i, max(loadX(i), 1.)); } }`,
    };
    assertValues(await tf.tidy(() => run(program, [tf.tensor1d([1, 7])]).maximum(3)).data(), [3, 8]);
  });

  it('writes only 0 and 1 to a bool, and handles empty tensors', async () => {
    const truths = run(new Mapping([3], 'setOutputAtIndex(index, getX(index));'), [tf.tensor1d([0, 7, -2])], 'bool');
    assertValues(await truths.cast('int32').data(), [0, 1, 1]);
    expect(scale(tf.zeros([0, 3]), 2).shape).toEqual([0, 3]);
    assertValues(await run(new Mapping([1], 'result[0] = f32(arrayLength(&x)) + 1.;'), [tf.zeros([0])]).data(), [1]);
  });

  it('updates a given output, and not what was computed from it before', async () => {
    const output = tf.tensor1d([1, 2, 3]);
    const before = output.neg();
    tf.backend().runWebGPUProgram(new Mapping([2], 'result[index] += x[index + 1];'), [output], 'float32', [], output);
    assertValues([...await output.data(), ...await before.data()], [3, 5, 3, -1, -2, -3]);
    const overwrite = capture(x => void tf.backend().runWebGPUProgram(new Mapping([3], 'result[index] = 1.;'), [x], 'float32', [], x));
    expect(() => [overwrite(output), overwrite(output)]).toThrowError(/overwrites an input/);
  });

  it('trains through a registered kernel and gradient, eagerly and captured', async () => {
    const kernelFunc = ({inputs: {x}, backend}) => {
      expect(backend instanceof WebGPUBackend).toBe(true);
      const three = backend.makeTensorInfo([], 'float32', [3]);
      const result = backend.runWebGPUProgram(
          new Mapping(x.shape, 'setOutputAtIndex(index, getX(index) * getK());', {variableNames: ['x', 'k']}), [x, three], x.dtype);
      backend.disposeData(three.dataId);
      return result;
    };
    tf.registerKernel({kernelName: 'Triple', backendName: BACKEND, kernelFunc});
    tf.registerGradient({kernelName: 'Triple', gradFunc: dy => ({x: () => scale(dy, 3)})});
    for (const wrap of [step => step, capture]) {
      const w = tf.variable(tf.tensor1d([0, 0]));
      const optimizer = tf.train.sgd(1 / 36);
      const step = wrap(target => optimizer.minimize(() => tf.engine().runKernel('Triple', {x: w}).sub(target).square().sum(), true, [w]));
      const losses = [];
      for (let i = 0; i < 4; i++) losses.push(...await step(tf.tensor1d([24, -48])).data());
      assertValues(losses, [2880, 720, 180, 45], 1e-5);
      assertValues(await w.data(), [7.5, -15], 1e-5);
    }
    tf.unregisterKernel('Triple', BACKEND);
    tf.unregisterGradient('Triple');
  });

  it('is refused by capture if a uniform changes between calls', () => {
    let factor = 1;
    const captured = capture(x => scale(x, factor++));
    expect(() => [captured(tf.ones([2])), captured(tf.ones([2]))]).toThrowError(/change from call to call/);
  });

  it('has a WGSL error reported with its name and its own line, and spoils nothing else', () => expectingGpuErrors(async () => {
    const x = tf.tensor1d([1, 2]);
    const bad = run(new Mapping([2], '/* a\n comment */\n  result[index] = getX(index, 0);', {shaderKey: 'blur'}), [x]);
    const good = scale(x, 2);
    // Independent elementwise ops would otherwise share a dispatch.
    const [derived, unrelated] = [bad.neg(), good.neg()];
    await expectAsync(bad.data()).toBeRejectedWithError(/Mapping \(blur\).*line 5.*'getX'.*\n {2}result\[index\] = getX\(index, 0\);/s);
    await expectAsync(derived.data()).toBeRejectedWithError(/blur/);
    assertValues([...await good.data(), ...await unrelated.data()], [2, 4, -2, -4]);
  }));

  it('broadcasts each lane of a vector, from the host and from the GPU', async () => {
    const reads = width => ['getXByOutputIndex(index)', `getXByOutputIndex(index * ${width})`,
      `getXByOutputCoords(getCoordsFromIndex(index * ${width}))`];
    const shapes = [[[], [8]], [[1], [8]], [[1, 1], [3, 3]], [[2, 1], [2, 4]], [[5, 1], [5, 3]], [[3], [4, 3]], [[8], [3, 8]],
      [[8], [1, 8]], [[2, 1, 6], [2, 3, 6]], [[3, 1], [2, 1, 2, 3, 1]]];
    for (const [outputComponent, dtype] of [[4, 'float32'], [2, 'int32']]) {
      for (const [from, to] of shapes) {
        const onHost = random(from, 1, dtype);
        const wanted = await tf.broadcastTo(onHost, to).data();
        const [plain, ...others] = reads(outputComponent);
        // The other ways of reading add nothing if they agree.
        const body = `let x0 = ${plain}; setOutputAtIndex(index, x0 ${others.map(other => `+ 100. * abs(${other} - x0)`).join(' ')});`;
        for (const [x, loadFusion] of [[onHost], [onHost.neg().neg()], [onHost.neg().neg(), 'any']]) {
          const y = run(new Mapping(to, body, {outputComponent, loadFusion}), [x]);
          assertValues(await y.data(), wanted, 0, `[${from}] to [${to}] by ${outputComponent}`);
        }
      }
    }
  });

  it('counts elements in a broadcast read whose index is not the thread\'s', async () => {
    const code = [
      'fn main(i: i32) { setOutputAtIndex(i, read(i * 4)); } fn read(i: i32) -> vec4f { return getXByOutputIndex(i); }',
      'fn main(i: i32) { let thread = i; { let i = thread * 4; setOutputAtIndex(thread, getXByOutputIndex(i)); } }',
    ];
    for (const text of code) {
      const y = run(new Mapping([2, 4], '', {outputComponent: 4, getUserCode: () => text}), [tf.tensor2d([[1], [2]])]);
      assertValues(await y.data(), [1, 1, 1, 1, 2, 2, 2, 2]);
    }
  });

  it('refuses to broadcast shapes that do not fit, unless it reads them in another way', async () => {
    for (const [from, to] of [[[3], [4]], [[8], [4]], [[6], [2, 3]], [[3, 2], [2, 3]], [[2, 4], [4]], [[2], [1]], [[0], [4]], [[2], []]]) {
      for (const read of ['getXByOutputIndex(index)', 'getXByOutputCoords(getOutputCoords())']) {
        expect(() => run(new Mapping(to, `setOutputAtIndex(index, ${read});`), [tf.ones(from)]))
            .toThrowError(new RegExp(`calls getXByOutput.*\\[${from}\\] does not broadcast to \\[${to}\\]`));
      }
    }
    assertValues(await run(new Mapping([2], 'store(index, loadX(index));'), [tf.tensor1d([1, 2, 3])]).data(), [1, 2]);
    const counts = tf.zeros([2], 'int32');
    const histogram = new Mapping([3], 'atomicAdd(&result[i32(getXByOutputIndex(index))], 1);', {atomic: true});
    tf.backend().runWebGPUProgram(histogram, [tf.tensor1d([1, 0, 1])], 'int32', [], counts);
    assertValues(await counts.data(), [1, 2]);
  });

  describe('with a uniform', () => {
    const echo = (field, given, read = 'uniforms.a') =>
      run(new Mapping([1], `setOutputAtIndex(0, f32(${read}));`, {uniforms: `a: ${field}`}), [tf.ones([1])], 'float32', given);

    it('takes what the stock backend reads rightly', async () => {
      for (const [field, type, value, wanted = value] of [
        ['u32', 'int32', 2], ['i32', 'uint32', 2], ['u32', 'uint32', 2 ** 31], ['i32', 'int32', -(2 ** 31)], ['i32', 'int32', 2.5, 2],
        ['i32', 'int32', true, 1], ['f32', undefined, 2.5], ['f32', 'f32', 2.5], ['f32', 'float32', '2.5', 2.5], ['f32', 'float32', NaN],
      ]) {
        assertValues(await echo(field, [{type, data: [value]}]).data(), [wanted], 0, `${type} for ${field}`);
      }
      assertValues(await echo('vec2f', [{type: 'float32', data: Float32Array.of(1, 2)}], 'uniforms.a.y').data(), [2]);
    });

    it('refuses a type of another kind than the field', () => {
      for (const type of [undefined, 'int', 'i32', 'Int32', 'float32']) {
        for (const [field, count] of [['i32', 1], ['vec2u', 2], ['vec5', 5], ['array<vec4<i32>,2>', 8]]) {
          expect(() => echo(field, [{type, data: new Array(count).fill(2)}]))
              .toThrowError(new RegExp(`'a: ${field}' needs the type 'int32' or 'uint32', not ${type}`));
        }
      }
      for (const [field, count] of [['f32', 1], ['vec3f', 3], ['mat2x2<f32>', 4]]) {
        expect(() => echo(field, [{type: 'int32', data: new Array(count).fill(2)}])).toThrowError(/needs the type 'float32', not int32/);
      }
      expect(() => echo('f32, b: i32', [{type: 'float32', data: [1, 2]}])).toThrowError(/'b: i32' needs/);
    });

    it('refuses what is no number, or does not fit', () => {
      for (const value of [undefined, null, 'two', [1, 2], {}, 2n]) {
        expect(() => echo('f32', [{type: 'float32', data: [value]}])).toThrowError(/'a: f32' cannot hold/);
      }
      for (const value of [undefined, NaN, Infinity, 2 ** 32, -(2 ** 31) - 1]) {
        expect(() => echo('i32', [{type: 'int32', data: [value]}])).toThrowError(new RegExp(`cannot hold ${value}`));
      }
      for (const given of [[null], [2], [{type: 'float32', data: 2}], {type: 'float32', data: [2]}]) {
        expect(() => echo('f32', given)).toThrowError(/must be a list/);
      }
      const declaring = a => () => run(new Mapping([1], '', {getUniforms: () => ({a})}), [tf.ones([1])]);
      expect(declaring({type: 'f32', values: [undefined]})).toThrowError(/cannot hold undefined/);
      expect(declaring({type: 'float32', values: [1]})).toThrowError(/'a: float32' is not/);
      expect(declaring({values: [1]})).toThrowError(/'a: undefined' is not/);
      expect(declaring(undefined)).toThrowError(/must be a list/);
    });
  });

  it('is checked at the call', () => {
    const x = tf.ones([2]);
    const refused = (fields, pattern, ...rest) =>
      expect(() => run(new Mapping([2], 'let at = getOutputCoords();', fields), ...rest.length > 0 ? rest : [[x]])).toThrowError(pattern);
    refused({}, /Mapping: it has 1 variableNames, and got 2 inputs/, [x, x]);
    refused({}, /list of tensors/, [[1, 2]]);
    refused({}, /cannot use complex64/, [tf.complex(x, x)]);
    refused({}, /cannot use string/, [x], 'string');
    refused({uniforms: 'a: vec2<f32>'}, /hold 2 numbers, and it got 1/, [x], 'float32', [{type: 'float32', data: [1]}]);
    refused({uniforms: 'a: f16'}, /'a: f16' is not a 32-bit/);
    refused({uniforms: 'xShape: i32'}, /'xShape', which the backend provides/);
    refused({variableNames: ['a b']}, /not an identifier/);
    refused({variableNames: ['x', 'X']}, /share their accessors/, [x, x]);
    refused({dispatch: [1.5, 1, 1]}, /dispatch is \[1.5,1,1\]/);
    refused({workgroupSize: undefined}, /workgroupSize is undefined/);
    refused({outputComponent: 3}, /3, not 1, 2 or 4/);
    refused({dispatchLayout: {x: [0, 1]}}, /does not fit the shape \[2\]/);
    refused({storeFusion: true}, /stores nothing/);
    refused({getUserCode: () => 'fn other() {}'}, /must define fn main/);
    expect(() => run({}, [x])).toThrowError(/getUserCode/);
  });
});

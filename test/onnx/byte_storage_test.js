/** Quantized activations, which the dispatch that computes them stores as bytes. The cpu backend is the reference, bit for bit. */
import * as tf from '@tensorflow/tfjs-core';
import fc from 'fast-check';
import {warmUp} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {assertSameResults, BACKEND, describeOnGpu} from '../support/backends.js';
import {filled, times} from '../support/case_parts.js';
import {forAll} from '../support/inputs.js';
import {choicesFrom} from '../support/onnx_cases.js';
import {data, execute, modelBytes, node, scalar, tensorsOf} from '../support/onnx_models.js';
import {expectOneRecording} from '../support/onnx_symbolic.js';
import {byteType, steps} from '../support/quantized_cases.js';

/** Writes a network as quantize_static does. Its scales of activations are powers of two, so no sum of floats is rounded. */
class Network {
  nodes = [];
  weights = {scale: scalar(1 / 32), wider: scalar(1 / 16)};

  constructor(r, type, channels) {
    Object.assign(this, {r, type});
    const zero = this.zeroPoint();
    this.last = {name: this.add('QuantizeLinear', ['x', 'scale', zero]), zero, channels};
  }

  weight(tensor) {
    const name = `w${Object.keys(this.weights).length}`;
    this.weights[name] = tensor;
    return name;
  }

  zeroPoint() {
    return this.weight(scalar(this.type === 'int8' ? this.r.pick([0, -30, 9]) : this.r.pick([0, 100, 131]), this.type));
  }

  add(op, inputs, attributes, options) {
    this.nodes.push(node(op, inputs, `v${this.nodes.length}`, attributes, options));
    return `v${this.nodes.length - 1}`;
  }

  conv(channels, size, group = 1) {
    const {r, last} = this;
    const [from, zero] = [last.channels / group, this.zeroPoint()];
    const filter = [steps(r, 'int8', [channels, from, size, size]), scalar(1 / 70 / size / Math.sqrt(from)), scalar(0, 'int8')];
    const inputs = [last.name, 'scale', last.zero, ...filter.map(each => this.weight(each)), 'scale', zero];
    this.last = {name: this.add('QLinearConv', inputs, {group, pads: times(4, () => size >> 1)}), zero, channels};
    return this;
  }

  depthwise() {
    return this.conv(this.last.channels, 3, this.last.channels);
  }

  /** With a shortcut around it. */
  bottleneck(channels) {
    const [shortcut, zero] = [this.last, this.zeroPoint()];
    const {last} = this.conv(channels, 1).depthwise().conv(shortcut.channels, 1);
    const inputs = [last.name, 'scale', last.zero, shortcut.name, 'scale', shortcut.zero, 'wider', zero];
    this.last = {...last, name: this.add('QLinearAdd', inputs, {}, {domain: 'com.microsoft'}), zero};
    return this;
  }

  /** For an operator that only moves steps. */
  moved(op, attributes, copies = 1) {
    const {name, zero, channels} = this.last;
    this.last = {name: this.add(op, times(copies, () => name), attributes), zero, channels: channels * copies};
    return this;
  }

  pool() {
    return this.moved('MaxPool', {kernel_shape: [3, 3], pads: [1, 1, 1, 1]});
  }

  /** The output has the last layer's layout, so nothing is transposed. */
  bytesFor(shape, outputs = {}) {
    const nodes = [
      ...this.nodes, node('DequantizeLinear', [this.last.name, 'scale', this.last.zero], 'real'),
      node('Transpose', ['real'], 'y', {perm: [0, 2, 3, 1]}),
    ];
    return modelBytes({nodes, weights: this.weights, inputs: {x: {type: 'float32', shape}}, outputs: {y: 'float32', ...outputs}});
  }
}

const someChannels = r => r.pick([16, 20, 64, 64, 19, 6]);
const LAYERS = {
  convolution: (network, r) => network.conv(someChannels(r), r.pick([1, 3])),
  depthwise: network => network.depthwise(),
  shortcut: (network, r) => network.bottleneck(someChannels(r)),
  pool: network => network.pool(),
  concat: network => network.moved('Concat', {axis: 1}, 2),
  transpose: network => network.moved('Transpose', {perm: [0, 1, 3, 2]}),
};

async function resultsOn(backend, bytes, feeds) {
  await tf.setBackend(backend);
  const model = await loadOnnxModel(bytes);
  const results = [];
  for (const feed of feeds) results.push(...await execute(model, feed));
  model.dispose();
  return results;
}

describeOnGpu('Activations of 8 bits', {WEBGPU_CUSTOM_DEFAULT_LIMITS: true, WEBGPU_CPU_FORWARD: false}, () => {
  /** Every Dawn has the dot products, if only by emulation. A device that few threads fill finds small products large. */
  const takeDeviceFor = traits => Object.assign(tf.backend().graph.profile, {threadsToFill: 4, isLean: false, ...traits});
  let run;

  beforeEach(() => {
    run = spyOn(tf.backend().graph, 'run').and.callThrough();
  });

  /** Returns the last call's plan. */
  async function assertExact(bytes, feeds) {
    const wanted = await resultsOn('cpu', bytes, feeds);
    assertSameResults(await resultsOn(BACKEND, bytes, feeds), wanted, 0);
    return run.calls.mostRecent().args[0];
  }

  /** In bytes, for each dispatch. */
  const writtenBy = ({steps: dispatches, slotBytes}) =>
    dispatches.map(({slots, readCount}) => slots.slice(readCount).reduce((sum, slot) => sum + slotBytes[slot], 0));

  for (const [name, layer] of Object.entries(LAYERS)) {
    it(`are exact in random networks with a ${name}`, () => forAll(fc.noBias(fc.nat()), async seed => {
      const r = choicesFrom(seed);
      takeDeviceFor({hasByteDots: r.pick([true, true, false]), isLean: r.pick([false, true]), threadsToFill: r.pick([4, 4, 4096])});
      const channels = r.pick([3, 8]);
      const network = new Network(r, byteType(r), channels).conv(someChannels(r), 3);
      const outputs = r.int(0, 3) === 0 ? {[network.last.name]: network.type} : {};
      for (const next of [layer, r.pick(Object.values(LAYERS)), LAYERS.convolution]) next(network, r);
      const [shapes, isFree] = [times(3, () => [r.int(1, 2), channels, r.int(2, 7), r.int(2, 7)]), r.bit()];
      // Fixed sizes get their exact plan, with its rewrites, at the second call.
      const feeds = shapes.map(shape => ({x: r.noise(isFree ? shape : shapes[0])}));
      await assertExact(network.bytesFor(isFree ? ['batch', channels, 'height', 'width'] : shapes[0], outputs), feeds);
    }, 2));
  }

  for (const [type, hasByteDots] of [['uint8', true], ['int8', true], ['uint8', false]]) {
    it(`take a byte each and no dispatch to pack them: ${type}, ${hasByteDots ? 'with' : 'without'} dot products`, async () => {
      takeDeviceFor({hasByteDots});
      const [r, shape, pixels] = [choicesFrom(1), [1, 64, 8, 8], 64];
      const network = new Network(r, type, 64).conv(64, 1).pool().conv(64, 3).bottleneck(128).conv(16, 1);
      const plan = await assertExact(network.bytesFor(shape), [{x: r.noise(shape)}]);
      // The first dispatch transposes the input, and the last stores floats.
      expect(writtenBy(plan).slice(1).map(bytes => bytes / pixels)).toEqual([64, 64, 64, 128, 128, 64, 16 * 4]);
      const products = plan.steps.filter(({code}) => code.includes('dot4I8Packed('));
      expect(products.length).toBe(hasByteDots ? 5 : 0);
      expect(products.filter(({code}) => code.includes('pack4xI8')).length).withContext('products that pack as they load').toBe(0);
      if (!hasByteDots) expect(plan.steps.some(({code}) => /4x[IU]8/.test(code))).withContext('the extension is used').toBeFalse();
    });
  }

  it('are bytes in the trials of tuning too', async () => {
    takeDeviceFor({hasByteDots: true});
    const [r, shape] = [choicesFrom(2), [1, 64, 16, 16]];
    const model = await loadOnnxModel(new Network(r, 'int8', 64).conv(128, 1).depthwise().conv(64, 1).pool().bytesFor(shape));
    await warmUp(() => model.execute(tensorsOf({x: r.noise(shape)})));
    const {tunedOps} = run.calls.allArgs().map(([plan]) => plan).findLast(plan => plan.tunedOps.length > 0);
    const trials = tunedOps.map(({planWith, tunable}) => planWith(tunable.candidates()[0]));
    const largestOf = ({inputs, outputs, slotBytes}) => Math.max(...[...inputs, ...outputs].map(slot => slotBytes[slot]));
    expect(trials.map(largestOf)).toEqual(times(3, () => 128 * 16 * 16));
    model.dispose();
  });

  it('are bytes in the products that a warm-up times', async () => {
    takeDeviceFor({hasByteDots: true});
    const [r, shape] = [choicesFrom(2), [1, 64, 8, 8]];
    const model = await loadOnnxModel(new Network(r, 'int8', 64).conv(128, 1).conv(64, 1).bytesFor(shape));
    await warmUp(() => model.execute(tensorsOf({x: r.noise(shape)})), {tune: true});
    const timed = run.calls.allArgs().flatMap(([plan]) => plan.steps)
        .filter(({label, code}) => label === 'tuning' && code.includes('dot4I8Packed('));
    expect(timed.length).toBeGreaterThan(0);
    expect(timed.filter(({code}) => code.includes('pack4xI8')).length).withContext('products that pack as they load').toBe(0);
    model.dispose();
  });

  it('serve every size from one recording', async () => {
    takeDeviceFor({hasByteDots: true});
    const r = choicesFrom(3);
    const bytes = new Network(r, 'uint8', 8).conv(64, 3).pool().bottleneck(20).conv(19, 1).conv(16, 3).bytesFor();
    await expectOneRecording(bytes, [[9, 6], [2, 3], [11, 13]].map(sides => ({x: r.noise([1, 8, ...sides])})), {tolerance: 0});
    expect(run.calls.mostRecent().args[0].steps.filter(({code}) => code.includes('packLowBytes')).length).toBe(5);
  });

  describe('beside other integers', () => {
    const reals = data('float32', [NaN, -Infinity, -1e9, -300, -128, -1, 0, 127, 128, 255, 256, 4e4, Infinity], [1, 1, 13]);
    /** Each pool reads its input from a buffer. */
    const pooled = (first, inputs, weights, pads = [0, 0]) => modelBytes({
      nodes: [
        ...first, node('MaxPool', ['q'], 'p', {kernel_shape: [2], pads}), node('MaxPool', ['p'], 'y', {kernel_shape: [2], strides: [2]}),
      ],
      inputs, weights, outputs: {y: null},
    });
    const quantized = (type, pads) =>
      pooled([node('QuantizeLinear', ['x', 'scale', 'zero'], 'q')], {x: reals}, {scale: scalar(1), zero: scalar(0, type)}, pads);

    beforeEach(() => takeDeviceFor({hasByteDots: true}));

    it('saturate, and fill a last word that is not whole', async () => {
      for (const type of ['int8', 'uint8']) expect(writtenBy(await assertExact(quantized(type), [{x: reals}]))[0]).toBe(16);
    });

    it('leave steps of 16 bits in words', async () => {
      expect(writtenBy(await assertExact(quantized('int16'), [{x: reals}]))[0]).toBe(13 * 4);
    });

    it('leave in words what is fed as bytes, but may be any integer', async () => {
      const x = filled('uint8', [1, 4, 12], i => 1000 - 77 * i);
      const graph = pooled([node('Concat', ['x', 'x'], 'q', {axis: 1})], {x}, {});
      expect(writtenBy(await assertExact(graph, [{x}]))).toContain(8 * 11 * 4);
    });

    it('leave in words the maxima of windows that may have only padding', async () => {
      const x = choicesFrom(4).noise([1, 4, 12]);
      const graph = pads => pooled([node('QuantizeLinear', ['x', 'scale'], 'q')], {x}, {scale: scalar(0.01)}, pads);
      expect(writtenBy(await assertExact(graph([1, 1]), [{x}]))).toContain(4 * 13);
      for (const pads of [[3, 0], [0, 3]]) expect(writtenBy(await assertExact(graph(pads), [{x}]))).toContain(4 * 14 * 4);
    });
  });
});

/** Programs written for the stock backend's interface, run on both backends. */
import * as tf from '@tensorflow/tfjs-core';
import * as ours from 'tfjs-backend-webgpu-custom';
import {requestDawnAdapter} from '../../src/node/dawn_adapter';
import {assertSameResults, BACKEND, describeOnGpu, resultsOn} from '../support/backends.js';
import {random} from '../support/inputs.js';
import {loadStock, run, STOCK} from '../support/stock.js';

const main = ours.getMainHeaderString;
let keys = 0;

function program(webgpuUtil, variableNames, outputShape, code, fields = {}) {
  const {workgroupSize = [64, 1, 1], outputComponent = 1, dispatchLayout = webgpuUtil.flatDispatchLayout(outputShape)} = fields;
  const dispatch = webgpuUtil.computeDispatch(dispatchLayout, outputShape, workgroupSize, [outputComponent, 1, 1]);
  return {variableNames, outputShape, workgroupSize, dispatchLayout, dispatch, size: true, shaderKey: `p${keys++}`,
      getUserCode: () => code, ...fields};
}

const each = body => `${main('index')} { if (index < uniforms.size) { ${body} } }`;
const floats = (...data) => ({type: 'float32', data});
const ints = (...data) => ({type: 'int32', data});

/** Each takes a maker of programs, and returns tensors. */
const CASES = {
  'uniforms of every type': make => run(
      make(['x'], [7], each(`let turned = uniforms.turn * vec2(getX(index), uniforms.alpha);
        setOutputAtIndex(index, turned.x + turned.y * f32(uniforms.window.y) + dot(uniforms.rgb, vec3(1., 2., 3.))
            + f32(uniforms.mask >> 28u)
          + uniforms.table[index % 2][index % 4] + f32(uniforms.five.u + uniforms.field9));`),
      {uniforms: `alpha : f32, window: vec2<i32>, rgb : vec3<f32>, mask: u32, turn: mat2x2<f32>, table: array<vec4<f32>, 2>,
        five: vec5, field9: i32,`}),
      [random([7])], 'float32',
      [floats(0.5), ints(3, -4), floats(1, 2, 3), {type: 'uint32', data: [0xf0000000]}, floats(1, 2), floats(3, 4), floats(1, 2, 3, 4),
        floats(5, 6, 7, 8), ints(1, 2, 3, 4, 5), ints(100)]),
  'broadcasts, scalars and mixed dtypes': make => run(
      make(['A', 'bias', 's', 'on'], [2, 3, 5], each(`let at = getOutputCoords();
        setOutputAtCoords(at.x, at.y, at.z, getAByOutputIndex(index) * getBiasByOutputIndex(index) + getS() + getSByOutputIndex(index)
          + getOnByOutputCoords(at) + getBiasByOutputCoords(at));`)),
      [random([2, 3, 5]), random([3, 1], 1, 'int32'), tf.scalar(3), random([2, 1, 5], 2, 'bool')], 'float32'),
  'shapes, strides and index helpers': make => run(
      make(['x'], [2, 4, 3, 2], each(`let c = getCoordsFromIndex(getGlobalIndex());
        let above = vec4(c.x, c.z - 1, c.y, c.w);
        let flat = getIndexFromCoords4D(above, uniforms.xShape);
        var value = uniforms.xShapeStrides.y + uniforms.outShapeStrides.x + getOutputIndexFromCoords(c);
        if (coordsInBounds4D(above, uniforms.xShape)) { value += x[flat] * 1000 + getXCoordsFromIndex(flat).z; }
        setOutputAtIndexI32(index, value);`)),
      [random([2, 3, 4, 2], 0, 'int32')], 'int32'),
  'ranks 5 and 6': make => run(
      make(['x', 'y'], [2, 1, 3, 2, 2], each(`let c = getCoordsFromIndex(index);
        setOutputAtIndex(index, getX(c.u, c.x, c.y, c.z, c.w, 1) + f32(uniforms.xShapeStrides.u + uniforms.xShape.v)
          + y[getIndexFromCoords5D(vec5(0, 0, c.z, 0, c.u), uniforms.yShape)] + getYByOutputCoords(c));`)),
      [random([2, 2, 1, 3, 2, 2]), random([1, 1, 3, 1, 2], 1)], 'float32'),
  'NaN and infinity': make => run(
      make(['x'], [4], each(`let a = getX(index);
        setOutputAtIndex(index, select(select(a, uniforms.NAN, isinf(a)), -uniforms.INFINITY, isnan(a) && all(isnanVec4(vec4(a)))));`)),
      [tf.tensor1d([1, NaN, Infinity, -2])], 'float32'),
  'vectors of four and of two': make => [
    run(make(['x', 'row', 'k'], [3, 8], each(`let at = getCoordsFromIndex(index * 4);
          setOutputAtIndex(index, getXByOutputIndex(index) * getRowByOutputCoords(at) + getX(at.x, 4) * getK(1) + row[0]
              + getRowByOutputIndex(index * 4));`),
        {outputComponent: 4, variableComponents: [4, 4, 1]}), [random([3, 8]), random([8], 1), random([2], 2)], 'float32'),
    run(make(['x'], [3, 6],
        each('let at = getCoordsFromIndex(index * 2); setOutputAtCoords(at.x, at.y, getXByOutputIndex(index).yx * 9.);'),
        {outputComponent: 2}), [random([3, 6])], 'int32'),
  ],
  'arrays indexed directly, with one tensor twice and a scalar': make => {
    const x = random([9]);
    return run(
        make(['a', 'b', 's'], [9], each(`result[index] = a[index] * b[arrayLength(&b) - 1u - u32(index)] + s[0] + getA(0);
          setOutputAtIndex(index, result[index] + f32(arrayLength(&result)));`)), [x, x, tf.scalar(2)], 'float32');
  },
  'a tile in workgroup memory': (make) => run(
      make(['x'], [10, 7], `var<workgroup> tile: array<array<f32, 5>, 4>;
        ${main()} {
          let corner = vec2<i32>(workgroupId.xy) * 4;
          let source = corner + vec2<i32>(localId.yx);
          if (coordsInBounds2D(source, uniforms.xShape)) { tile[localId.y][localId.x] = getX(source.x, source.y); }
          workgroupBarrier();
          let at = getOutputCoords();
          if (all(at < uniforms.outShape)) { setOutputAtCoords(at.x, at.y,
              tile[localId.x][localId.y] + f32(localIndex + numWorkgroups.y + globalId.x)); }
        }`, {workgroupSize: [4, 4, 1], dispatchLayout: {x: [1], y: [0]}}), [random([7, 10])], 'float32'),
  'atomics into an output of another shape': make => {
    const counts = tf.tensor1d([100, 200, 300, 400], 'int32');
    const histogram = make(['x'], [150], each('atomicAdd(&result[(x[index] + 10) % uniforms.outShape], 1);'), {atomic: true});
    expect(tf.backend().runWebGPUProgram(histogram, [random([150], 0, 'int32')], 'int32', null, counts).dataId).toBe(counts.dataId);
    return counts;
  },
  'names that generated code uses too': make => run(
      make(['x', 'x4'], [5], `/* fn main(a: i32, b: i32, c: i32) /* nested */ */ // fn store(
        struct Out { x: f32, store: f32 }
        const size = 3.0;
        var<private> globalIndex: f32;
        fn store(a: f32) -> f32 { return a + 1.0; }
        fn loadX(a: f32) -> f32 { return a * 2.0; }
        fn isNan(a: f32) -> bool { return true; }
        fn entryPoint() -> f32 { return 7.0; }
        ${each(`globalIndex = 2.0;
          let pair = Out(x[index], store(getX4(getGlobalIndex())));
          setOutputAtIndex(index, pair.x + loadX(pair.store) * size + entryPoint() * globalIndex
              + f32(isnan(pair.x)) + 2. * f32(isNan(0.)));`)}`),
      [random([5]), random([5], 1)], 'float32'),
  'a bool and a scalar as results': make => [
    run(make(['x'], [6], each('setOutputAtIndex(index, f32(getX(index) > 0.));')), [random([6])], 'bool'),
    run(make([], [], each('setOutputAtIndex(index, uniforms.value);'), {uniforms: 'value: f32,'}), [], 'float32', [floats(4)]),
  ],
};

describeOnGpu('a program written for the stock backend', {WEBGPU_CPU_FORWARD: false}, () => {
  let stock;
  beforeAll(() => stock = loadStock(requestDawnAdapter));

  for (const [name, build] of Object.entries(CASES)) {
    it(`gives stock's results with ${name}`, async () => {
      const on = (backend, {webgpu_util}) => resultsOn(backend, () => build((...args) => program(webgpu_util, ...args)));
      assertSameResults(await on(BACKEND, ours), await on(STOCK, stock), 1e-6);
    });
  }

  it('gets the same answers from webgpu_util', () => {
    const answers = ({webgpu_util: util}) => [
      util.computeDispatch({x: [0, 1]}, [10, 30]), util.computeDispatch({x: [1], y: [0]}, [10, 30], [4, 4, 4], [2, 1, 1]),
      util.computeDispatch({x: [2], y: [1], z: [0, 3]}, [3, 9, 70, 5], [8, 2, 2]), util.computeDispatch({x: []}, [], [64, 1, 1]),
      util.flatDispatchLayout([4, 5, 6]), ['bool', 'float32', 'complex64'].map(util.GPUBytesPerElement), util.isWebGPUSupported(),
      util.tilesFitEvenlyIntoShape([2, 3], [4, 6]), util.tilesFitEvenlyIntoShape([2, 4], [4, 6]),
    ];
    expect(answers(ours)).toEqual(answers(stock));
    expect(() => ours.webgpu_util.assertNotComplex([tf.complex([1], [2])], 'Blur')).toThrowError(/Blur.*complex64/);
  });

  it('finds stock\'s fields in tf.memory()', async () => {
    const fields = Object.keys(tf.memory());
    await tf.setBackend(STOCK);
    expect(fields.sort()).toEqual([...Object.keys(tf.memory()), 'numBytesPinnedInGPU', 'numBytesPooledInGPU'].sort());
  });
});

import {preprocess} from '../../src/shader_preprocessor';
import {symbolicStrides} from '../../src/wgsl/coordinates';
import {gridFor} from '../../src/wgsl/entry_point';
import {float, int, UniformBlock} from '../../src/wgsl/uniform_block';

function shaderOf(fields, inputShape = [4]) {
  const program = {variableNames: ['x'], outputShape: [4], workgroupSize: [4, 1, 1], dispatch: [1, 1, 1], ...fields};
  const wiring = {
    inputs: [{shape: inputShape, value: {kind: 'buffer', slot: 7, dtype: 'int32', format: 'word'}}],
    outputDType: 'int32',
    stores: [{slot: 9, dtype: 'int32', format: 'word', value: {kind: 'result', dtype: 'int32'}}],
    sweeps: [],
  };
  const grid = gridFor(program.dispatch, 65535, 1);
  return {...preprocess({...program, getUserCode: () => fields.code}, wiring, grid), ...grid};
}

/** Runs the generated getOutputCoords as JavaScript, which its few statements nearly are. */
function outputCoords(outputShape, dispatchLayout, [x, y, z]) {
  const {code} = shaderOf({outputShape, dispatchLayout, code: 'fn main() { let at = getOutputCoords(); }'});
  const body = /fn getOutputCoords\(\)[^{]*\{([^}]*)\}/.exec(code)[1]
      .replace(/= (\S+) \/ (\w+);/g, '= Math.floor($1 / $2);').replace(/return (vec\d+(<i32>)?|i32)/,
          'return Array.of').replace(/[ui]32/g, '');
  const fields = Object.fromEntries(outputShape.map((size, axis) => ['xyzwuv'[axis] ?? `d${axis}`, size]));
  return new Function('uniforms', 'globalId', 'globalIndex', body)({outShape: fields}, {x, y, z}, x);
}

describe('the shader preprocessor', () => {
  it('writes strides as products of the shape uniform', () => {
    expect(symbolicStrides('s', 8, [0, 3, 5, 7])).toEqual(['s.w * s.v * s.d7', 's.v * s.d7', 's.d7', '1']);
  });

  const layouts = [
    [[5], {x: [0]}],
    [[2, 3], {x: [1], y: [0]}],
    [[2, 3, 4, 5], {x: [0, 1, 2, 3]}],
    [[2, 3, 4, 5], {x: [3], y: [1, 2], z: [0]}],
    [[2, 3, 4, 2, 3, 2], {x: [4, 5], y: [2, 0], z: [1, 3]}],
    [[2, 3, 2, 2, 3, 2, 2, 3], {x: [7, 2, 4], y: [0, 6], z: [1, 3, 5]}],
    [[2, 1, 2, 2, 1, 2, 2, 3, 2], {x: [0, 1, 2, 3, 4, 5, 6, 7, 8]}],
  ];
  for (const [shape, layout] of layouts) {
    it(`finds the coordinates of [${shape}] laid out as ${JSON.stringify(layout)}`, () => {
      const indexOf = (coords, axes = []) => axes.reduce((index, axis) => index * shape[axis] + coords[axis], 0);
      const all = shape.reduce((list, size) => list.flatMap(coords => Array.from({length: size}, (_, i) => [...coords, i])), [[]]);
      const some = all.filter((_, i) => all.length < 100 || i % 7 === 0 || i === all.length - 1);
      expect(some.map(coords => outputCoords(shape, layout, [layout.x, layout.y, layout.z].map(axes => indexOf(coords, axes)))))
          .toEqual(some);
    });
  }

  it('keeps sizes out of the text, and ranks too where the code ignores shapes', () => {
    const flat = 'fn main(i: i32) { if (i < uniforms.size) { store(i, loadX(i)); } }';
    expect(shaderOf({code: flat, outputShape: [2, 3, 4]}).code).toBe(shaderOf({code: flat, outputShape: [99]}).code);
    const byCoords = 'fn main(i: i32) { let at = getOutputCoords(); store(i, readX(at.y, at.x)); }';
    const [small, large] = [[2, 3], [50, 70]].map(([a, b]) => shaderOf({code: byCoords, outputShape: [a, b]}, [b, a]));
    expect(small.code).toBe(large.code);
    expect(large.uniformWords).toEqual(jasmine.arrayContaining([50, 70]));
  });

  it('binds only the buffers that the code uses', () => {
    expect(shaderOf({code: 'fn main(i: i32) { store(i, i); }'})).toEqual(jasmine.objectContaining({reads: [], writes: [9]}));
    expect(shaderOf({code: 'fn main(i: i32) { store(i, loadX(i)); }'})).toEqual(jasmine.objectContaining({reads: [7], writes: [9]}));
  });

  it('folds a dispatch that passes the limit in any dimension', () => {
    for (const dispatch of [[70000, 1, 1], [3, 70000, 2], [2, 3, 1500000], [2 ** 24, 300, 1]]) {
      const {workgroups} = shaderOf({code: 'fn main() {}', dispatch});
      const [wanted, got] = [dispatch, workgroups].map(([x, y, z]) => x * y * z);
      expect(Math.max(...workgroups)).toBeLessThanOrEqual(65535);
      expect(got).toBeGreaterThanOrEqual(wanted);
      expect(got).toBeLessThan(wanted * 1.01);
    }
  });

  it('packs uniforms by WGSL\'s alignment rules', () => {
    const block = new UniformBlock();
    block.declare('a', float(1));
    block.declare('b', int(2, 3));
    block.declare('c', int(4, 5, 6));
    block.declare('d', int(7));
    block.declare('e', int(1, 2, 3, 4, 5));
    block.declare('f', int(-1));
    expect(block.words).toEqual([0x3f800000, 0, 2, 3, 4, 5, 6, 7, 1, 2, 3, 4, 5, 0, 0, 0, -1]);
  });
});

import {expressionSize} from '../../src/wgsl/expression_size';

describe('the size of a WGSL expression', () => {
  it('follows swizzles, indices, constructors and functions', () => {
    const sizes = {
      'a': 3, 'n': 1, 'a / n': 3, 'a.y - a.x': 1, 'a * (n + 1.)': 3, '(a.x) * (a.yz)': 2, '(a * 2).zx': 2, 'a.rgb.xxxx': 4, 'a . x': 1,
      'a[i32(a.x)] + 1.e3 + .5f': 1, 'sqrt(a)': 3, 'sqrt(a)[0]': 1, 'dot(a, a)': 1, 'length(a) * a': 3, 'f32(all(a > vec3(0.)))': 1,
      'vec2(a.x, n)': 2, 'vec4<f32>(a, n)': 4, 'vec2f(n).x': 1, 'bitcast<vec3<f32>>(vec3i(a))': 3, 'select(a.xy, a.yz, a.x < n)': 2,
      'frexp(a).fract': 3, 'array<f32, 2>(a.x, a.y)[1]': 1, 'select(n, 0, (a.x < n) | (n > a.y))': 1, 'abs(nan())': 1,
    };
    const found = Object.keys(sizes).map(expression => [expression, expressionSize(expression, new Map([['a', 3]]))]);
    expect(Object.fromEntries(found)).toEqual(sizes);
  });
});

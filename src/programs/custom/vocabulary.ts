/** The functions and uniforms that an application's WGSL may name, written over the accessors that built-in programs use. */
import {product, range, sameNumbers} from '../../arithmetic';
import {stridesOf} from '../../symbolic/dim';
import {axisOf, coordsType, flatIndex, splitIndices} from '../../wgsl/coordinates';
import {type DeviceDType, scalarType, unroll, vectorType} from '../../wgsl/syntax';
import {float, int, type Uniform} from '../../wgsl/uniform_block';
import {userName} from '../../wgsl/user_names';

/** An input or the output. */
export interface Tensor {
  readonly name: string;
  readonly shape: readonly number[];
  readonly dtype: DeviceDType;
  /** The elements in each entry of its array, and in each value of its `get` or `set` functions. */
  readonly components: number;
  /** The code indexes its array itself, so it has a binding under its own name. */
  readonly isArray: boolean;
}

/** The name of an input among the preprocessor's, where `x` and `x4` could not both have a `loadX4`. */
export function operandName(input: number): string {
  return `Operand${input}Of`;
}

/** An input's name as it stands in its functions, such as `getX`. */
export function titleOf(name: string): string {
  return name[0].toUpperCase() + name.slice(1);
}

/** The uniform that holds how many entries a tensor's array has. */
export function lengthName(name: string): string {
  return userName(`${name}Length`);
}

const MOST_NAMED_RANKS = 6;

function coordinateList(rank: number): {coords: string[], parameters: string[]} {
  const coords = range(rank).map(axis => `d${axis}`);
  return {coords, parameters: coords.map(coord => `${coord}: i32`)};
}

function flatIndexOf(coords: string, shape: string, rank: number): string {
  return flatIndex(shape, range(rank).map(axis => axisOf(coords, rank, axis)));
}

/** `components` adjacent elements, from an index that is a multiple of that. */
function loadCode(load: string, components: number, index: string): string {
  if (components === 2) return `vec2(${userName(load)}(${index}), ${userName(load)}(${index} + 1))`;
  return `${userName(components === 4 ? `${load}_vector` : load)}(${index})`;
}

export class Vocabulary {
  /** WGSL by the name that asks for it. It declares that name with the suffix. */
  readonly declarations = new Map<string, string>();
  readonly uniforms = new Map<string, Uniform>([['NAN', float(NaN)], ['INFINITY', float(Infinity)]]);

  constructor(inputs: readonly Tensor[], private readonly output: Tensor, isAtomic: boolean, private readonly isFlat: boolean) {
    this.offerHelpers();
    this.offerOutput(isAtomic);
    inputs.forEach((input, i) => this.offerInput(input, i));
  }

  private define(name: string, parameters: string, result: string|null, body: string): void {
    this.declarations.set(name, `fn ${userName(name)}(${parameters})${result === null ? '' : ` -> ${result}`} { ${body} }`);
  }

  private offerShape(prefix: string, {name, shape, components}: Tensor): void {
    this.uniforms.set(`${prefix}Shape`, shape.length > 0 ? int(...shape) : int(1));
    this.uniforms.set(`${prefix}ShapeStrides`, shape.length > 1 ? int(...stridesOf(shape).slice(0, -1)) : int(1));
    this.uniforms.set(lengthName(name), int(Math.ceil(product(shape) / components)));
  }

  private offerHelpers(): void {
    this.define('getGlobalIndex', '', 'i32', 'return globalIndex;');
    this.define('isnan', 'a: f32', 'bool', 'return isNan(a);');
    this.define('isinf', 'a: f32', 'bool', 'return isInf(a);');
    this.define('isnanVec4', 'a: vec4<f32>', 'vec4<bool>', `return vec4(${unroll(4, lane => `isNan(a[${lane}])`, ', ')});`);
    for (let rank = 1; rank <= MOST_NAMED_RANKS; rank++) {
      const parameters = `coords: ${coordsType(rank)}, shape: ${coordsType(rank)}`;
      const inside = (axis: number): string => `u32(${axisOf('coords', rank, axis)}) < u32(${axisOf('shape', rank, axis)})`;
      this.define(`getIndexFromCoords${rank}D`, parameters, 'i32', `return ${flatIndexOf('coords', 'shape', rank)};`);
      this.define(`coordsInBounds${rank}D`, parameters, 'bool', `return ${unroll(rank, inside, ' && ')};`);
    }
  }

  private offerOutput(isAtomic: boolean): void {
    const {shape, dtype, components} = this.output;
    const rank = shape.length;
    const {coords, parameters} = coordinateList(rank);
    this.offerShape('out', this.output);
    this.offerStores(isAtomic);
    const outputIndex = flatIndexOf('coords', 'uniforms.outShape', rank);
    this.define('getOutputIndexFromCoords', `coords: ${coordsType(rank)}`, 'i32', `return ${outputIndex};`);
    const converted = `let converted = ${vectorType(scalarType(dtype), components)}(value);`;
    const store = userName(components === 4 ? 'store4' : 'store');
    const stores = components === 2 ? unroll(2, i => `${store}(index * 2 + ${i}, converted[${i}]);`, ' ') :
                                      `${store}(index * ${components}, converted);`;
    for (const [ending, type] of [['', 'f32'], ['I32', 'i32']]) {
      const value = `value: ${vectorType(type, components)}`;
      const setAtIndex = `setOutputAtIndex${ending}`;
      this.define(setAtIndex, `index: i32, ${value}`, null, `${converted} ${stores}`);
      this.define(
          `setOutputAtCoords${ending}`, [...parameters, value].join(', '), null,
          `${userName(setAtIndex)}((${flatIndex('uniforms.outShape', coords)}) / ${components}, value);`);
    }
  }

  private offerStores(isAtomic: boolean): void {
    const {name, shape, dtype, components, isArray} = this.output;
    const type = scalarType(dtype);
    const array = userName(name);
    const size = userName('outputSize');
    this.uniforms.set(size, int(product(shape)));
    const define = (width: number, statement: string): void => {
      const value = vectorType(type, width);
      // Other ops rely on a bool being 0 or 1.
      const normalized = dtype === 'bool' ? `${value}(given != ${value}())` : 'given';
      this.define(
          width === 4 ? 'store4' : 'store', `index: i32, given: ${value}`, null,
          `let value = ${normalized}; if (u32(index) < u32(uniforms.${size})) { ${statement} }`);
    };
    const byLanes = unroll(4, lane => `${userName('store')}(index + ${lane}, value[${lane}]);`, ' ');
    if (!isArray) {
      define(1, 'store(index, value);');
      define(4, 'store4(index, value);');
    } else if (isAtomic) {
      define(1, `atomicStore(&${array}[index], bitcast<i32>(value));`);
      define(4, byLanes);
    } else {
      define(1, `${elementOf(array, components)} = value;`);
      define(4, components === 4 ? `${array}[index / 4] = value;` : byLanes);
    }
  }

  private offerInput(input: Tensor, position: number): void {
    const {name, shape, dtype, components, isArray} = input;
    const title = titleOf(name);
    const prefix = name[0].toLowerCase() + name.slice(1);
    const type = scalarType(dtype);
    const {coords, parameters} = coordinateList(shape.length);
    const atCoords = flatIndex(`uniforms.${prefix}Shape`, coords);
    const load = `load${title}`;
    this.offerShape(prefix, input);
    this.declarations.set(`${title}Type`, `alias ${userName(`${title}Type`)} = ${type};`);

    const fused = `load${operandName(position)}`;
    const array = userName(name);
    const fromArray = components === 4 ? `${array}[index / 4]` : `vec4(${unroll(4, lane => `${userName(load)}(index + ${lane})`, ', ')})`;
    this.define(load, 'index: i32', type, `return ${isArray ? elementOf(array, components) : `${fused}(index)`};`);
    this.define(`${load}_vector`, 'index: i32', `vec4<${type}>`, `return ${isArray ? fromArray : `${fused}4(index)`};`);
    this.define(`read${title}`, parameters.join(', '), type, `return ${loadCode(load, 1, atCoords)};`);
    // An input named x4 keeps its own loadX4.
    if (!this.declarations.has(`${load}4`)) {
      this.define(`${load}4`, 'index: i32', `vec4<${type}>`, `return ${loadCode(load, 4, 'index')};`);
      this.define(`read${title}4`, parameters.join(', '), `vec4<${type}>`, `return ${loadCode(load, 4, atCoords)};`);
    }

    const floats = vectorType('f32', components);
    const get = (index: string): string => `return ${floats}(${
        shape.length === 0 ? `f32(${loadCode(load, 1, '0')})` :
                             loadCode(load, components, `(${index}) / ${components} * ${components}`)});`;
    this.define(`get${title}`, parameters.join(', '), floats, get(atCoords));
    this.define(
        `get${title}CoordsFromIndex`, 'index: i32', coordsType(shape.length),
        splitIndices(`uniforms.${prefix}Shape`, shape.length, new Map([['index', range(shape.length)]])));
    this.offerBroadcastReads(input, title, `uniforms.${prefix}Shape`, get);
  }

  private offerBroadcastReads(
      {shape, components}: Tensor, title: string, shapeUniform: string, get: (index: string) => string): void {
    const outputShape = this.output.shape;
    const rank = outputShape.length;
    const extra = rank - shape.length;
    if (extra < 0) return;
    const getter = `get${title}ByOutput`;
    const floats = vectorType('f32', components);
    const isSameShape = sameNumbers(shape, outputShape);
    const repeats = (axis: number): boolean => shape[axis] === 1 && outputShape[axis + extra] !== 1;
    const sourceOf = (coords: string): string =>
        flatIndex(shapeUniform, shape.map((_, axis) => repeats(axis) ? '0' : axisOf(coords, rank, axis + extra)));
    let atCoords = get(sourceOf('coords'));
    if (components > 1 && shape.length > 0 && !isSameShape) {
      // A vector's lanes are neighbours in the input only if its rows are whole vectors. Otherwise each is looked up.
      const last = shape.length - 1;
      const inWholeRows = repeats(last) ? '' : `if (${axisOf(shapeUniform, shape.length, last)} % ${components} == 0) { ${atCoords} }`;
      const laneCoords = unroll(components, lane => `let at${lane} = getCoordsFromIndex(first + ${lane});`, ' ');
      const lanes = unroll(components, lane => `f32(${loadCode(`load${title}`, 1, sourceOf(`at${lane}`))})`, ', ');
      const first = `(${flatIndexOf('coords', 'uniforms.outShape', rank)}) / ${components} * ${components}`;
      atCoords = `${inWholeRows} let first = ${first}; ${laneCoords} return ${floats}(${lanes});`;
    }
    this.define(`${getter}Coords`, `coords: ${coordsType(rank)}`, floats, atCoords);
    // As on the stock backend, the index counts vectors only where nothing is broadcast and the layout is flat.
    const byCoords = `return ${userName(`${getter}Coords`)}(getCoordsFromIndex(index));`;
    this.define(`${getter}Index`, 'index: i32', floats, isSameShape ? get(this.isFlat ? `index * ${components}` : 'index') : byCoords);
  }
}

function elementOf(array: string, components: number): string {
  return components === 1 ? `${array}[index]` : `${array}[index / ${components}][index % ${components}]`;
}

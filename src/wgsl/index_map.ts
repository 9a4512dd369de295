/**
 * Index maps say where each element of a view lies in its source: slices, transposes, broadcasts and pads. Where sizes are symbols,
 * a map's code relies only on what is true at every size.
 */
import {range} from '../arithmetic';
import {now, Scope, SizeSymbol} from '../symbolic/derived';
import {type Dim, exactQuotient, isAlwaysMultiple, multiply, subtract} from '../symbolic/dim';
import {int, uint, type Uniform} from './uniform_block';

export interface MapAxis {
  readonly size: Dim;
  /** The step in the source for a step along this axis: 0 repeats, and a negative one reverses. */
  readonly stride: Dim;
  /** Coordinates outside [start, end) are padding. */
  readonly start: Dim;
  readonly end: Dim;
}

export interface IndexMap {
  readonly axes: readonly MapAxis[];
  /** The source index of coordinate 0 on every axis, which padding can make negative. */
  readonly offset: Dim;
}

/** Nearly every view has no more axes than this. */
const UNIVERSAL_AXES = 4;

export function mapAxis(size: Dim, stride: Dim, start: Dim = 0, end = size): MapAxis {
  return {size, stride, start, end};
}

function isPaddedAxis({size, start, end}: MapAxis): boolean {
  const mayBePositive = (dim: Dim): boolean => typeof dim !== 'number' || dim > 0;
  return mayBePositive(start) || (end !== size && mayBePositive(subtract(size, end)));
}

/** Builds a map with as few axes as possible, so that views of different ranks share a shader. */
export function indexMap(axes: readonly MapAxis[], offset: Dim = 0): IndexMap {
  const merged: MapAxis[] = [];
  for (const axis of axes) {
    const padded = isPaddedAxis(axis);
    if (axis.size === 1 && !padded) continue;
    const outer = merged.length > 0 ? merged[merged.length - 1] : null;
    if (outer !== null && !padded && outer.stride === multiply(axis.stride, axis.size)) {
      merged[merged.length - 1] =
          mapAxis(multiply(outer.size, axis.size), axis.stride, multiply(outer.start, axis.size), multiply(outer.end, axis.size));
    } else {
      merged.push(axis);
    }
  }
  return {axes: merged.length > 0 ? merged : [mapAxis(1, 1)], offset};
}

export function sizeOfMap({axes}: Pick<IndexMap, 'axes'>): Dim {
  return axes.reduce<Dim>((size, axis) => multiply(size, axis.size), 1);
}

export function isPadded({axes}: IndexMap): boolean {
  return axes.some(isPaddedAxis);
}

export function isIdentity(map: IndexMap, sourceSize: Dim): boolean {
  const [axis] = map.axes;
  return map.axes.length === 1 && map.offset === 0 && axis.stride === 1 && axis.size === sourceSize && !isPadded(map);
}

/** Takes axes with `size` elements in all off the end, cutting one in two if need be. Null where they do not end there. */
export function takeLast(axes: MapAxis[], size: Dim): MapAxis[]|null {
  const taken: MapAxis[] = [];
  for (let rest = size; rest !== 1;) {
    const axis = axes.pop();
    if (axis === undefined) return null;
    const [left, over] = [exactQuotient(rest, axis.size), exactQuotient(axis.size, rest)];
    if (left === null && over === null) return null;
    if (left === null) axes.push(mapAxis(over as Dim, multiply(axis.stride, rest)));
    taken.unshift(mapAxis(left === null ? rest : axis.size, axis.stride));
    rest = left ?? 1;
  }
  return taken;
}

/** Whether the map repeats one value for each of `rows` along `length` elements, at its present sizes. */
export function isRowBroadcast(map: IndexMap, rows: number, length: number): boolean {
  const {axes, offset} = map;
  const last = axes[axes.length - 1];
  if (offset !== 0 || isPadded(map) || now(last.size) !== length || last.stride !== 0) return false;
  return axes.length === 1 ? rows === 1 : axes.length === 2 && now(axes[0].size) === rows && axes[0].stride === 1;
}

/** The same map with symbols for its numbers, so that its code also serves other sizes, alignments and strides. */
export function universalMap(map: IndexMap): IndexMap {
  const scope = new Scope();
  const open = (dim: Dim): Dim => new SizeSymbol(scope, now(dim));
  const {axes, offset} = map;
  // An axis of one element has been dropped, and is back at another size.
  const spare = range(UNIVERSAL_AXES - axes.length).map(() => mapAxis(1, 0));
  const openAxis = ({size, stride, start, end}: MapAxis): MapAxis =>
      isPadded(map) ? mapAxis(open(size), open(stride), open(start), open(end)) : mapAxis(open(size), open(stride));
  return {axes: [...spare, ...axes].map(openAxis), offset: open(offset)};
}

/** How four aligned elements of the view lie in the source. */
export function quadAccess(map: IndexMap): 'vector'|'repeated'|'strided'|'scattered' {
  const {axes, offset} = map;
  const {size, stride, start, end} = axes[axes.length - 1];
  if (axes.length === 1 && stride === 0 && !isPadded(map)) return 'repeated';
  if (!isAlwaysMultiple(size, 4) || !isAlwaysMultiple(start, 4) || !isAlwaysMultiple(end, 4)) return 'scattered';
  if (stride === 0) return 'repeated';
  const aligned = isAlwaysMultiple(offset, 4) && axes.slice(0, -1).every(axis => isAlwaysMultiple(axis.stride, 4));
  return stride === 1 && aligned ? 'vector' : 'strided';
}

/** A number that the code of a map reads: 'offset', 'last', or a field of an axis with the axis's number after it. */
export function mapUniform(map: IndexMap, name: string): Uniform {
  if (name === 'offset') return int(map.offset);
  if (name === 'last') return int(subtract(sizeOfMap(map), 1));
  const digits = name.search(/\d/);
  const field = name.slice(0, digits) as keyof MapAxis;
  return (field === 'size' ? uint : int)(map.axes[Number(name.slice(digits))][field]);
}

/** Statements that turn `index` into `source` and, for a padded map, `inside`. `field` gives the WGSL for one of its uniforms. */
export function indexMapCode({axes, offset}: IndexMap, field: (name: string) => string): string {
  const lines: string[] = [];
  const terms = offset === 0 ? [] : [field('offset')];
  const bounds: string[] = [];
  let rest = 'u32(index)';
  for (let i = axes.length - 1; i >= 0; i--) {
    const axis = axes[i];
    let coord = rest;
    if (i > 0) {
      const size = field(`size${i}`);
      lines.push(`let rest${i} = ${rest} / ${size};`);
      coord = `${rest} - rest${i} * ${size}`;
      rest = `rest${i}`;
    }
    lines.push(`let d${i} = i32(${coord});`);
    if (axis.stride !== 0) terms.push(axis.stride === 1 ? `d${i}` : `d${i} * ${field(`stride${i}`)}`);
    if (isPaddedAxis(axis)) {
      bounds.push(`(d${i} >= ${field(`start${i}`)}) & (d${i} < ${field(`end${i}`)})`);
    }
  }
  const source = terms.join(' + ') || '0';
  if (bounds.length === 0) lines.push(`let source = ${source};`);
  else lines.push(`let inside = ${bounds.join(' & ')};`, `let source = select(0, ${source}, inside);`);
  return lines.join('\n  ');
}

/** The source index of every element, or -1 for padding. For small views of host data, which have no symbols. */
export function sourceIndices({axes, offset}: IndexMap): number[] {
  let indices = [offset as number];
  for (const {size, stride, start, end} of axes as readonly Record<keyof MapAxis, number>[]) {
    const next: number[] = [];
    for (const index of indices) {
      for (let i = 0; i < size; i++) next.push(i >= start && i < end ? index + i * stride : NaN);
    }
    indices = next;
  }
  return indices.map(index => Number.isNaN(index) ? -1 : index);
}

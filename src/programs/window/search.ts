/** Finds which element of a window is its maximum. NaN never is, and a window with no winner gives -1. */
import {type DeviceDType, vectorType, type Width} from '../../wgsl/syntax';
import {INT_MIN, type Reducer} from '../reduce/reducers';
import {eachTap, perOutputCode} from './loops';
import {PerWindowProgram, tapValueCode} from './pool';
import type {SlidingWindow} from './window';

export interface WindowSearch {
  readonly kind: 'max'|'dilation';
  readonly dtype: DeviceDType;
  /** Which of equal elements wins. As on the cpu backend, -Infinity can only win as the last. */
  readonly ties: 'first'|'last';
}

/** How a winner is named. */
const LABELS = {
  tap: 'flatten(0, tap, uniforms.filterSize)',
  indexInImage: 'flatten(0, point, uniforms.inSize) * uniforms.inChannels + channel + lanes',
  indexInBatch: 'source + lanes',
};

export type WinnerLabel = keyof typeof LABELS;

const NEGATIVE_INFINITY_KEY = '-0x7f800000';

/** Defines `fn winner(batch: i32, outPoint: Point, channel: i32)`. */
export function winnerCode(window: SlidingWindow, {kind, dtype, ties}: WindowSearch, label: WinnerLabel, width: Width): string {
  const ints = vectorType('i32', width);
  const isFloat = dtype === 'float32';
  const key = isFloat ? `let bits = bitcast<${ints}>(tapValue(source, tap, channel));
    let magnitude = bits & ${ints}(0x7fffffff);
    let key = select(select(bits, -magnitude, bits < ${ints}(0)), ${ints}(${INT_MIN}), magnitude > ${ints}(0x7f800000));` :
                        'let key = tapValue(source, tap, channel);';
  const beats = ties === 'last' ? 'key >= best' : isFloat ? 'key > best' : `(key > best) | (found < ${ints}(0))`;
  return `${tapValueCode(kind, dtype, width)}
fn winner(batch: i32, outPoint: Point, channel: i32) -> ${ints} {
  let lanes = ${width === 4 ? 'vec4(0, 1, 2, 3)' : '0'};
  var best = ${ints}(${isFloat ? NEGATIVE_INFINITY_KEY : INT_MIN});
  var found = ${ints}(-1);
  ${eachTap(window, `${key}
    let wins = (${beats}) & ${vectorType('bool', width)}(inside);
    best = select(best, key, wins);
    found = select(found, ${ints}(${LABELS[label]}), wins);`)}
  return found;
}`;
}

export class WinnerProgram extends PerWindowProgram {
  constructor(window: SlidingWindow, private readonly search: WindowSearch, private readonly label: WinnerLabel) {
    super(window, search.kind);
  }

  getElementCode(): string {
    const {window, width} = this;
    return `${perOutputCode(window, vectorType('i32', width), 'winner')}\n${winnerCode(window, this.search, this.label, width)}`;
  }
}

/** The winning tap of a max pool whose window is the whole input. */
export function winnerReducer({dtype, ties}: WindowSearch): Reducer {
  const element = 'vec2(orderedBits(x), position)';
  const competes = ties === 'last' ? '!isNan(x)' : `!isNan(x) & (orderedBits(x) > ${NEGATIVE_INFINITY_KEY})`;
  // As an unsigned number, the -1 of "no winner" comes after every position.
  const isPreferred = ties === 'last' ? 'b.y > a.y' : 'u32(b.y) < u32(a.y)';
  return {
    accumulator: 'i32',
    components: 2,
    identity: `${INT_MIN}, -1`,
    map: dtype === 'float32' ? `select(vec2(${INT_MIN}, -1), ${element}, ${competes})` : 'x, position',
    combine: `select(a, b, (b.x > a.x) | ((b.x == a.x) & (${isPreferred})))`,
    finish: 'a.y',
    dtype: 'int32',
  };
}

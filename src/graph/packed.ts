/**
 * A packed value has no buffer of its own: it is a way to read other values, which it holds for as long as it is held itself.
 * It is never the input of a node. Each reader gets a node that unpacks it instead, and that fusion puts into the reader's loads.
 */
import {type FormulaOperation, unpackOperation} from '../compiler/primitive';
import type {MatMulSizes} from '../programs/gemm/mat_mul';
import type {FewRows} from '../programs/packed/few_rows';
import {elementsPerChunk} from '../programs/packed/formats';
import {UnpackFormula, type Unpacking} from '../programs/packed/unpack';
import type {Symbolic} from '../symbolic/dim';
import {MOST_FEW_ROWS} from '../tuning/few_rows';

/** `Value` is the graph's node. */
export class Packed<Value> {
  private cached: FormulaOperation|null = null;

  /**
   * `parts` have the words: one value, unless they pass a binding, and then each but the last has those of `partSize` elements.
   * `parameters` are the scales and then the zero points, of those that it has. They may be packed too.
   */
  constructor(
      readonly unpacking: Unpacking, readonly parts: readonly Value[], readonly partSize: number, readonly parameters: readonly Value[]) {}

  static unscaled<Value>(format: Unpacking['format'], size: number, parts: readonly Value[], partSize = size): Packed<Value> {
    return new Packed({format, scales: null, zeroPoints: null, first: 0, size}, parts, partSize, []);
  }

  get sources(): Value[] {
    return [...this.parts, ...this.parameters];
  }

  /** It takes `sources`, of a value that has one part. */
  get operation(): FormulaOperation {
    return this.cached ??= unpackOperation(new UnpackFormula(this.unpacking));
  }

  /** A matMul that has this as its B, if it is one that streams the weight. Where the rows are a symbol, the compiler has the last word. */
  asFewRows({batches, rows, columns, depth, a, b: {along}}: Symbolic<MatMulSizes>): Symbolic<FewRows>|null {
    const {parts, unpacking} = this;
    if (typeof depth !== 'number' || typeof columns !== 'number' || (typeof rows === 'number' && rows > MOST_FEW_ROWS)) return null;
    const streams = batches === 1 && (a.along === 'depth' || rows === 1) && parts.length === 1 &&
        (along === 'depth' ? depth : columns) % elementsPerChunk(unpacking.format) === 0;
    return streams ? {rows, depth, along, weights: [unpacking], norm: null} : null;
  }

  /** The same for each part by itself. */
  split(): Packed<Value>[] {
    const {unpacking, partSize, parameters} = this;
    return this.parts.map((words, i) => {
      const first = i * partSize;
      return new Packed({...unpacking, first, size: Math.min(partSize, unpacking.size - first)}, [words], partSize, parameters);
    });
  }
}

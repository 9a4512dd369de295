/**
 * The experts' product for many tokens. One dispatch sorts the pairs into tiles that each have one expert, a GEMM takes each tile as a
 * batch, and a last dispatch finishes its sums. In the list of tiles, each has its expert and then its pairs, with -1 for none.
 */
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {matrixSide} from '../gemm/mat_mul';
import type {GemmProblem, Side} from '../gemm/problem';
import {FusingProgram, PerElementProgram, type Triple} from '../program';
import {CHOICE_CODE, type ExpertProduct, expertUniforms, finishingCode, resultShapeOf, rowOfPair, sideInputsOf} from './product';

const THREADS = 256;

/** Enough for any routing, as each expert leaves at most one tile unfilled. */
function tilesOf({tokens, k, experts}: ExpertProduct, tileRows: number): number {
  return Math.floor(tokens * k / tileRows) + experts;
}

/**
 * A workgroup takes an expert. Its tiles start after the whole tiles that earlier experts' pairs would fill together, and one more for each
 * of those experts. So it only has to count. The order of its pairs is left to chance, and changes no sum.
 */
export class GroupingProgram extends FusingProgram {
  constructor(private readonly product: ExpertProduct, private readonly tileRows: number) {
    super();
  }

  get variableNames(): string[] {
    return ['choices'];
  }

  get outputShape(): number[] {
    return [tilesOf(this.product, this.tileRows), this.tileRows + 1];
  }

  override get workgroupSize(): Triple {
    return [THREADS, 1, 1];
  }

  get dispatch(): Triple {
    return [this.product.experts, 1, 1];
  }

  getUniforms(): Uniforms {
    const {product, tileRows} = this;
    return {...expertUniforms(product), pairs: int(product.tokens * product.k), rows: int(tileRows), tiles: int(this.outputShape[0])};
  }

  getUserCode(): string {
    const eachPair = `for (var pair = local; pair < uniforms.pairs; pair += ${THREADS})`;
    return `${CHOICE_CODE}
var<workgroup> earlierPairs: atomic<i32>;
var<workgroup> ownPairs: atomic<i32>;
fn main(group: vec3<i32>, local: i32) {
  let own = group.x;
  var found = 0;
  ${eachPair} { found += i32(u32(expertOf(pair)) < u32(own)); }
  atomicAdd(&earlierPairs, found);
  workgroupBarrier();
  let earlier = atomicLoad(&earlierPairs);
  let firstTile = earlier / uniforms.rows + own;
  let pitch = uniforms.rows + 1;
  ${eachPair} {
    if (expertOf(pair) == own) {
      let place = divMod(atomicAdd(&ownPairs, 1), uniforms.rows);
      store((firstTile + place.x) * pitch + 1 + place.y, pair);
    }
  }
  workgroupBarrier();
  let count = atomicLoad(&ownPairs);
  let endTile = select((earlier + count) / uniforms.rows + own + 1, uniforms.tiles, own == uniforms.experts - 1);
  for (var at = local; at < (endTile - firstTile) * pitch; at += ${THREADS}) {
    let place = divMod(at, pitch);
    let isFilled = place.x * uniforms.rows + max(place.y - 1, 0) < count;
    if (!isFilled | (place.y == 0)) { store(firstTile * pitch + at, select(-1, own, isFilled)); }
  }
}`;
  }
}

/** It writes a row for each pair that has an expert of this part, and leaves the others as they are. */
export class GroupedProblem implements GemmProblem {
  constructor(private readonly product: ExpertProduct, readonly rows: number) {}

  get extraInputs(): string[] {
    return ['groups'];
  }

  get batches(): number {
    return tilesOf(this.product, this.rows);
  }

  get columns(): number {
    return this.product.columns;
  }

  get depth(): number {
    return this.product.depth;
  }

  /** An empty tile has no depth, but then it loads nothing. */
  get depthVaries(): boolean {
    return false;
  }

  get batchesVary(): boolean {
    return true;
  }

  get outputShape(): number[] {
    return [this.product.tokens * this.product.k, this.columns];
  }

  get a(): Side {
    return matrixSide('depth', this.rows, this.depth);
  }

  get b(): Side {
    return matrixSide('depth', this.columns, this.depth);
  }

  getUniforms(): Uniforms {
    return {k: int(this.product.k)};
  }

  getCode(): string {
    return `fn expertOf(batch: i32) -> i32 { return loadGroups(batch * (uniforms.rows + 1)); }
fn pairOf(batch: i32, row: i32) -> i32 { return loadGroups(batch * (uniforms.rows + 1) + min(row + 1, uniforms.rows)); }
fn outerA(batch: i32, i: i32) -> i32 { return ${rowOfPair(this.product, 'max(pairOf(batch, i), 0)')} * uniforms.depth; }
fn outerB(batch: i32, i: i32) -> i32 { return (max(expertOf(batch), 0) * uniforms.columns + i) * uniforms.depth; }
fn depthA(batch: i32, k: i32) -> i32 { return k; }
fn depthB(batch: i32, k: i32) -> i32 { return k; }
fn depthOf(batch: i32) -> i32 { return select(uniforms.depth, 0, expertOf(batch) < 0); }
fn outputRow(batch: i32, row: i32) -> i32 { return max(pairOf(batch, row) * uniforms.columns, -1); }`;
  }
}

/** Adds the bias to the GEMM's sums, and gates or mixes them. */
export class FinishingProgram extends PerElementProgram {
  constructor(private readonly product: ExpertProduct) {
    super(resultShapeOf(product));
  }

  get variableNames(): string[] {
    return ['sums', ...sideInputsOf(this.product)];
  }

  getUniforms(): Uniforms {
    return {...expertUniforms(this.product), width: int(this.outputShape[1])};
  }

  getElementCode(): string {
    const {gate, mixes} = this.product;
    const mixed = `var total = 0.0;
  for (var pair = at.x * uniforms.k; pair < (at.x + 1) * uniforms.k; pair++) { total += sumOf(pair, at.y) * weightOf(pair); }
  return total;`;
    const ofPair = gate === null ? 'sumOf(at.x, at.y)' : 'gated(sumOf(at.x, columnsOf(at.y).x), sumOf(at.x, columnsOf(at.y).y))';
    return `${finishingCode(this.product)}
fn sumOf(pair: i32, column: i32) -> f32 {
  let expert = expertOf(pair);
  if (!isInPart(expert)) { return 0; }
  return loadSums(pair * uniforms.columns + column) + biasOf(expert, column);
}
fn element(index: i32) -> f32 {
  let at = divMod(index, uniforms.width);
  ${mixes ? mixed : `return ${ofPair};`}
}`;
  }
}

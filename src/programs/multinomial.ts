/** Draws classes from rows of cumulative integer weights. Each draw hashes its own index with the seed. */
import {PerElementProgram} from './program';

export class MultinomialProgram extends PerElementProgram {
  readonly variableNames = ['cumulative', 'seed'];

  constructor(batch: number, samples: number) {
    super([batch, samples]);
  }

  // The seed enters twice, so that no two seeds give the same draws in another order.
  getElementCode(): string {
    return `fn scramble(word: u32) -> u32 {
  var bits = (word ^ (word >> 16u)) * 0x7feb352du;
  bits = (bits ^ (bits >> 15u)) * 0x846ca68bu;
  return bits ^ (bits >> 16u);
}
fn element(index: i32) -> i32 {
  let row = getCoordsFromIndex(index).x;
  let seed = bitcast<u32>(loadSeed(0));
  let random = scramble(scramble(u32(index) + scramble(seed)) ^ seed);
  var low = 0;
  var high = uniforms.cumulativeShape.y - 1;
  let ticket = i32(highProduct(random, u32(readCumulative(row, high))));
  while (low < high) {
    let middle = (low + high) >> 1u;
    if (ticket < readCumulative(row, middle)) { high = middle; } else { low = middle + 1; }
  }
  return low;
}`;
  }
}

/** Seeded choices. */
import {hash} from '../support/seeded.js';

/** Each choice takes one draw whatever its range, so two streams of one seed stay in step when their ranges differ. */
export class Random {
  #draws = 0;

  constructor(seed) {
    this.seed = seed;
  }

  /** In [0, 1). */
  fraction() {
    return hash(hash(this.#draws++, this.seed), this.seed) / 2 ** 32;
  }

  /** From `least` to `most`, both included. */
  int(least, most) {
    return least + Math.floor(this.fraction() * (most - least + 1));
  }

  newSeed() {
    return this.int(0, 2 ** 30);
  }

  chance(probability) {
    return this.fraction() < probability;
  }

  pick(list) {
    return list[this.int(0, list.length - 1)];
  }

  pickByWeight(list) {
    let rest = this.fraction() * list.reduce((total, {weight}) => total + weight, 0);
    return list.find(({weight}) => (rest -= weight) < 0);
  }

  shuffled(list) {
    const rest = [...list];
    return list.map(() => rest.splice(this.int(0, rest.length - 1), 1)[0]);
  }
}

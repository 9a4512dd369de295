/**
 * The runs of one program. Work that is cached for one size is met again at the next, so the sizes change in the ways
 * that would make a cached decision wrong.
 */

export const SIZE_COUNT = 4;

const SMALL_SIZES = [2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12];
/** Vectors, subgroups, tiles and workgroups end at these. */
const EDGES = [16, 32, 64, 128, 256, 1024, 4096];

/** The same sizes but for one, which `change` replaces. */
const withOne = (random, sizes, change) => {
  const which = random.int(0, SIZE_COUNT - 1);
  return sizes.with(which, change(sizes[which]));
};

/** Each gives some lists of sizes. */
const VARIATIONS = [
  {weight: 3, vary: (random, sizes) => {
    const which = random.int(0, SIZE_COUNT - 1);
    return [1, 2, 3].map(growth => sizes.with(which, sizes[which] + growth));
  }},
  {weight: 1, vary: (random, sizes) => [sizes.map(size => size + 1)]},
  {weight: 2, vary: (random, sizes) => [new Array(SIZE_COUNT).fill(Math.min(...sizes))]},
  {weight: 2, vary: (random, sizes) => [withOne(random, sizes, size => random.pick(sizes.filter(other => other <= size)))]},
  {weight: 1, vary: (random, sizes) => [random.shuffled(sizes)]},
  {weight: 3, vary: (random, sizes) => [withOne(random, sizes, () => 1)]},
  {weight: 3, vary: (random, sizes) => [sizes.map(size => Math.ceil(size / 4) * 4)]},
  {weight: 2, vary: (random, sizes) => [withOne(random, sizes, size => size > 12 ? 3 : random.pick([33, 64, 130]))]},
  {weight: 0.5, vary: (random, sizes) => [withOne(random, sizes, () => 0)]},
];

/** A list of {sizes, scalarSeed, dataSeed}. */
export function chooseRuns(random, maxElements) {
  const edges = EDGES.filter(edge => edge * 16 <= maxElements);
  const largeCount = random.pick([0, 0, 1, 1, 2]);
  const base = Array.from({length: SIZE_COUNT}, (_, i) =>
    i < largeCount ? random.pick(edges) + random.int(-2, 1) : random.pick(SMALL_SIZES));
  const groups = [[base], ...Array.from({length: 3}, () => random.pickByWeight(VARIATIONS).vary(random, base))];
  const scalarSeed = random.newSeed();
  const runs = random.shuffled(groups).flat().map(sizes => ({sizes, scalarSeed}));
  // Coming back to a size finds its plan, and with the same scalars its recording too.
  runs.push(random.pick(runs), {...random.pick(runs), scalarSeed: random.newSeed()});
  return runs.map(run => ({...run, dataSeed: random.newSeed()}));
}

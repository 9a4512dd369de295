import {BASELINE_PROFILE} from '../../src/device_profile';
import {MatMulProblem} from '../../src/programs/gemm/mat_mul';
import {Choices, nameOf} from '../../src/tuning/choices';
import {tunableFewRows} from '../../src/tuning/few_rows';
import {tunableGemm} from '../../src/tuning/gemm';
import {tunableHalfGemm} from '../../src/tuning/half';
import {tunableDepthwise} from '../../src/tuning/windows';

const PROFILE = {...BASELINE_PROFILE, mixedPrecision: {matrixUnits: null, leastWork: 1, leastReuse: 1}};

const problemOf = (rows, columns, depth) =>
  new MatMulProblem({batches: 1, rows, columns, depth, a: {along: 'depth', isShared: true}, b: {along: 'outer', isShared: true}});

const FOUR_BITS = {rows: 4, depth: 1024, along: 'depth', weights: [{size: 2048 * 1024, format: 'uint4'}], norm: null};
const WINDOW = {batch: 4, output: [56, 56], inChannels: 96, outChannels: 96, filter: [5, 5], strides: [1, 1], dilations: [1, 1]};

/** As files of version 1 have them. The first two run in slices, and the defaults of the others have changed. */
const STORED = [
  [tunableGemm(problemOf(512, 4096, 65536), PROFILE), 'gemm 1x512x4096x65536 depth4 outer4',
    '{"kind":"tiled","rowThreads":16,"columnThreads":16,"rowQuads":2,"columnQuads":2,"tileDepth":8,"doubleBuffered":false,' +
    '"splits":1,"loadFusion":"none"}'],
  [tunableHalfGemm(problemOf(100, 1024, 262144), PROFILE), 'f16 gemm 1x100x1024x262144 depth4 outer4',
    '{"matrixUnits":null,"rowUnits":16,"columnUnits":8,"blockRows":8,"blockColumns":8,"tileDepth":32,"splits":8}'],
  [tunableGemm(problemOf(9216, 16, 27), PROFILE), 'gemm 1x9216x16x27 depth outer4',
    '{"kind":"tiled","rowThreads":16,"columnThreads":4,"rowQuads":1,"columnQuads":1,"tileDepth":16,"doubleBuffered":false,' +
    '"splits":1,"loadFusion":"views"}'],
  [tunableGemm(problemOf(197, 768, 768), PROFILE), 'gemm 1x197x768x768 depth4 outer4',
    '{"kind":"tiled","rowThreads":16,"columnThreads":16,"rowQuads":1,"columnQuads":1,"tileDepth":16,"doubleBuffered":false,' +
    '"splits":1,"loadFusion":"none"}'],
  [tunableGemm(problemOf(1, 16, 16384), PROFILE), 'gemm 1x1x16x16384 depth4 outer4',
    '{"kind":"direct","rowsPerThread":1,"threads":256,"depthLanes":32,"splits":32,"loadFusion":"views"}'],
  [tunableGemm(problemOf(256, 32, 32), PROFILE), 'gemm 1x256x32x32 depth4 outer4',
    '{"kind":"direct","rowsPerThread":4,"threads":128,"depthLanes":8,"splits":1,"loadFusion":"views"}'],
  [tunableGemm(problemOf(2000, 4096, 128), PROFILE), 'gemm 1x2000x4096x128 depth4 outer4',
    '{"kind":"tiled","rowThreads":16,"columnThreads":8,"rowQuads":2,"columnQuads":2,"tileDepth":8,"doubleBuffered":true,' +
    '"splits":1,"loadFusion":"none","teams":1}'],
  [tunableFewRows(FOUR_BITS, PROFILE), 'fewRows 4x2048x1024 depth uint4', '{"threads":256,"blockRows":4,"blockColumns":4,"lanes":32}'],
  [tunableDepthwise(WINDOW, PROFILE), 'depthwise 4x56x56x96 96 5x5 1x1 1x1', '[2,2]'],
];

describe('a choice from a tuning file of version 1', () => {
  for (const [tunable, key, name] of STORED) {
    it(`is in effect for ${key}`, () => {
      const choices = new Choices();
      choices.set(key, name);
      expect(nameOf(choices.winnerFor(tunable))).toBe(name);
    });
  }
});

describe('a choice', () => {
  it('is passed over by a product of the same key whose normalization leaves no room for it', () => {
    const [tunable, key, name] = STORED.find(([, key]) => key.startsWith('fewRows'));
    const choices = new Choices();
    choices.set(key, name);
    expect(nameOf(choices.winnerFor(tunable))).toBe(name);
    expect(choices.winnerFor(tunableFewRows({...FOUR_BITS, norm: {isMean: true, divides: true}}, PROFILE))).toBeNull();
  });

  it('that is imported outlasts the tuning that was under way', () => {
    const choices = new Choices();
    choices.set('gemm ~64', 'imported');
    choices.settle('gemm ~64', null);
    expect([...choices.winners]).toEqual([['gemm ~64', 'imported']]);
  });
});

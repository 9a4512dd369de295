import {BASELINE_PROFILE, inFamily} from '../../src/device_profile';
import {familyNamed, familyOfVendor, GPU_FAMILIES} from '../../src/gpu_families';
import {MatMulProblem} from '../../src/programs/gemm/mat_mul';
import {tiledAttentionConfig, tunableAttention} from '../../src/tuning/attention';
import {nameOf} from '../../src/tuning/choices';
import {defaultGemmConfig, tunableGemm} from '../../src/tuning/gemm';
import {defaultHalfConfig, tunableHalfGemm} from '../../src/tuning/half';

const ROOMY = {...BASELINE_PROFILE, maxWorkgroupBytes: 49152, mixedPrecision: {matrixUnits: null, leastWork: 1, leastReuse: 1}};

const productOf = (rows, columns, depth) =>
  new MatMulProblem({batches: 1, rows, columns, depth, a: {along: 'depth', isShared: true}, b: {along: 'outer', isShared: true}});

describe('a GPU family', () => {
  it('follows from the vendor, and is the default for any other', () => {
    const {nvidia, amd, intel, apple, adreno, default: other} = GPU_FAMILIES;
    expect(['nvidia', 'amd', 'intel', 'apple', 'qualcomm', 'arm', '', undefined].map(familyOfVendor))
        .toEqual([nvidia, amd, intel, apple, adreno, other, other, other]);
  });

  it('with an unknown name is refused', () => {
    for (const name of ['mali', 'NVIDIA', 'toString']) {
      expect(() => familyNamed(name)).toThrowError(new RegExp(`is '${name}', but must be one of nvidia, amd,`));
    }
  });

  const attention = {batches: 12, queries: 512, keys: 512, headSize: 64, valueSize: 64};
  const cases = [
    ...[[197, 768, 768], [4096, 4096, 4096], [64, 512, 1024], [1, 1000, 2048]].map(sizes => productOf(...sizes)).flatMap(product => [
      [profile => tunableGemm(product, profile), profile => defaultGemmConfig(product, profile)],
      [profile => tunableHalfGemm(product, profile), profile => defaultHalfConfig(product, profile)],
    ]),
    [profile => tunableAttention(attention, 512, false, profile), profile => tiledAttentionConfig(attention, 512, false, profile)],
  ];
  for (const [tunableFor, defaultFor] of cases) {
    it(`decides only which candidate is first for ${tunableFor(ROOMY).key()}`, () => {
      const namesFor = profile => tunableFor(profile).candidates().map(nameOf);
      for (const family of Object.values(GPU_FAMILIES)) {
        const profile = inFamily(ROOMY, family);
        expect(namesFor(profile)[0]).toBe(nameOf(defaultFor(profile)));
        // Tuning in the background tries only the first few.
        expect(namesFor(profile).slice(0, 2)).toContain(nameOf(defaultFor(inFamily(ROOMY, GPU_FAMILIES.nvidia))));
        expect(namesFor(profile).sort()).toEqual(namesFor(ROOMY).sort());
      }
    });
  }
});

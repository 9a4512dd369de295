/** What is known of each family of GPUs. No other code asks for a vendor. */

export interface GpuFamily {
  /** As `GPUAdapterInfo` has it. */
  readonly vendor: string|null;
  /** Set where `dot4I8Packed` is no instruction of the hardware. */
  readonly emulatesByteDots?: boolean;
  /** About how many threads it takes to keep the device busy. WebGPU does not tell a device's size, and the vendor is the only hint. */
  readonly threadsToFill: number;
  /** In multiply-adds. A dispatch with more is cut into slices, as Windows resets a GPU that is busy with one for two seconds. */
  readonly maxDispatchWork: number;
  /** A longer prompt runs in chunks of this many tokens. Fewer take less memory, and leave a large GPU partly idle. */
  readonly prefillTokens: number;
  /** The most sums that a thread of a tiled product keeps in registers. */
  readonly productSums: number;
}

/** The bound on a dispatch is a third of a second for an integrated GPU that reaches 100 GFLOPS. */
const INTEGRATED = {threadsToFill: 16384, maxDispatchWork: 2 ** 34, prefillTokens: 512};

export const GPU_FAMILIES = {
  nvidia: {vendor: 'nvidia', threadsToFill: 65536, maxDispatchWork: 2 ** 37, prefillTokens: 2048, productSums: 128},
  amd: {vendor: 'amd', ...INTEGRATED, productSums: 64},
  intel: {vendor: 'intel', ...INTEGRATED, productSums: 64},
  apple: {vendor: 'apple', emulatesByteDots: true, ...INTEGRATED, productSums: 64},
  adreno: {vendor: 'qualcomm', ...INTEGRATED, productSums: 64},
  default: {vendor: null, ...INTEGRATED, productSums: 64},
} as const satisfies Record<string, GpuFamily>;

export function familyNamed(name: string): GpuFamily {
  if (Object.hasOwn(GPU_FAMILIES, name)) return GPU_FAMILIES[name as keyof typeof GPU_FAMILIES];
  const names = Object.keys(GPU_FAMILIES).join(', ');
  throw new Error(`WEBGPU_CUSTOM_GPU_FAMILY is '${name}', but must be one of ${names}, or '' to go by the adapter.`);
}

export function familyOfVendor(vendor: string|undefined): GpuFamily {
  return Object.values(GPU_FAMILIES).find(family => family.vendor === vendor) ?? GPU_FAMILIES.default;
}

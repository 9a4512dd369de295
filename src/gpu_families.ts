/**
 * What is known of each family of GPUs. No other code asks for a vendor. NVIDIA's row was timed, on an H100. The others are the largest
 * blocks that Mesa's compilers fit into registers with enough threads left to hide latency, which test/registers checks.
 */

/** How much a thread holds in registers. */
interface ThreadBudget {
  /** Whether products and attention use their lean programs, which hold little but their sums. */
  readonly isLean: boolean;
  /** The most sums of a tiled product. */
  readonly productSums: number;
  /** How many rows, pixels or terms a thread takes at once where it loads straight from memory. */
  readonly blockRows: 2|4;
  /** The most queries of tiled attention, and the most sums for them all. */
  readonly attentionQueries: number;
  readonly attentionSums: number;
  /** The most sums of a product of a few rows with packed weights, and its `columnsPerLoop`. */
  readonly packedSums: number;
  readonly packedColumns: 2|4|null;
  /** A depthwise filter with more taps goes through its rows in a loop. */
  readonly unrolledTaps: number;
}

export interface GpuFamily extends ThreadBudget {
  /** As `GPUAdapterInfo` has it. */
  readonly vendor: string|null;
  /** Set where `dot4I8Packed` is no instruction of the hardware. */
  readonly emulatesByteDots?: boolean;
  /** Set where `unpack2x16float` is known to keep subnormals, which WGSL does not promise. */
  readonly keepsSubnormalHalves?: boolean;
  /** About how many threads it takes to keep the device busy. WebGPU does not tell a device's size, and the vendor is the only hint. */
  readonly threadsToFill: number;
  /** In multiply-adds. A dispatch with more is cut into slices, as Windows resets a GPU that is busy with one for two seconds. */
  readonly maxDispatchWork: number;
  /** A longer prompt runs in chunks of this many tokens. Fewer take less memory, and leave a large GPU partly idle. */
  readonly prefillTokens: number;
}

/** The bound on a dispatch is a third of a second for an integrated GPU that reaches 100 GFLOPS. */
const INTEGRATED = {threadsToFill: 16384, maxDispatchWork: 2 ** 34, prefillTokens: 512};

/** For about 128 registers, with fewer threads at once the more of them are used. */
const MEDIUM: ThreadBudget = {
  isLean: true, productSums: 32, blockRows: 4, attentionQueries: 2, attentionSums: 32, packedSums: 16, packedColumns: 4, unrolledTaps: 9,
};
/** For 64 registers, as an Iris Xe has at the 16 lanes that Dawn asks for. What fits there fits on all the others. */
const SMALL: ThreadBudget = {
  isLean: true, productSums: 16, blockRows: 2, attentionQueries: 2, attentionSums: 8, packedSums: 8, packedColumns: 2, unrolledTaps: 0,
};

export const GPU_FAMILIES = {
  nvidia: {
    vendor: 'nvidia', threadsToFill: 65536, maxDispatchWork: 2 ** 37, prefillTokens: 2048, isLean: false, productSums: 128, blockRows: 4,
    attentionQueries: 8, attentionSums: 64, packedSums: 32, packedColumns: null, unrolledTaps: 49, keepsSubnormalHalves: true,
  },
  amd: {
    vendor: 'amd', ...INTEGRATED, isLean: false, productSums: 64, blockRows: 4,
    attentionQueries: 4, attentionSums: 64, packedSums: 32, packedColumns: 4, unrolledTaps: 9,
  },
  intel: {vendor: 'intel', ...INTEGRATED, ...SMALL},
  apple: {vendor: 'apple', emulatesByteDots: true, ...INTEGRATED, ...MEDIUM},
  adreno: {vendor: 'qualcomm', ...INTEGRATED, ...MEDIUM},
  default: {vendor: null, ...INTEGRATED, ...SMALL},
} as const satisfies Record<string, GpuFamily>;

/** Lean programs compile in under half the time of the others. */
export function leanBudgetOf(family: GpuFamily): Partial<ThreadBudget> {
  return family.isLean ? {} : MEDIUM;
}

export function familyNamed(name: string): GpuFamily {
  if (Object.hasOwn(GPU_FAMILIES, name)) return GPU_FAMILIES[name as keyof typeof GPU_FAMILIES];
  const names = Object.keys(GPU_FAMILIES).join(', ');
  throw new Error(`WEBGPU_CUSTOM_GPU_FAMILY is '${name}', but must be one of ${names}, or '' to go by the adapter.`);
}

export function familyOfVendor(vendor: string|undefined): GpuFamily {
  return Object.values(GPU_FAMILIES).find(family => family.vendor === vendor) ?? GPU_FAMILIES.default;
}

/** What an application writes to run its own WGSL. docs/custom-programs.md lists the functions that the WGSL may call. */

export interface UserProgram {
  /** One for each input. The input `x` gets `getX`, `loadX`, `uniforms.xShape` and the array `x`. */
  variableNames: string[];
  outputShape: number[];
  workgroupSize: [number, number, number];
  /** Workgroups along x, y and z. A count past the device's limit is folded. */
  dispatch: [number, number, number];
  /** The output axes that x, y and z walk through in `getOutputCoords()`. Defaults to all of them along x. */
  dispatchLayout?: {x: number[], y?: number[], z?: number[]};
  /** Names the program in errors and profiles. Shaders are cached by their text, so it need not be unique. */
  shaderKey?: string;
  /** Fields of `uniforms`, such as 'alpha: f32, window: vec2<i32>'. Their values are an argument of `runWebGPUProgram`. */
  uniforms?: string;
  /** Has no effect: `uniforms.size` is always there. */
  size?: boolean;
  /** Has no effect. */
  workPerThread?: number;
  /** Makes `result` an `array<atomic<i32>>`. */
  atomic?: boolean;
  /** The elements that `setOutputAtIndex` writes at once: 1, 2 or 4. */
  outputComponent?: number;
  /** The elements that each input's `get` functions read at once. Defaults to `outputComponent`. */
  variableComponents?: number[];
  /**
   * What may be computed inside the program's loads: 'any' elementwise work, where it reads each element about once, or
   * only 'views' such as transposes and slices. Defaults to 'none'.
   */
  loadFusion?: 'any'|'views'|'none';
  /** Promises that every output element is written exactly once. The output is not zeroed, and later elementwise ops join the program. */
  storeFusion?: boolean;
  /** Further fields of `uniforms`, each with its type and value. Several values make a vector. */
  getUniforms?(): Record<string, {type: 'f32'|'i32'|'u32', values: readonly number[]}>;
  /** WGSL that defines `main()`, `main(index: i32)` or `main(group: vec3<i32>, local: i32)`. */
  getUserCode(): string;
}

/** Values for a program's `uniforms`, in order. `type` is 'float32', 'int32' or 'uint32'. */
export type ProgramUniforms = readonly {readonly type: string, readonly data: ArrayLike<number>}[];

/** The header of a program's `main`, which takes the thread's index under the given name. */
export function getMainHeaderString(index?: string): string {
  return index === undefined ? 'fn main()' : `fn main(${index}: i32)`;
}

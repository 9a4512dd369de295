/** The contract between a program and the backend. docs/custom-programs.md lists the accessors that its WGSL may call. */
import {ceilDiv, product} from '../arithmetic';
import {memoize} from '../memoize';
import {type DispatchLayout, flatDispatchLayout} from '../wgsl/coordinates';
import type {Width} from '../wgsl/syntax';
import type {PatchedField, Uniforms} from '../wgsl/uniform_block';

export type Triple = readonly [number, number, number];

/**
 * What may be computed inside a program's loads: 'any' cheap expression where it reads each element about once,
 * only 'views' where it reads them many times, and 'none' where even an index map would cost more than a copy.
 */
export type LoadFusion = 'any'|'views'|'none';

/** About what it costs, in multiply-adds of a tiled GEMM, to find and load an element or to apply an op to it. */
export const ELEMENT_WORK = 8;

/** A dispatch that is repeated with the same uniforms. Each round sees all that the one before it wrote. */
export interface Rounds {
  readonly count: number;
  /** More would keep the GPU busy for too long. */
  readonly perSubmit: number;
}

/** A buffer that a custom program indexes itself. */
export interface NamedArray {
  readonly name: string;
  readonly element: string;
  /** Null for the output. */
  readonly input: number|null;
}

/**
 * An immutable description of one dispatch. Its own fields are its cache key, so they are plain data or
 * instances of classes that hold plain data, never closures.
 */
export interface WebGPUProgram {
  readonly variableNames: readonly string[];
  readonly outputShape: readonly number[];
  readonly workgroupSize: Triple;
  /** Workgroups along x, y and z. A count past the device's limit is folded. */
  readonly dispatch: Triple;
  /** An estimate in multiply-adds, by which a long dispatch is cut into slices. Needless where each element is visited about once. */
  readonly work?: number;
  /** For an `atomic` program that keeps its progress in its output. It is never cut into slices. */
  readonly rounds?: Rounds;
  /** Gives `getOutputCoords()` its meaning. */
  readonly dispatchLayout?: DispatchLayout;
  /** Defaults to 'none'. */
  readonly loadFusion?: LoadFusion;
  /** From this input on, loads take 'any' work, whatever `loadFusion` says. */
  readonly firstStreamedInput?: number;
  /** The load of its first input also takes one op with a broadcast operand, such as a gate on channels. */
  readonly takesGate?: boolean;
  /** Promises that every output element goes through `store` or `store4` exactly once. */
  readonly storeFusion?: boolean;
  /**
   * The output starts as a copy of one extra, last input, and the code updates it through
   * `atomicOutput: array<atomic<i32>>`.
   */
  readonly atomic?: boolean;
  /** Its output is the buffer of one extra, last input, which `loadOut4` reads. It changes only elements that nothing else reads. */
  readonly updatesLastInput?: boolean;
  /** Further outputs: it has an extra, last input for each, whose buffer it updates through `loadNAME4` and `storeNAME4`. */
  readonly updatedNames?: readonly string[];
  /** It may not compile, so work that needs its result shares no dispatch with work that does not. */
  readonly holdsUserCode?: boolean;
  /** Set only on an application's program, which never has `atomicOutput`. */
  readonly arrays?: readonly NamedArray[];
  /** Uniforms whose numbers are the bits of host scalars: the inputs after those in `variableNames`. */
  readonly patchedFields?: readonly PatchedField[];
  /** Its results are elements of its input, as a maximum is. */
  readonly picksElements?: boolean;
  getUniforms?(): Uniforms;
  /** WGSL that defines `main()`, `main(index: i32)` or `main(group: vec3<i32>, local: i32)`. */
  getUserCode(): string;
}

/**
 * For a long shader, which would otherwise be written again at each new size only to be found unchanged. `twin` is the same program
 * without the sizes that only its uniforms hold, so the text cannot depend on them.
 */
export const codeOfTwin = memoize((twin: {writeCode(): string}) => twin.writeCode());

/** A program that stores each output once. What its class fixes is a getter, because a field would lengthen every cache look-up. */
export abstract class FusingProgram implements WebGPUProgram {
  abstract readonly variableNames: readonly string[];
  abstract readonly outputShape: readonly number[];
  abstract readonly dispatch: Triple;

  get workgroupSize(): Triple {
    return [128, 1, 1];
  }

  get loadFusion(): LoadFusion {
    return 'views';
  }

  get storeFusion(): boolean {
    return true;
  }

  abstract getUserCode(): string;

  /** The dispatch that has at least this many threads. */
  protected groupsFor(threads: number): Triple {
    return [ceilDiv(threads, this.workgroupSize[0]), 1, 1];
  }
}

/** One that also loads each input about once, so that cheap work before it can go into its loads. */
export abstract class StreamingProgram extends FusingProgram {
  override get loadFusion(): LoadFusion {
    return 'any';
  }
}

/** One in which each thread computes one output element, or four adjacent ones. */
export abstract class PerElementProgram extends FusingProgram {
  constructor(readonly outputShape: readonly number[], readonly width: Width = 1) {
    super();
  }

  get dispatch(): Triple {
    return this.groupsFor(product(this.outputShape) / this.width);
  }

  get dispatchLayout(): DispatchLayout {
    return flatDispatchLayout(this.outputShape);
  }

  /** WGSL that defines `fn element(index: i32)`, returning `Out`, or `vec4<Out>` at width 4. */
  abstract getElementCode(): string;

  getUserCode(): string {
    return `${this.getElementCode()}
fn main(thread: i32) {
  let index = thread * ${this.width};
  if (index < uniforms.size) { ${this.width === 4 ? 'store4' : 'store'}(index, element(index)); }
}`;
  }
}

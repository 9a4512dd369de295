/** The values that one dispatch computes. */
import type {WebGPUProgram} from '../programs/program';
import {ReduceRowsProgram, type RowLayout} from '../programs/reduce_rows';
import {type TransposedShape, transposedShapeOf} from '../programs/transposing_sweep';
import {isRowBroadcast} from '../wgsl/index_map';
import type {GraphNode} from '../graph/snapshot';
import type {Read, Term} from './term';

/** A program, and the terms behind its loads. */
export interface Anchor {
  readonly slot: number;
  readonly program: WebGPUProgram;
  readonly loads: readonly Term[];
}

/** The rows of a reduction that later work on the same rows may follow in the same dispatch. */
export function chainableRows(program: WebGPUProgram): RowLayout|null {
  return program instanceof ReduceRowsProgram && program.canChain ? program.layout : null;
}

export class Group {
  /** None for plain elementwise work; several only for reductions of the same rows. */
  readonly anchors: Anchor[] = [];
  /** Elementwise values and views by slot. */
  readonly members = new Map<number, Term>();
  /** Slots that it reads from buffers. */
  readonly reads = new Set<number>();
  /** Its values that something outside may still want, each of which would take a binding. */
  readonly open = new Set<number>();
  cost = 0;
  /** Once another group reads from it, it cannot move later in the order. */
  isRead = false;
  /** It fills the output of the atomic program that follows. */
  seedsAtomicOutput = false;
  /** A bit for each user's WGSL or GPUBuffer that its values depend on. They all fail together, so they all have the same. */
  risks = 0n;

  constructor(readonly size: number, public position: number) {}

  get rows(): RowLayout|null {
    return this.anchors.length > 0 ? chainableRows(this.anchors[0].program) : null;
  }

  /** Set for plain elementwise work that reads a large value through a transpose. */
  get transposedShape(): TransposedShape|null {
    if (this.anchors.length > 0) return null;
    const reads = [...this.members.values()].flatMap(term => term.reads);
    return reads.map(({via}) => typeof via === 'string' ? null : transposedShapeOf(via)).find(shape => shape !== null) ?? null;
  }

  /** The slots that it reads from buffers to compute the value in `slot`. */
  sourcesOf(slot: number): Set<number> {
    const sources = new Set<number>();
    const seen = new Set([slot]);
    for (const next of seen) {
      const member = this.members.get(next);
      const terms = member === undefined ? this.anchors.find(anchor => anchor.slot === next)?.loads : [member];
      if (terms === undefined) sources.add(next);
      else for (const term of terms) term.reads.forEach(read => seen.add(read.slot));
    }
    return sources;
  }

  /** Whether its threads visit every index of a value of this size. */
  covers(size: number): boolean {
    if (this.seedsAtomicOutput) return false;
    if (this.anchors.length > 0 && !this.anchors[0].program.storeFusion) return false;
    const {rows} = this;
    return size === this.size || (rows !== null && size === rows.rows * rows.length);
  }

  /** Whether the thread at an index of a value of `size` has the group's own value that `read` asks for. */
  hasAtHand({slot, via}: Read, size: number, nodes: readonly GraphNode[]): boolean {
    if (via === 'index') return nodes[slot].size === size;
    const {rows} = this;
    return rows !== null && via !== 'maps' && size !== this.size && nodes[slot].size === this.size &&
        isRowBroadcast(via, rows.rows, rows.length);
  }
}

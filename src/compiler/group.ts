/** The values that one dispatch computes. A group names slots and holds no size, so it serves every list that it `fits`. */
import type {WebGPUProgram} from '../programs/program';
import {ReduceRowsProgram, type RowLayout} from '../programs/reduce/rows';
import type {TransposedShape} from '../programs/sweep/transposing';
import {now} from '../symbolic/derived';
import {type IndexMap, isRowBroadcast} from '../wgsl/index_map';
import type {PlanNode} from './node';
import type {ProgramOperation, ViewOperation} from './primitive';
import type {Read, Term} from './term';

type Nodes = readonly PlanNode[];

/** A program, and the terms behind its loads. */
export interface Anchor {
  readonly slot: number;
  readonly loads: readonly Term[];
}

export function programIn(nodes: Nodes, slot: number): WebGPUProgram {
  return (nodes[slot].operation as ProgramOperation).program;
}

function mapIn(nodes: Nodes, slot: number): IndexMap {
  return (nodes[slot].operation as ViewOperation).map;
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
  /** In a group that reduces rows: the members that have a value for each element, where the others have one for each row. */
  readonly perElement = new Set<number>();
  /** In such a group: the views that repeat a row's own result along the row, which its threads therefore have at hand. */
  readonly rowBroadcasts = new Set<number>();
  /** Slots that it reads from buffers. */
  readonly reads = new Set<number>();
  /** Its values that something outside may still want, each of which would take a binding. */
  readonly open = new Set<number>();
  cost = 0;
  /** The fault buffer then takes a binding. */
  hasAssertions = false;
  /** Once another group reads from it, it cannot move later in the order. */
  isRead = false;
  /** It fills the output of the atomic program that follows. */
  seedsAtomicOutput = false;
  /** A bit for each user's WGSL or GPUBuffer that its values depend on. They all fail together, so they all have the same. */
  risks = 0n;

  /** The value in the slot `first` gives the group its size. */
  constructor(readonly first: number, public position: number) {}

  rowsIn(nodes: Nodes): RowLayout|null {
    return this.anchors.length > 0 ? chainableRows(programIn(nodes, this.first)) : null;
  }

  /** Set for plain elementwise work that reads a large value through a transpose. */
  transposedShapeIn(nodes: Nodes): TransposedShape|null {
    if (this.anchors.length > 0) return null;
    for (const {reads} of this.members.values()) {
      for (const {via} of reads) {
        const shape = typeof via === 'number' ? (nodes[via].operation as ViewOperation).transposed : null;
        if (shape !== null) return now(shape);
      }
    }
    return null;
  }

  /** The slots that it reads from buffers, and those of the assertions that it evaluates, to compute the value in `slot`. */
  sourcesOf(slot: number): Set<number> {
    const sources = new Set<number>();
    const seen = new Set([slot]);
    for (const next of seen) {
      const member = this.members.get(next);
      const terms = member === undefined ? this.anchors.find(anchor => anchor.slot === next)?.loads : [member];
      if (terms === undefined) sources.add(next);
      for (const {reads, assertions} of terms ?? []) {
        for (const read of reads) seen.add(read.slot);
        for (const assertion of assertions) sources.add(assertion);
      }
    }
    return sources;
  }

  /** Whether its threads visit every index of a value of this size. */
  covers(size: number, nodes: Nodes): boolean {
    if (this.seedsAtomicOutput) return false;
    if (this.anchors.length > 0 && !programIn(nodes, this.first).storeFusion) return false;
    const rows = this.rowsIn(nodes);
    return size === nodes[this.first].size || (rows !== null && size === rows.rows * rows.length);
  }

  /** Whether the thread at an index of a value of `size` has the group's own value that `read` asks for. */
  hasAtHand({slot, via}: Read, size: number, nodes: Nodes): boolean {
    if (via === 'index') return nodes[slot].size === size;
    const rows = this.rowsIn(nodes);
    return rows !== null && via !== 'views' && size !== rows.rows && nodes[slot].size === rows.rows &&
        isRowBroadcast(mapIn(nodes, via), rows.rows, rows.length);
  }

  /** Whether everything about sizes that fusion relied on is true of these nodes too. Two sizes may have been equal by chance. */
  fits(nodes: Nodes): boolean {
    const {size} = nodes[this.first];
    const length = this.rowsIn(nodes)?.length ?? 1;
    for (const slot of this.members.keys()) {
      if (nodes[slot].size !== (this.perElement.has(slot) ? size * length : size)) return false;
    }
    for (const slot of this.rowBroadcasts) {
      if (!isRowBroadcast(mapIn(nodes, slot), size, length)) return false;
    }
    return this.anchors.every(({slot}) => nodes[slot].size === size && (chainableRows(programIn(nodes, slot))?.length ?? 1) === length);
  }
}

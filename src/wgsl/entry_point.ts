/** The compute entry point that calls a program's `main`, folding dispatches that pass the device's limit or run in slices. */
import {ceilDiv, product} from '../arithmetic';
import {THE_PROGRAM, uint, type UniformBlock} from './uniform_block';

type Triple = readonly [number, number, number];

export const ENTRY_POINT = 'entryPoint';
/** The name of a program's grid among its uniforms. It is no identifier, so no uniform of the program's has it. */
export const DISPATCH = '#dispatch';

/** Private variables that code may read in place of builtins. WGSL counts them as non-uniform. */
const THREAD_VARIABLES: Readonly<Record<string, readonly [type: string, value: string]>> = {
  globalId: ['vec3<u32>', 'group * size + local'],
  localId: ['vec3<u32>', 'local'],
  localIndex: ['u32', 'lane'],
  workgroupId: ['vec3<u32>', 'group'],
  numWorkgroups: ['vec3<u32>', 'groups'],
  globalIndex: ['i32', 'index'],
  subgroupLanes: ['i32', 'i32(subgroupLength)'],
};

/** Code that names `subgroupLanes` gets a `local` under which each subgroup's threads are adjacent. */
const SUBGROUP_BUILTINS = `@builtin(subgroup_id) subgroupIndex: u32, @builtin(subgroup_size) subgroupLength: u32,
    @builtin(subgroup_invocation_id) subgroupLane: u32`;

const MAIN_ARGUMENTS = ['', 'index', 'vec3<i32>(group), i32(lane)'];

/** How many parameters the code's `main` takes, or null if it has no `main` that can be called. */
export function mainArity(userCode: string): number|null {
  const parameters = /\bfn\s+main\s*\(([^)]*)\)/.exec(userCode.replace(/\/\/.*/g, ''))?.[1];
  const arity = parameters === undefined ? -1 : parameters.split(':').length - 1;
  return arity in MAIN_ARGUMENTS ? arity : null;
}

/** What the device is asked to run: `workgroups`, once for each slice. */
export interface Grid {
  readonly workgroups: Triple;
  readonly slices: number;
  /** Whether `workgroups` is not the program's own grid, so that the entry point must work out where it is in that. */
  readonly isFolded: boolean;
  /** Whether the entry point must serve any grid and any number of slices, because the sizes are symbols. */
  readonly isOpen?: boolean;
}

/** A grid within the limit that has at least `total` workgroups. */
function fold(total: number, limit: number): Triple {
  const z = ceilDiv(total, limit * limit);
  const y = ceilDiv(total, limit * z);
  return [ceilDiv(total, y * z), y, z];
}

/** Cuts a dispatch into at most `mostSlices`. */
export function gridFor(dispatch: Triple, limit: number, mostSlices: number): Grid {
  const total = product(dispatch);
  if (Math.min(mostSlices, total) <= 1 && Math.max(...dispatch) <= limit) return {workgroups: dispatch, slices: 1, isFolded: false};
  const workgroups = fold(ceilDiv(total, mostSlices), limit);
  return {workgroups, slices: ceilDiv(total, product(workgroups)), isFolded: true};
}

/** With several slices, the last word of `block` is left for the number of the slice. */
export function entryPoint(
    userCode: string, used: ReadonlySet<string>, workgroupSize: Triple, dispatch: Triple, grid: Grid, block: UniformBlock): string {
  const folded = grid.isFolded || grid.isOpen === true;
  const usesSubgroups = used.has('subgroupLanes');
  const arity = mainArity(userCode) ?? 0;
  const variables = Object.entries(THREAD_VARIABLES).filter(([name]) => used.has(name));
  const locateGroup = folded ? `let groups = ${block.add(uint(...dispatch), {slot: THE_PROGRAM, name: DISPATCH})};
  var group = gridGroup;
  if (any(groups != gridSize)) {
    if (flatGroup >= groups.x * groups.y * groups.z) { return; }
    group = vec3(flatGroup % groups.x, flatGroup / groups.x % groups.y, flatGroup / (groups.x * groups.y));
  }` :
                               'let groups = gridSize;\n  let group = gridGroup;';
  const layer = grid.slices > 1 || grid.isOpen ? `(${block.add(uint(0))} * gridSize.z + gridGroup.z)` : 'gridGroup.z';
  const needsGrid = folded || used.has('numWorkgroups') ||
      ((dispatch[1] > 1 || dispatch[2] > 1) && (arity === 1 || used.has('globalIndex')));
  return `${variables.map(([name, [type]]) => `var<private> ${name}: ${type};`).join('\n')}
@compute @workgroup_size(${workgroupSize.join(', ')})
fn ${ENTRY_POINT}(@builtin(workgroup_id) gridGroup: vec3<u32>, @builtin(local_invocation_id) local: vec3<u32>,
    ${usesSubgroups ? SUBGROUP_BUILTINS : '@builtin(local_invocation_index) lane: u32'}
    ${needsGrid ? ', @builtin(num_workgroups) gridSize: vec3<u32>' : ''}) {
  ${usesSubgroups ? 'let lane = subgroupIndex * subgroupLength + subgroupLane;' : ''}
  const size = vec3<u32>(${workgroupSize.join(', ')});
  ${needsGrid ? `let flatGroup = (${layer} * gridSize.y + gridGroup.y) * gridSize.x + gridGroup.x;
  ${locateGroup}` : 'let flatGroup = gridGroup.x;\n  let group = gridGroup;'}
  let index = i32(flatGroup * ${product(workgroupSize)}u + lane);
  ${variables.map(([name, [, value]]) => `${name} = ${value};`).join(' ')}
  main(${MAIN_ARGUMENTS[arity]});
}`;
}

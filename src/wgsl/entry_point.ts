/** The compute entry point that calls a program's `main`, folding dispatches that pass the device's limit. */
import {ceilDiv, product} from '../arithmetic';
import {uint, type UniformBlock} from './uniform_block';

type Triple = readonly [number, number, number];

export const ENTRY_POINT = 'entryPoint';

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

/** A grid within the limit that has at least as many workgroups. */
function fold(dispatch: Triple, limit: number): Triple {
  const total = product(dispatch);
  const z = ceilDiv(total, limit * limit);
  const y = ceilDiv(total, limit * z);
  return [ceilDiv(total, y * z), y, z];
}

export function entryPoint(
    userCode: string, used: ReadonlySet<string>, workgroupSize: Triple, dispatch: Triple, limit: number,
    block: UniformBlock): {code: string, workgroups: Triple} {
  const folded = dispatch.some(count => count > limit);
  const usesSubgroups = used.has('subgroupLanes');
  const arity = mainArity(userCode) ?? 0;
  const variables = Object.entries(THREAD_VARIABLES).filter(([name]) => used.has(name));
  const locateGroup = folded ? `let groups = ${block.add(uint(...dispatch))};
  if (flatGroup >= groups.x * groups.y * groups.z) { return; }
  let group = vec3(flatGroup % groups.x, flatGroup / groups.x % groups.y, flatGroup / (groups.x * groups.y));` :
                               'let groups = gridSize;\n  let group = gridGroup;';
  const needsGrid = folded || used.has('numWorkgroups') ||
      ((dispatch[1] > 1 || dispatch[2] > 1) && (arity === 1 || used.has('globalIndex')));
  const code = `${variables.map(([name, [type]]) => `var<private> ${name}: ${type};`).join('\n')}
@compute @workgroup_size(${workgroupSize.join(', ')})
fn ${ENTRY_POINT}(@builtin(workgroup_id) gridGroup: vec3<u32>, @builtin(local_invocation_id) local: vec3<u32>,
    ${usesSubgroups ? SUBGROUP_BUILTINS : '@builtin(local_invocation_index) lane: u32'}
    ${needsGrid ? ', @builtin(num_workgroups) gridSize: vec3<u32>' : ''}) {
  ${usesSubgroups ? 'let lane = subgroupIndex * subgroupLength + subgroupLane;' : ''}
  const size = vec3<u32>(${workgroupSize.join(', ')});
  ${needsGrid ? `let flatGroup = (gridGroup.z * gridSize.y + gridGroup.y) * gridSize.x + gridGroup.x;
  ${locateGroup}` : 'let flatGroup = gridGroup.x;\n  let group = gridGroup;'}
  let index = i32(flatGroup * ${product(workgroupSize)}u + lane);
  ${variables.map(([name, [, value]]) => `${name} = ${value};`).join(' ')}
  main(${MAIN_ARGUMENTS[arity]});
}`;
  return {code, workgroups: folded ? fold(dispatch, limit) : dispatch};
}

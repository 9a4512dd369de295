/** Matrix products with f16 operands and f32 sums. */
import type {Graph} from '../../graph/graph';
import {type Operand, operand, runProgram} from '../../graph/operand';
import type {GemmProblem, Side} from '../../programs/gemm/problem';
import {HalfGemmProgram, type HalfOperand} from '../../programs/half/gemm';
import {LargestMagnitudesProgram, PackHalvesProgram} from '../../programs/half/packing';
import {defaultHalfConfig, gainsFromHalves, tunableHalfGemm} from '../../tuning/half_defaults';
import {reduce} from './reduce';
import {runTuned} from './tuned';

function halfCopyOf(graph: Graph, {value}: Operand): Operand {
  if (value.halfCopy?.buffer?.hasFailed) graph.forgetHalfCopy(value);
  if (value.halfCopy !== null) return operand(value.halfCopy, [value.halfCopy.size]);
  const flat = operand(value, [value.size]);
  const maxima = runProgram(graph, new LargestMagnitudesProgram(value.size), [flat], 'int32');
  const copy = runProgram(graph, new PackHalvesProgram(value.size), [flat, maxima], 'int32');
  graph.rememberHalfCopy(value, copy.value);
  return copy;
}

/** A side's elements are adjacent for the length of its operand's last axis. */
function describe({value, shape}: Operand, {vectorized}: Side): HalfOperand {
  const adjacent = shape[shape.length - 1];
  return {size: value.size, run: vectorized && adjacent % 8 === 0 ? 8 : adjacent % 2 === 0 ? 2 : 1};
}

/** A float32 product of operands that are not empty, or null where it is not to use mixed precision. */
export function halfGemm(graph: Graph, problem: GemmProblem, left: Operand, right: Operand): Operand|null {
  const {profile} = graph;
  if (!gainsFromHalves(problem, left.value.size + right.value.size, profile)) return null;
  return runTuned(graph, tunableHalfGemm(problem, profile), defaultHalfConfig(problem, profile), [left, right], (config, [a, b]) => {
    const program = new HalfGemmProgram(problem, config, describe(a, problem.a), describe(b, problem.b));
    const result = runProgram(graph, program, [halfCopyOf(graph, a), halfCopyOf(graph, b), a, b], 'float32');
    return config.splits > 1 ? reduce(graph, result, 'sum', [0]) : result;
  });
}

/** Runs an op in the variant that tuning found, and tells a tuning run which ops there are. */
import type {Graph} from '../../graph/graph';
import type {Operand} from '../../graph/operand';
import type {Tunable} from '../../tuning/choices';

/** An op as tuning needs it: its variants, and how to add one to the graph on inputs of these shapes. */
export interface Trial<Config = unknown> {
  readonly tunable: Tunable<Config>;
  readonly inputs: readonly Pick<Operand, 'shape'|'dtype'>[];
  build(config: Config, inputs: readonly Operand[]): Operand;
}

/** Each hears of every tunable op that a kernel adds. */
export const trialObservers = new Set<(trial: Trial) => void>();

export function runTuned<Config>(
    graph: Graph, tunable: Tunable<Config>, preset: Config, inputs: readonly Operand[], build: Trial<Config>['build']): Operand {
  for (const observer of trialObservers) observer({tunable, inputs: inputs.map(({shape, dtype}) => ({shape, dtype})), build});
  const {choices} = graph.runtime;
  return build((choices.isEmpty ? null : choices.winnerFor(tunable)) ?? preset, inputs);
}

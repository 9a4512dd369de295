/** Programs for attention. */
import {type Attention, MergeSplitsProgram} from '../../programs/attention/attention';
import {FewQueriesProgram} from '../../programs/attention/few_queries';
import {TiledAttentionProgram} from '../../programs/attention/tiled';
import {MOST_FEW_QUERIES, tiledAttentionConfig} from '../../tuning/attention';
import {type Selection, sizeClassOf} from './selection';

export function attend(selection: Selection, attention: Attention, inputs = selection.inputs): void {
  const {queries, keys, valueSize, zeroesNaN, zeroesMasked} = attention;
  const [queriesChange, keysChange] = [queries, keys].map(size => selection.changes(size));
  const program = queries <= MOST_FEW_QUERIES ? new FewQueriesProgram(attention) : new TiledAttentionProgram(
      attention, tiledAttentionConfig(attention, queriesChange ? sizeClassOf(queries) : queries, keysChange, selection.profile));
  const result = selection.run(program, inputs);
  if (program.splits === 1) return;
  selection.run(new MergeSplitsProgram(selection.result.shape, valueSize, program.splits, {zeroesNaN, zeroesMasked}), [result]);
}

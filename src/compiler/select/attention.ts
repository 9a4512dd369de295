/** Programs for attention. */
import {type Attention, MergeSplitsProgram} from '../../programs/attention/attention';
import {FewQueriesProgram} from '../../programs/attention/few_queries';
import {TiledAttentionProgram} from '../../programs/attention/tiled';
import {type TokenAttention, TokenAttentionProgram} from '../../programs/attention/token';
import {MOST_FEW_QUERIES, tiledAttentionConfig} from '../../tuning/attention';
import type {IndexMap} from '../../wgsl/index_map';
import {type Selection, sizeClassOf} from './selection';

export function attend(selection: Selection, attention: Attention, inputs = selection.inputs): void {
  const {queries, keys, valueSize, zeroesNaN} = attention;
  const [queriesChange, keysChange] = [queries, keys].map(size => selection.changes(size));
  const program = queries <= MOST_FEW_QUERIES ? new FewQueriesProgram(attention) : new TiledAttentionProgram(
      attention, tiledAttentionConfig(attention, queriesChange ? sizeClassOf(queries) : queries, keysChange, selection.profile));
  const result = selection.run(program, inputs);
  if (program.splits > 1) selection.run(new MergeSplitsProgram(selection.result.shape, valueSize, program.splits, zeroesNaN), [result]);
}

/** The bias is the input before the last. It is broadcast only here, where a view may be larger than any buffer. */
export function attendCausally(selection: Selection, attention: Attention, biasMap: IndexMap|null): void {
  const {inputs} = selection;
  attend(selection, attention, inputs.map((input, i) => biasMap && i === inputs.length - 2 ? selection.view(input, biasMap) : input));
}

export function attendToCache(selection: Selection, token: TokenAttention): void {
  const {headSize, splits, zeroesNaN} = token;
  const result = selection.run(new TokenAttentionProgram(token));
  if (splits > 1) selection.run(new MergeSplitsProgram(selection.result.shape, headSize, splits, zeroesNaN), [result]);
}

/** Programs for attention. */
import {ceilDiv} from '../../arithmetic';
import type {Attention, AttentionProgram} from '../../programs/attention/attention';
import {FEW_QUERIES_THREADS, FewQueriesProgram} from '../../programs/attention/few_queries';
import {LeanAttentionProgram} from '../../programs/attention/lean';
import {MergeSplitsProgram, RoundedMergeProgram} from '../../programs/attention/merge_splits';
import {TiledAttentionProgram} from '../../programs/attention/tiled';
import type {TiledAttentionConfig} from '../../programs/attention/tiles';
import {ROUNDED_BLOCK, RoundedRowsProgram} from '../../programs/packed/rounded_rows';
import {derive, prefer} from '../../symbolic/derived';
import type {Symbolic} from '../../symbolic/dim';
import {isLongCache, MOST_FEW_QUERIES, splitsOfCache, tiledAttentionConfig, tunableAttention} from '../../tuning/attention';
import {type Selection, sizeClassOf} from './selection';

/** Without tiles, each query reads every key and value by itself. */
const MOST_QUERIES_OF_UNTILED_STAND_IN = 256;

/** The tiles, or for a few queries only the number of splits. */
function variantOf(selection: Selection, attention: Attention, lifted: Symbolic<Attention>): TiledAttentionConfig|number {
  const {batches, queries, keys, token, causality} = attention;
  const {profile, isSymbolic} = selection;
  const [queriesChange, keysChange] = [queries, keys].map(size => selection.changes(size));
  if (!token && (queries > MOST_FEW_QUERIES || (isSymbolic && queriesChange))) {
    return selection.tuned(tunableAttention(attention, queries, keysChange, profile)) ??
        tiledAttentionConfig(attention, queriesChange ? sizeClassOf(queries) : queries, keysChange, profile);
  }
  const window = causality?.window ?? keys;
  if (!(isSymbolic && keysChange) && !token?.appends) return ceilDiv(Math.min(keys, window), FEW_QUERIES_THREADS);
  return prefer(derive(isLongCache, lifted.keys, causality?.window ?? Infinity)) ? splitsOfCache(batches * queries, profile) : 1;
}

export function attend(selection: Selection, wanted: Attention, lifted: Symbolic<Attention>, inputs = selection.inputs): void {
  // Skipping starts at some length, and with a universal view of the mask it spills registers.
  const attention = selection.isUniversal ? {...wanted, skipsMasked: false} : wanted;
  const {queries, keys, headSize, valueSize, skipsMasked, token} = attention;
  const variant = selection.anyVariant(
      `attention ${headSize} ${valueSize} ${skipsMasked} ${token !== undefined}`, () => variantOf(selection, attention, lifted),
      other => typeof other === 'number' ? queries <= MOST_QUERIES_OF_UNTILED_STAND_IN : keys % other.width === 0);
  const {blockRows, subgroups} = selection.profile;
  const program = typeof variant === 'number' ? new FewQueriesProgram(attention, variant, blockRows, subgroups) :
      new (variant.isLean ? LeanAttentionProgram : TiledAttentionProgram)(attention, variant);
  runAndMerge(selection, program, attention, inputs);
}

export function runAndMerge(selection: Selection, program: AttentionProgram, attention: Attention, inputs: Selection['inputs']): void {
  const {batches, queries, valueSize, zeroesNaN, zeroesMasked, rounding} = attention;
  const result = selection.run(program, inputs, program.roundsResult ? 'int32' : 'float32');
  const merged = program.splits === 1 ? null : {valueSize, splits: program.splits, zeroesNaN, zeroesMasked};
  if (rounding === undefined || program.roundsResult) {
    if (merged !== null) selection.run(new MergeSplitsProgram(selection.result.shape, merged), [result]);
    return;
  }
  const block = [batches * queries * valueSize / ROUNDED_BLOCK, rounding.splitsOctets] as const;
  selection.run(merged === null ? new RoundedRowsProgram(...block) : new RoundedMergeProgram(...block, merged), [result]);
}

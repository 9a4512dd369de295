/** The meanings that only ONNX models have. Their rows are as those of meanings.ts. */
import {type Attention, MergeSplitsProgram} from '../../programs/attention/attention';
import {RotaryProgram, type Rotation} from '../../programs/attention/rotary';
import {type TokenAttention, TokenAttentionProgram} from '../../programs/attention/token';
import {type FewRows, FewRowsProgram} from '../../programs/packed/few_rows';
import {PackProgram} from '../../programs/packed/unpack';
import {defaultFewRowsConfig, tunableFewRows} from '../../tuning/few_rows';
import type {IndexMap} from '../../wgsl/index_map';
import {attend} from './attention';
import {byteScale} from './byte_scale';
import type {Selection} from './selection';

export const LOADER_MEANINGS = {
  /** The rows, then the words of a packed weight, and its scales and zero points if it has them. */
  fewRows(product: FewRows, s: Selection): void {
    s.run(new FewRowsProgram(product, s.tuned(tunableFewRows(product, s.profile)) ?? defaultFewRowsConfig(product, s.profile)));
  },
  pack({count, bits}: {count: number, bits: number}, s: Selection): void {
    s.run(new PackProgram(count, bits));
  },
  byteScale(length: number, s: Selection): void {
    byteScale(s, length);
  },
  /**
   * Q, K, V, the extra inputs, and each text's last key. A bias is the last extra input. It is broadcast only here, where a view may
   * be larger than any buffer.
   */
  causalAttention({attention, biasMap}: {attention: Attention, biasMap: IndexMap|null}, s: Selection): void {
    attend(s, attention, s.inputs.map((input, i) => biasMap && i === s.inputs.length - 2 ? s.view(input, biasMap) : input));
  },
  /** The inputs that its program names, and the room of a store. */
  tokenAttention(token: TokenAttention, s: Selection): void {
    const {headSize, splits, zeroesNaN, zeroesMasked} = token;
    const result = s.run(new TokenAttentionProgram(token));
    if (splits > 1) s.run(new MergeSplitsProgram(s.result.shape, headSize, splits, {zeroesNaN, zeroesMasked}), [result]);
  },
  /** x, the cosines, the sines and the positions. */
  rotary(rotation: Rotation, s: Selection): void {
    s.run(new RotaryProgram(s.result.shape, rotation, s.inputs[1].shape[0], s.inputs[3].shape.length < 2));
  },
};

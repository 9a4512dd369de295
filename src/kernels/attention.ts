/** Kernels of the backend's own, for decoders. The ONNX loader checks their arguments, and has standard ops for other backends. */
import {elementwiseOperation} from '../compiler/primitive';
import {addNode, type Operand} from '../graph/operand';
import {broadcastsOf, scalar} from '../ops/views';
import {type LogitStep, SCORE, type ZeroedRows} from '../programs/attention/attention';
import type {Rotation} from '../programs/attention/rotary';
import {pinned} from '../symbolic/derived';
import {type Dim, multiply} from '../symbolic/dim';
import type {ElementwiseName} from '../wgsl/elementwise_ops';
import {STARTS_DISPATCH, symbolicKernel} from './kernel';

interface ScoreAttrs extends ZeroedRows {
  readonly scale: number;
  /** Zero for none. */
  readonly softcap: number;
  readonly window: number;
  readonly seesAhead: boolean;
}

export const ATTENTION_KERNELS = [
  /**
   * x is [batch, heads, tokens, heads, head size], and the tables are [rows, pairs]. `positions` is [batch, tokens] or [batch], or with
   * sections [3, batch, tokens].
   */
  symbolicKernel<Omit<Rotation, 'pairs'>>('RotaryEmbedding', ({x, cos, sin, positions}, {isInterleaved, sections}, graph) => {
    const rotation = {pairs: pinned(cos.shape[1]), isInterleaved, ...sections && {sections}};
    return addNode(graph, 'rotary', rotation, [x, cos, sin, positions], x.shape, 'float32');
  }, STARTS_DISPATCH),

  /**
   * q is [batch, heads, queries, head size], and k and v are [batch, fewer heads, keys, head size]. `lasts` has each one's last key, and
   * `sinks` a logit for each head.
   */
  symbolicKernel<ScoreAttrs>('CausalAttention', ({q, k, v, lasts, sinks, bias}, attrs, graph) => {
    const {scale, softcap, window, seesAhead, zeroesMasked} = attrs;
    const [[batch, , queries], keys] = [q.shape, k.shape[2]];
    const [heads, kvHeads, headSize] = pinned([q.shape[1], k.shape[1], q.shape[3]]);
    const steps: LogitStep[] = [];
    const extras: Operand<Dim>[] = [];
    const addStep = (name: ElementwiseName, extra?: Operand<Dim>): void => {
      const args = extra === undefined ? [SCORE] : [SCORE, extras.push(extra) - 1];
      steps.push({fn: elementwiseOperation(name, args.length, 'float32').fn, args});
    };
    addStep('Multiply', scalar(graph, scale / (softcap || 1)));
    if (softcap > 0) {
      addStep('Tanh');
      addStep('Multiply', scalar(graph, softcap));
    }
    if (bias !== undefined) addStep('Add', bias);
    const attention = {
      batches: multiply(batch, heads), queries, keys, headSize, valueSize: headSize, sharesKeys: false, sharesValues: false,
      group: heads / kvHeads, steps, extraInputs: extras.length,
      causality: {window, heads: lasts === undefined ? null : heads, seesAhead}, zeroesMasked, ...sinks && {sinks: heads},
      ...graph.mayRound && {mayRound: true},
    };
    const biasMap = bias === undefined ? null : broadcastsOf([bias.shape, [batch, heads, queries, keys]]).views[0]?.map ?? null;
    const inputs = [q, k, v, ...extras, ...[lasts, sinks].filter(input => input !== undefined)];
    return addNode(graph, 'decoderAttention', {attention, biasMap}, inputs, q.shape, 'float32');
  }, STARTS_DISPATCH),
];

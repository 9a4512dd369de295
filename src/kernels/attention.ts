/** Kernels of the backend's own, for decoders. The ONNX loader checks their arguments, and has standard ops for other backends. */
import {elementwiseOperation} from '../compiler/primitive';
import {addNode, type Operand} from '../graph/operand';
import {broadcastsOf, scalar} from '../ops/views';
import {type LogitStep, SCORE, type ZeroedRows} from '../programs/attention/attention';
import {pinned} from '../symbolic/derived';
import {type Dim, multiply} from '../symbolic/dim';
import type {ElementwiseName} from '../wgsl/elementwise_ops';
import {STARTS_DISPATCH, symbolicKernel} from './kernel';

interface ScoreAttrs extends ZeroedRows {
  readonly scale: number;
  /** Zero for none. */
  readonly softcap: number;
  readonly window: number;
}

export const ATTENTION_KERNELS = [
  /** x is [batch, heads, tokens, heads, head size], the tables are [rows, pairs], and `positions` is [batch, tokens] or [batch]. */
  symbolicKernel<{isInterleaved: boolean}>('RotaryEmbedding', ({x, cos, sin, positions}, {isInterleaved}, graph) => {
    const rotation = {pairs: pinned(cos.shape[1]), isInterleaved};
    return addNode(graph, 'rotary', rotation, [x, cos, sin, positions], x.shape, 'float32');
  }, STARTS_DISPATCH),

  /** q is [batch, heads, queries, head size], and k and v are [batch, fewer heads, keys, head size]. `lasts` has each one's last key. */
  symbolicKernel<ScoreAttrs>('CausalAttention', ({q, k, v, lasts, bias}, {scale, softcap, window, zeroesMasked}, graph) => {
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
      group: heads / kvHeads, steps, extraInputs: extras.length, causality: {window, heads: lasts === undefined ? null : heads},
      zeroesMasked, ...graph.mayRound && {mayRound: true},
    };
    const biasMap = bias === undefined ? null : broadcastsOf([bias.shape, [batch, heads, queries, keys]]).views[0]?.map ?? null;
    return addNode(graph, 'decoderAttention', {attention, biasMap}, [q, k, v, ...extras, ...lasts ? [lasts] : []], q.shape, 'float32');
  }, STARTS_DISPATCH),
];

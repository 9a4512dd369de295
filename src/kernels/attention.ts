/** Kernels of the backend's own, for decoders. The ONNX loader checks their arguments, and has standard ops for other backends. */
import {elementwiseOperation} from '../compiler/operation';
import {addNode, type Operand} from '../graph/operand';
import {closeCaches, computeReadersOf, openCaches, scratchSizeFor} from '../ops/token_caches';
import {broadcastsOf, scalar} from '../ops/views';
import {type LogitStep, SCORE, type ZeroedRows} from '../programs/attention/attention';
import {tokenSplits} from '../tuning/token_attention';
import type {ElementwiseName} from '../wgsl/elementwise_ops';
import {kernel, listOf, STARTS_DISPATCH} from './kernel';

interface ScoreAttrs extends ZeroedRows {
  readonly scale: number;
  /** Zero for none. */
  readonly softcap: number;
  readonly window: number;
}

interface TokenAttrs extends ScoreAttrs {
  readonly isInterleaved: boolean;
  readonly hasOwnAngles: boolean;
  /** Whether there are keys enough to be worth a second dispatch, which lets them be split. */
  readonly isLong: boolean;
}

export const ATTENTION_KERNELS = [
  /** x is [texts, heads, tokens, heads, head size], the tables are [rows, pairs], and `positions` is [texts, tokens] or [texts]. */
  kernel<{isInterleaved: boolean}>('RotaryEmbedding', ({x, cos, sin, positions}, {isInterleaved}, graph) =>
      addNode(graph, 'rotary', {pairs: cos.shape[1], isInterleaved}, [x, cos, sin, positions], x.shape, 'float32'), STARTS_DISPATCH),

  /** q is [texts, heads, queries, head size], k and v are [texts, fewer heads, keys, head size], and `lasts` has each text's last key. */
  kernel<ScoreAttrs>('CausalAttention', ({q, k, v, lasts, bias}, {scale, softcap, window, zeroesMasked}, graph) => {
    const [[texts, heads, queries, headSize], [, kvHeads, keys]] = [q.shape, k.shape];
    const steps: LogitStep[] = [];
    const extras: Operand[] = [];
    const addStep = (name: ElementwiseName, extra?: Operand): void => {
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
      batches: texts * heads, queries, keys, headSize, valueSize: headSize, sharesKeys: false, sharesValues: false, steps,
      extraInputs: extras.length, causality: {heads, group: heads / kvHeads, window}, zeroesMasked,
    };
    const biasMap = bias === undefined ? null : broadcastsOf([bias.shape, [texts, heads, queries, keys]]).views[0].map;
    return addNode(graph, 'causalAttention', {attention, biasMap}, [q, k, v, ...extras, lasts], q.shape, 'float32');
  }, STARTS_DISPATCH),

  kernel<{heads: number[], position: number}>('OpenCaches', (caches, {heads, position}, graph) =>
      openCaches(graph, listOf(caches), heads, position)),

  /** q is [texts, heads, head size], k and v are [texts, fewer heads, head size], and the bias is [texts or 1, heads or 1, 1, keys]. */
  kernel<TokenAttrs>('AttendToCache', ({q, k, v, sizes, cos, sin, bias, room}, {isInterleaved, isLong, ...attrs}, graph) => {
    const [texts, heads, headSize] = q.shape;
    const [biasTexts, biasHeads, , biasKeys] = bias?.shape ?? [];
    const token = {
      ...attrs, texts, heads, kvHeads: k.shape[1], headSize, rotation: {pairs: cos?.shape[1] ?? 0, isInterleaved},
      biasStrides: bias === undefined ? null : [biasTexts > 1 ? biasHeads * biasKeys : 0, biasHeads > 1 ? biasKeys : 0],
      splits: isLong ? tokenSplits(texts * heads, graph.profile) : 1, scratchSize: scratchSizeFor(graph, texts * heads, headSize),
    };
    const inputs = [q, k, v, sizes, cos, sin, bias].filter(input => input !== undefined);
    computeReadersOf(graph, room, inputs);
    return addNode(graph, 'tokenAttention', token, [...inputs, room], [texts, 1, heads * headSize], 'float32');
  }, STARTS_DISPATCH),

  kernel<{layers: number, length: number}>('CloseCaches', (inputs, {layers, length}, graph) => {
    const operands = listOf(inputs);
    return closeCaches(graph, operands.slice(0, layers), operands.slice(layers), length);
  }),
];
